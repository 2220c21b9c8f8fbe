package main

import (
	"archive/zip"
	"image/png"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestFiveCallsThroughADaemon(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	const found = "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, ['pandas', 'matplotlib', 'openpyxl'])))"
	if exec.Command("/usr/bin/python3", "-c", found).Run() != nil {
		testenv.Missing(t, "a Python package is missing: apt install python3-pandas python3-matplotlib python3-openpyxl")
	}
	config, err := os.ReadFile("config.toml")
	check(err)
	runner, err := daemontest.Start(t, daemontest.Options{Config: string(config) + "[sessions]\ninterrupt_grace = '1m'"}).Client()
	check(err)
	defer runner.Close()
	var progress strings.Builder
	out := t.TempDir()
	check(analyse(t.Context(), runner, out, &progress))

	readme, err := os.ReadFile("README.md")
	check(err)
	if !strings.Contains(string(readme), "```\n"+progress.String()+"```") {
		t.Errorf("the README shows another output than this:\n%s", &progress)
	}
	chart, err := os.Open(filepath.Join(out, "sales.png"))
	check(err)
	defer chart.Close()
	_, err = png.Decode(chart)
	check(err)
	workbook, err := zip.OpenReader(filepath.Join(out, "sales.xlsx"))
	check(err)
	defer workbook.Close()
	sheet, err := fs.ReadFile(workbook, "xl/worksheets/sheet1.xml")
	check(err)
	if rows := strings.Count(string(sheet), "<row "); rows != 6 {
		t.Errorf("the workbook has %d rows, not a header and five cities", rows)
	}
}
