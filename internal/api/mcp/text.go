package mcp

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// The SDKs' tools say the same words: testdata/tools/v1.json holds all three to them.

const (
	// DefaultMaxChars bounds the output in one result: about 4,000 tokens.
	DefaultMaxChars = 16000
	// Models' APIs refuse a whole conversation for one image that is too large.
	maxImages, maxImageBytes = 4, 3 << 20
	// encodedCost is how many times an image is in memory on its way out.
	encodedCost = 4
	// packagesNetwork is the built-in mirror.
	packagesNetwork = "packages"
)

// What a model is told about the state between its calls.
const (
	freshState = "Each call gets a fresh sandbox: nothing is kept between calls. Print what you need to see."
	keptState  = "Files in /box, Bash's directory and variables, and Python, JavaScript and TypeScript variables, are kept between calls unless a result says " +
		`"fresh: true". Except in Bash, the last expression is shown.`
	handleState = "To build on earlier calls or to work with files, call open_sandbox first, and pass its handle as sandbox.\n" +
		"With sandbox: " + keptState + "\nWithout sandbox: " + freshState
)

// describe returns the description of execute_code.
func describe(info *brig.Info, o Options, state string) (string, error) {
	var languages []string
	for _, p := range info.Providers {
		if p.Tier >= o.Floor {
			languages = append(languages, p.Languages...)
		}
	}
	slices.Sort(languages)
	lines := []string{
		"Run code in a sandbox with no network, and return its output.",
		"Languages: " + cmp.Or(strings.Join(slices.Compact(languages), ", "), "none") + ".", state,
	}
	if len(o.Networks) > 0 {
		lines[0] = "Run code in a sandbox, and return its output."
	}
	installed, err := describePackages(info, o)
	if err != nil {
		return "", err
	}
	reach, err := describeNetworks(info, o.Networks)
	if err != nil {
		return "", err
	}
	lines = slices.Concat(lines, installed, reach)
	if len(installed)+len(reach) > 0 && !slices.Contains(o.Networks, packagesNetwork) {
		lines = append(lines, "It cannot install packages.")
	}
	if o.Workspace != "" || o.Uploaded {
		lines = append(lines, "/box holds the user's project. What you change there is handed to the user at the end.")
	}
	parts := []string{strings.Join(lines, "\n")}
	for _, name := range o.Grants {
		i := slices.IndexFunc(info.Grants, func(g brig.GrantInfo) bool { return g.Name == name })
		if i < 0 {
			return "", fault.Refuse(brig.ErrForbidden, "there is no grant %.100q for this caller: check [grants] in brig's configuration", name)
		}
		parts = append(parts, strings.TrimSpace(info.Grants[i].Description))
	}
	return strings.Join(parts, "\n\n"), nil
}

// describePackages says nothing where it cannot tell which root the code will get.
func describePackages(info *brig.Info, o Options) (lines []string, err error) {
	packages := info.Packages
	if o.Image != "" {
		i := slices.IndexFunc(info.Images, func(image brig.ImageInfo) bool { return image.Name == o.Image })
		if i < 0 {
			return nil, fault.Refuse(brig.ErrForbidden, "there is no image %.100q for this caller: yours are %s",
				o.Image, namesOf(info.Images, func(image brig.ImageInfo) string { return image.Name }))
		}
		packages = info.Images[i].Packages
	} else if o.Snapshot != "" && !o.Uploaded || len(info.Providers) == 0 || info.Providers[0].Tier < o.Floor {
		return nil, nil
	}
	for _, language := range slices.Sorted(maps.Keys(packages)) {
		if len(packages[language]) > 0 {
			lines = append(lines, "Installed for "+language+": "+strings.Join(packages[language], ", ")+".")
		}
	}
	return lines, nil
}

func describeNetworks(info *brig.Info, names []string) (lines []string, err error) {
	for _, name := range names {
		i := slices.IndexFunc(info.Networks, func(n brig.NetworkInfo) bool { return n.Name == name })
		if i < 0 {
			return nil, fault.Refuse(brig.ErrForbidden, "there is no network %.100q for this caller: yours are %s",
				name, namesOf(info.Networks, func(n brig.NetworkInfo) string { return n.Name }))
		}
		lines = append(lines, info.Networks[i].Description)
	}
	if len(lines) > 0 {
		lines = append(lines, "It reaches nothing else.")
	}
	return lines, nil
}

func namesOf[T any](items []T, name func(T) string) string {
	var names []string
	for _, item := range items {
		names = append(names, name(item))
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// fetched names the packages that the mirror gave. The code chose the names, so they stay on one line.
func fetched(packages []brig.Package) string {
	const most = 20
	var names []string
	for _, p := range packages {
		if name := oneLine(p.Name + " " + p.Version); p.Refused == "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) > most {
		names = append(names[:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(names, ", ")
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func adviceOn(status brig.Status) string {
	switch status {
	case brig.CompileError:
		return "The code did not compile. Fix what the compiler reports."
	case brig.CPULimit:
		return "The code used up its CPU time. Use a faster method, or split the work over several calls."
	case brig.WallLimit:
		return "The code ran out of time. Do not wait or sleep for long, or split the work over several calls."
	case brig.MemoryLimit:
		return "The code ran out of memory. Work on smaller pieces of the data."
	case brig.OutputLimit:
		return "The code printed too much. Print a summary."
	case brig.DiskLimit:
		return "The disk is full. Delete files, or write less."
	}
	return ""
}

// render puts brig's own lines first, where the code's output cannot precede them.
func render(res *brig.Result, maxChars int) string {
	var b strings.Builder
	b.WriteString("status: " + string(res.Status))
	if res.Signal != 0 {
		fmt.Fprintf(&b, " (signal %d)", res.Signal)
	} else if res.ExitCode != 0 {
		fmt.Fprintf(&b, " (exit code %d)", res.ExitCode)
	}
	fmt.Fprintf(&b, "\nfresh: %t\ntier: %s\nrecord_sha256: %s", res.Fresh, res.Tier, res.RecordSHA256)
	for i, limit := range res.LimitsHit {
		if i == 0 {
			b.WriteString("\nlimits_hit: " + string(limit))
		} else {
			b.WriteString(", " + string(limit))
		}
	}
	if res.DroppedBytes > 0 {
		fmt.Fprintf(&b, "\ndropped_bytes: %d", res.DroppedBytes)
	}
	if advice := adviceOn(res.Status); advice != "" {
		b.WriteString("\nadvice: " + advice)
	}
	if res.Hint != "" {
		b.WriteString("\nhint: " + oneLine(res.Hint))
	}
	if names := fetched(res.Packages); names != "" {
		b.WriteString("\npackages: " + names)
	}

	var exception string
	if e := res.Exception; e != nil {
		if exception = cmp.Or(e.Traceback, e.Name+": "+e.Message); strings.Contains(res.Stderr, exception) {
			exception = "" // as a program's is
		}
	}
	var displays []string
	for _, d := range res.Displays {
		if displays = append(displays, d.MIME); d.MIME == "text/plain" || d.MIME == "text/markdown" {
			displays = append(displays, d.Text)
		}
	}
	names := []string{"stdout", "stderr", "value", "error", "displays"}
	texts := []string{res.Stdout, res.Stderr, res.Value, exception, strings.Join(displays, "\n")}
	sizes := make([]int, len(texts))
	for i := range texts {
		texts[i] = strings.TrimRight(texts[i], "\n")
		sizes[i] = utf8.RuneCountInString(texts[i])
	}
	most := share(sizes, maxChars)
	for i, text := range texts {
		if text != "" {
			fmt.Fprintf(&b, "\n\n[%s]\n%s", names[i], cut(text, most))
		}
	}
	return b.String()
}

// share returns the most that any one part may keep, so that a flood of output leaves room for the error.
func share(sizes []int, budget int) int {
	left := budget
	for i, size := range slices.Sorted(slices.Values(sizes)) {
		if each := left / (len(sizes) - i); size > each {
			return each
		}
		left -= size
	}
	return budget
}

// cut takes out the middle.
func cut(text string, most int) string {
	chars := []rune(text)
	if len(chars) <= most {
		return text
	}
	return fmt.Sprintf("%s\n[... %d characters cut ...]\n%s", string(chars[:most-most/2]), len(chars)-most, string(chars[len(chars)-most/2:]))
}

func renderError(e *brig.Error) string {
	lines := []string{"error: " + e.Code, cut(e.Detail, 2000)}
	if e.Hint != "" {
		lines = append(lines, "hint: "+e.Hint)
	}
	switch {
	case !e.NothingRan:
		lines = append(lines, "The call may have had an effect. Check before you repeat it.")
	case e.Is(brig.ErrAtCapacity):
		lines = append(lines, "Nothing ran. Try again shortly.")
	default:
		lines = append(lines, "Nothing ran.")
	}
	return strings.Join(lines, "\n")
}

// imageType goes by the bytes, not by what the code called them. It returns "" for what a model cannot take.
func imageType(data []byte) string {
	switch {
	case len(data) > maxImageBytes:
	case bytes.HasPrefix(data, []byte("\x89PNG\r\n\x1a\n")):
		return "image/png"
	case bytes.HasPrefix(data, []byte("\xff\xd8\xff")):
		return "image/jpeg"
	}
	return ""
}
