package problem

import (
	"maps"
	"path"
	"strings"
	"testing"
	"unicode/utf16"
)

// edited returns a problem in which one file has a piece replaced.
func edited(t *testing.T, content files, name, old, new string) files {
	t.Helper()
	if !strings.Contains(content[name], old) {
		t.Fatalf("%s has no %q", name, old)
	}
	content = maps.Clone(content)
	content[name] = strings.Replace(content[name], old, new, 1)
	return content
}

func minus(content files, names ...string) files {
	content = maps.Clone(content)
	for _, name := range names {
		delete(content, name)
	}
	return content
}

// openAsSaved opens a problem, and checks that it is the same one in a zip made on Windows or macOS.
func openAsSaved(t *testing.T, content files) *Problem {
	t.Helper()
	clean := open(t, write(t, content), Settings{})
	for system, save := range map[string]func(name, text string) []member{
		"Notepad": func(name, text string) []member {
			text = strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\r\n")
			return []member{{name: `p\` + strings.ReplaceAll(name, "/", `\`), content: "\ufeff" + text}, {name: path.Join("p", path.Dir(name), "Thumbs.db")}}
		},
		"PowerShell": func(name, text string) []member {
			var wide []byte
			for _, unit := range utf16.Encode([]rune("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))) {
				wide = append(wide, byte(unit), byte(unit>>8))
			}
			return []member{{name: name, content: string(wide)}, {name: path.Join(path.Dir(name), "desktop.ini")}}
		},
		"Finder": func(name, text string) []member {
			dir, base := path.Split("My problem/" + name)
			return []member{{name: dir + base, content: text}, {name: "__MACOSX/" + dir + "._" + base}, {name: dir + ".DS_Store"}}
		},
	} {
		var members []member
		seen := map[string]bool{}
		for name, text := range content {
			for _, m := range save(name, text) {
				if !seen[m.name] {
					members, seen[m.name] = append(members, m), true
				}
			}
		}
		if p := open(t, saved(t, zipOf(t, members...)), Settings{}); p.Digest != clean.Digest || len(p.Solutions) != len(clean.Solutions) {
			t.Errorf("as %s saves it:\n got %s\nwant %s", system, p.json, clean.json)
		}
	}
	return clean
}

func paths(files []File) (names []string) {
	for _, f := range files {
		names = append(names, f.Path)
	}
	return names
}

func worths(p *Problem) (points []float64) {
	for _, t := range p.Tests {
		points = append(points, t.Worth.Points)
	}
	return points
}

// fuzzFile checks that whatever one file of a problem holds, the problem is refused or is valid.
func fuzzFile(f *testing.F, content files, names ...string) {
	for i, name := range names {
		f.Add(uint8(i), content[name])
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		tr := tree{}
		for name, text := range content {
			tr[name] = literal(name, []byte(text))
		}
		name := names[int(which)%len(names)]
		tr[name] = literal(name, []byte(text))
		if p, err := load(tr, Settings{}); err == nil {
			must(t, p.validate())
		}
	})
}
