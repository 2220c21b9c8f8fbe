package docscheck

import (
	"io/fs"
	"os"
	"slices"
	"testing"
	"testing/fstest"
)

const promises = "docs/promises.md"

func problemsOf(t *testing.T, tree fs.FS) []string {
	t.Helper()
	x, err := read(tree)
	if err != nil || x.pages[promises] == nil {
		t.Fatalf("want a tree with %s, got the error %v", promises, err)
	}
	return slices.Sorted(slices.Values(slices.Concat(x.wrongTests(promises), x.deadLinks(), x.registries(), x.barePromises(promises))))
}

func TestTheDocsKeepTheirRules(t *testing.T) {
	for _, problem := range problemsOf(t, os.DirFS("../../..")) {
		t.Error(problem)
	}
}

func TestEachKindOfMistakeIsFound(t *testing.T) {
	tree := fstest.MapFS{}
	for name, content := range map[string]string{
		"a/a_test.go":           "func TestHere(t *testing.T) { t.Run(\"Sub\", nil) }\n// func TestGone(t *testing.T) {}",
		"a/testdata/cli.txtar":  "",
		"b/b_test.go":           `func FuzzHere(f *testing.F) { t.Run("Elsewhere", nil) }`,
		"b/test_b.py":           "def test_here(): pass",
		"b/b.test.mjs":          "",
		"c/conformance/runs.go": `Case{Name: "run/here"}`,
		"README.md": "# The `--json` flag\n[a](docs/promises.md) [b](a) [c](https://example.com/x) [d](#the---json-flag) `[e](code)`\n" +
			"[f](gone.md) ![g](gone.png) [h](docs/promises.md#gone) `test_here` `test_gone` `run/here` `linux/amd64` PyPI.org",
		promises: "| Promise | Test |\n|---|---|\n| one | `TestHere/Sub`, `TestHere/cli`, `FuzzHere`, `test_here` |\n" +
			"| pages | `b/b.test.mjs`, `b/gone.test.mjs` |\n" +
			"| two | `run/here`, `run/gone`, `TestGone`, `TestHere/Elsewhere` |\n| three, like `TestHere` | none |\n\n[up](../README.md)",
	} {
		tree[name] = &fstest.MapFile{Data: []byte(content)}
	}
	want := []string{
		"README.md: PyPI.org is a package registry's host",
		"README.md: only docs/promises.md may name a test such as run/here",
		"README.md: only docs/promises.md may name a test such as test_gone",
		"README.md: only docs/promises.md may name a test such as test_here",
		"README.md: the link to docs/promises.md#gone is dead",
		"README.md: the link to gone.md is dead",
		"README.md: the link to gone.png is dead",
		"docs/promises.md: no test holds \"three, like `TestHere`\"",
		"docs/promises.md: there is no test TestGone",
		"docs/promises.md: there is no test TestHere/Elsewhere",
		"docs/promises.md: there is no test b/gone.test.mjs",
		"docs/promises.md: there is no test run/gone",
	}
	if got := problemsOf(t, tree); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
