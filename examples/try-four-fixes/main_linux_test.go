package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/local"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestOnlyTheFixThatPassesIsKept(t *testing.T) {
	testenv.Root(t)
	testenv.Tool(t, "python3", "apt install python3")
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	check(os.CopyFS(dir, os.DirFS("project")))
	runner, err := local.New(local.WithProviders("native"), local.WithHome(t.TempDir()))
	check(err)
	defer runner.Close()
	var out strings.Builder
	check(repair(t.Context(), runner, dir, true, &out))

	readme, err := os.ReadFile("README.md")
	check(err)
	if !strings.Contains(string(readme), "```\n"+out.String()+"```") {
		t.Errorf("the README shows another output than this:\n%s", &out)
	}
	if fixed, err := os.ReadFile(filepath.Join(dir, "stats.py")); !strings.Contains(string(fixed), fixes[2]) {
		t.Errorf("stats.py: %s, %v", fixed, err)
	}
	if left, err := runner.Snapshots(t.Context(), ""); err != nil || len(left) > 0 {
		t.Errorf("snapshots are left: %v, %v", left, err)
	}
}
