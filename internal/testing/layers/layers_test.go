package layers

import (
	"cmp"
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/brig-sandbox/brig"

// A graph maps each package's folder to those that it imports.
type graph map[string][]string

// readGraph reads the files of every platform, and no tests.
func readGraph(t *testing.T) graph {
	t.Helper()
	root, g := os.DirFS("../../.."), graph{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata" || entry.Name() == "node_modules"):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		if err != nil {
			return err
		}
		imports := g[path.Dir(name)]
		for _, spec := range file.Imports {
			if rest, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`)+"/", module+"/"); ours {
				imports = append(imports, path.Clean(rest))
			}
		}
		slices.Sort(imports)
		g[path.Dir(name)] = slices.Compact(imports)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func within(pkg, folder string) bool { return strings.HasPrefix(pkg+"/", folder+"/") }

// depth returns the index of a package's layer, or -1.
func depth(pkg string) int {
	found, longest := -1, 0
	for i, l := range layers {
		for _, folder := range l.folders {
			if within(pkg, folder) && len(folder) > longest {
				found, longest = i, len(folder)
			}
		}
	}
	return found
}

func (g graph) upward() (faults []string) {
	for _, pkg := range slices.Sorted(maps.Keys(g)) {
		own := depth(pkg)
		if own < 0 {
			faults = append(faults, pkg+" is in no layer")
		}
		for _, imported := range g[pkg] {
			if other := depth(imported); other >= 0 && other < own {
				faults = append(faults, fmt.Sprintf("%s imports %s, but %s (%s) must stay below %s (%s)",
					pkg, imported, layers[own].name, layers[own].why, layers[other].name, layers[other].why))
			}
		}
	}
	return faults
}

// heavyLinks returns a chain of imports to each heavy package that is reached.
func (g graph) heavyLinks(from string) (faults []string) {
	chains := map[string]string{from: from}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		for _, pkg := range g[queue[0]] {
			if chains[pkg] != "" {
				continue
			}
			chains[pkg] = chains[queue[0]] + " -> " + pkg
			if harmless[pkg] == "" && slices.ContainsFunc(heavy, func(folder string) bool { return within(pkg, folder) }) {
				faults = append(faults, chains[pkg])
			} else {
				queue = append(queue, pkg)
			}
		}
	}
	return faults
}

func TestImportsPointDown(t *testing.T) {
	for _, fault := range readGraph(t).upward() {
		t.Error(fault)
	}
}

func TestClientsLinkNoEngineProviderOrLauncher(t *testing.T) {
	g := readGraph(t)
	for _, pkg := range light {
		for _, chain := range g.heavyLinks(pkg) {
			t.Error(chain)
		}
	}
}

func TestEveryRuleNamesAPackage(t *testing.T) {
	packages := slices.Collect(maps.Keys(readGraph(t)))
	folders := slices.Concat(light, heavy, slices.Collect(maps.Keys(harmless)))
	for _, l := range layers {
		folders = append(folders, l.folders...)
	}
	for _, folder := range folders {
		if !slices.ContainsFunc(packages, func(pkg string) bool { return within(pkg, folder) }) {
			t.Errorf("%s has no package", folder)
		}
	}
}

// Each of these imports is added to the real ones.
func TestWrongImportsAreFound(t *testing.T) {
	actual := readGraph(t)
	if !slices.Contains(actual["internal/engine"], "internal/sandbox/provider") || !slices.Contains(actual["client"], ".") {
		t.Fatalf("the imports were not read: %v", actual)
	}
	for _, c := range []struct{ from, to, want string }{
		{"internal/engine/pool", "internal/api/server", ""},
		{"internal/sandbox/native", "internal/engine", ""},
		{"internal/jail/cgroup", "internal/sandbox/language", ""},
		{"internal/base/units", "internal/jail", ""},
		{"cmd/brig", "internal/testing/testenv", ""},
		{"internal/stray", ".", "internal/stray is in no layer"},
		{"internal/grading/compare", "internal/sandbox/native", "internal/grading/compare -> internal/sandbox/native"},
		{"internal/sandbox/language", "internal/jail", "internal/sandbox/language -> internal/jail"},
	} {
		g := maps.Clone(actual)
		g[c.from] = append(slices.Clone(g[c.from]), c.to)
		faults := strings.Join(append(g.upward(), g.heavyLinks("judge")...), "\n")
		if want := cmp.Or(c.want, c.from+" imports "+c.to); !strings.Contains(faults, want) {
			t.Errorf("want %q, got %q", want, faults)
		}
	}
}
