package cli

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
)

// dataExtensions are those of files that no tool runs, or takes settings from, because of their name.
// JSON, YAML, TOML, XML and Markdown are not among them: think of package.json, pom.xml and AGENTS.md.
const dataExtensions = ".png .jpg .jpeg .gif .webp .bmp .tif .tiff .svg .pdf .eps .html .mp3 .mp4 .wav .webm .ogg " +
	".csv .tsv .jsonl .parquet .arrow .feather .npy .npz .h5 .xlsx .docx .pptx .log .out .ans .dat .bin .txt"

func inBox(pattern string) string { return strings.TrimPrefix(path.Clean(pattern), "/box/") }

// named reports whether the user spelled out a collected file's whole path.
func named(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool {
		p = inBox(p)
		return p == name || !strings.ContainsAny(p, "*?[") && doublestar.MatchUnvalidated(p, name)
	})
}

// foretold reports whether a collected file is mere data, of a type that the user asked for.
func foretold(patterns []string, name string) bool {
	return isData(name) && slices.ContainsFunc(patterns, func(p string) bool {
		p = inBox(p)
		return doublestar.MatchUnvalidated(p, name) && !doublestar.MatchUnvalidated(p, name+"x")
	})
}

func isData(name string) bool {
	name = strings.ToLower(name)
	extension := path.Ext(name)
	if !slices.Contains(strings.Fields(dataExtensions), extension) || strings.ContainsFunc(name, unicode.IsControl) {
		return false
	}
	// A dot marks a tool's own file or directory, and after a shell's * a dash makes an option.
	if dir, base := path.Split(name); strings.Contains(dir, ".") || base[0] == '.' || name[0] == '-' || base[0] == '-' {
		return false
	}
	// pip, CMake and Conan obey these texts, and pytest runs the examples in test*.txt.
	return extension != ".txt" || !regexp.MustCompile(`requirements|constraints|cmake|conanfile|(^|/)test[^/]*$`).MatchString(name)
}

// disarm renames the parts of a path that version control would take for its own, as any file system spells them.
func disarm(name string) string {
	parts := strings.Split(name, "/")
	for i, part := range parts {
		bare := strings.Map(func(r rune) rune {
			if unicode.Is(unicode.Cf, r) { // HFS+ ignores these
				return -1
			}
			return unicode.ToLower(r)
		}, strings.TrimRight(part, ". "))
		if slices.Contains([]string{".git", "git~1", ".hg", ".svn", ".jj"}, bare) {
			parts[i] = "dot" + part
		}
	}
	return strings.Join(parts, "/")
}
