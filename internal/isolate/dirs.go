package isolate

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

type dirKind int

const (
	dirRemoved dirKind = iota // it keeps its place in the order, should it come back
	dirBind
	dirFS
	dirTmp
	dirBox     // the box's own directory
	dirDevices // a /dev of harmless devices
)

// A dirRule puts something at one path of the sandbox.
type dirRule struct {
	kind dirKind
	in   string // clean and absolute
	out  string // a host path, or one below the box that begins with "./", or a type of file system

	rw, dev, noexec, maybe, norec bool
	builtin                       bool
}

type dirRules []dirRule

func defaultDirs() dirRules {
	return dirRules{
		{builtin: true, kind: dirBox, in: "/box", rw: true},
		{builtin: true, kind: dirBind, in: "/bin", out: "/bin"},
		{builtin: true, kind: dirDevices, in: "/dev"},
		{builtin: true, kind: dirFS, in: "/dev/shm", out: "tmpfs", rw: true},
		{builtin: true, kind: dirBind, in: "/lib", out: "/lib"},
		{builtin: true, kind: dirBind, in: "/lib64", out: "/lib64", maybe: true},
		{builtin: true, kind: dirFS, in: "/proc", out: "proc"},
		{builtin: true, kind: dirTmp, in: "/tmp", rw: true},
		{builtin: true, kind: dirBind, in: "/usr", out: "/usr"},
	}
}

// maxDirRules bounds the descriptors and mounts that one command line can ask for.
const maxDirRules = 200

// add appends a rule, or puts it in the place of an earlier one for the same path.
func (rules *dirRules) add(text string) error {
	r, err := parseDirRule(text)
	if err != nil {
		return fmt.Errorf("%q: %w", text, err)
	}
	if i := slices.IndexFunc(*rules, func(old dirRule) bool { return old.in == r.in }); i >= 0 {
		(*rules)[i] = r
		return nil
	}
	if len(*rules) == maxDirRules {
		return fmt.Errorf("more than %d rules: bind a common parent instead", maxDirRules)
	}
	*rules = append(*rules, r)
	return nil
}

// mounted returns the rules that take effect, in order.
func (o *options) mounted() dirRules {
	return slices.DeleteFunc(slices.Clone(o.dirs), func(r dirRule) bool {
		return r.kind == dirRemoved || r.builtin && o.noDefaultDirs
	})
}

func parseDirRule(text string) (dirRule, error) {
	words := strings.Split(text, ":")
	in, out, hasOut := strings.Cut(words[0], "=")
	r := dirRule{in: path.Clean("/" + in), out: out}
	if r.in == "/" || slices.Contains(strings.Split(in, "/"), "..") {
		return r, errors.New(`the path inside must be below / and have no ".."`)
	}
	var fs, tmp bool
	for _, word := range words[1:] {
		switch word {
		case "rw":
			r.rw = true
		case "dev":
			r.dev = true
		case "noexec":
			r.noexec = true
		case "maybe":
			r.maybe = true
		case "norec":
			r.norec = true
		case "fs":
			fs = true
		case "tmp":
			tmp = true
		default:
			return r, fmt.Errorf("unknown option %q: use rw, dev, noexec, maybe, norec, fs or tmp, each after a colon", word)
		}
	}
	switch {
	case tmp && (hasOut || fs):
		return r, errors.New("a tmp rule has no source: write PATH:tmp")
	case tmp:
		r.kind, r.rw = dirTmp, true
	case fs && !slices.Contains([]string{"proc", "tmpfs", "sysfs", "devpts"}, out):
		return r, errors.New("write PATH=TYPE:fs, where TYPE is proc, tmpfs, sysfs or devpts")
	case fs:
		r.kind = dirFS
	case !hasOut:
		r.kind, r.out = dirBind, r.in
	case out == "":
		r.kind = dirRemoved
	case out == "./box":
		r.kind = dirBox
	case strings.HasPrefix(out, "/") || strings.HasPrefix(out, "./"):
		r.kind = dirBind
	default:
		return r, errors.New("the source must begin with /, or with ./ for a path in the directory that --init printed")
	}
	return r, nil
}

// needsRoot names the part of a rule that would give an ordinary caller more than they have.
func (r dirRule) needsRoot() string {
	switch {
	case r.dev:
		return "the dev option"
	case r.kind == dirFS && r.out != "proc" && r.out != "tmpfs":
		return "a " + r.out + " file system"
	}
	return ""
}
