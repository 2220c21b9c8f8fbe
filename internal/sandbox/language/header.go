package language

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
)

const (
	everything = "bits/stdc++.h"
	// HeaderFile is the precompiled header's name beneath the directory that Using is given.
	HeaderFile = everything + ".gch"
)

// Header returns the plan that precompiles bits/stdc++.h for this one, or nil where that could change what the
// compiler makes. It holds nothing of the request's.
func (p Plan) Header() *Plan {
	b := p.Build
	// Longer arguments have a request's own flags, or more sources. Tight limits leave Using no margin.
	if b.gcc == nil || len(b.Argv) != len(b.gcc) || b.Limits.CPU < 10*time.Second || b.Limits.MemoryBytes < 1<<30 || !beginsWithEverything(p.Source.Text) {
		return nil
	}
	argv := list{b.gcc[0]}
	for i := 1; i < len(b.gcc); i++ {
		has := func(prefixes ...string) bool {
			return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(b.gcc[i], prefix) })
		}
		switch word := b.gcc[i]; {
		case word == "-o":
			i++
		case word == "{file}", word == "-s", has("-l", "-static", "-Wl,"):
		case word == "-pipe", word == "-pthread", has("-std=", "-O", "-D", "-U", "-W", "-m") && len(word) > 2 && !strings.Contains(word, ","):
			argv = append(argv, word)
		default:
			return nil
		}
	}
	// Included, and not compiled itself, it stays a system header.
	source := brig.File{Path: "everything.h", Text: "#include <" + everything + ">\n"}
	header := *b
	header.Artifacts, header.Limits = list{"everything.gch"}, b.toolchain.Language.compileLimits()
	header.Argv = append(argv, "-x", "c++-header", "-o", header.Artifacts[0], source.Path)
	return &Plan{Source: source, Build: &header}
}

// Using returns the plan with the precompiled header in dir. Its result counts only if it succeeds and prints
// nothing, since messages would name other places. It has at most half of the limits, so what fits them would
// have fitted the whole without the header.
func (p Plan) Using(dir string) Plan {
	b := *p.Build
	b.Argv, b.Mounts = slices.Concat(b.Argv, list{"-I", dir, "-Winvalid-pch"}), slices.Concat(b.Mounts, list{dir})
	b.Limits.CPU, b.Limits.MemoryBytes = min(b.Limits.CPU/2, 10*time.Second), b.Limits.MemoryBytes/2
	b.Limits.Wall /= 2
	p.Build = &b
	return p
}

// gccWords returns the recipe's command, with {file} left in it, if that is the host's g++.
func (t *Toolchain) gccWords(compile []string, fill filler) []string {
	name := path.Base(t.Command)
	if t.version == "" || compile[0] != "{command}" || !strings.Contains(name, "g++") || strings.Contains(name, "clang") {
		return nil
	}
	fill = slices.Clone(fill)
	fill[slices.Index(placeholders, "file")], fill[slices.Index(placeholders, "class")] = "{file}", "{class}"
	return fill.list(compile)
}

// beginsWithEverything reports whether only comments come before the include. GCC would also take the header
// after a #pragma or some #define, which then has no effect on it.
func beginsWithEverything(code string) bool {
	const blank = " \t"
	rest := code
	for found := true; found; {
		switch rest = strings.TrimLeft(rest, blank+"\r\n"); {
		case strings.HasPrefix(rest, "//"):
			rest = strings.TrimLeftFunc(rest, func(r rune) bool { return r != '\n' && r != '\r' })
		case strings.HasPrefix(rest, "/*"):
			_, rest, _ = strings.Cut(rest[2:], "*/")
		default:
			found = false
		}
	}
	// A continued line moves the end of a comment.
	for line := range strings.FieldsFuncSeq(code[:len(code)-len(rest)], func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line = strings.TrimRight(line, blank+"\f\v\x00"); strings.HasSuffix(line, `\`) || strings.HasSuffix(line, "??/") {
			return false
		}
	}
	for _, word := range []string{"#", "include"} {
		after, ok := strings.CutPrefix(rest, word)
		if !ok {
			return false
		}
		rest = strings.TrimLeft(after, blank)
	}
	return strings.HasPrefix(rest, "<"+everything+">") || strings.HasPrefix(rest, `"`+everything+`"`)
}
