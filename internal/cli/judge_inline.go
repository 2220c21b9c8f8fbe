package cli

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/bom"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/judge"
)

// inlineFlags make a problem of one file: unit tests, or JSON.
type inlineFlags struct {
	functions []string
	setup     string
}

func (f *inlineFlags) bind(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.functions, "functions", nil, "take PROBLEM as unit tests, which use the solution's `NAMES`")
	flags.StringVar(&f.setup, "test-setup", "", "run this `FILE` before the unit tests")
}

// problem loads what name stands for.
func (f *inlineFlags) problem(name string, s judge.Settings) (*judge.Problem, error) {
	in := judge.Inline{Functions: f.functions}
	info, _ := os.Stat(name)
	var ext string
	if info != nil && !info.IsDir() {
		ext = strings.ToLower(filepath.Ext(name))
	}
	var err error
	switch {
	case f.functions != nil || f.setup != "" || slices.Contains([]string{".py", ".js", ".mjs", ".cjs"}, ext):
		if in.TestCode, err = readText(name); err == nil && f.setup != "" {
			in.TestSetup, err = readText(f.setup)
		}
	case ext == ".json":
		in, err = readInline(name)
	default:
		return judge.Load(name, s)
	}
	if err != nil {
		return nil, err
	}
	if s.Checker != "" || s.Interactor != "" || s.Convention != "" {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "a checker or an interactor needs a folder of tests, and %s is not one", name)
	}
	in.Compare, in.Tolerance, in.Raw = cmp.Or(s.Compare, in.Compare), cmp.Or(s.Tolerance, in.Tolerance), s.Raw || in.Raw
	return judge.New(in)
}

// readInline takes the fields of a judge.Inline, or only its list of cases.
func readInline(name string) (in judge.Inline, _ error) {
	text, err := readText(name)
	if err != nil {
		return in, err
	}
	var into any = &in
	if strings.HasPrefix(strings.TrimSpace(text), "[") {
		into = &in.Cases
	}
	if err := strictjson.Unmarshal([]byte(text), into); err != nil {
		return in, fault.Refuse(brig.ErrInvalidRequest, "%s: %w", name, err)
	}
	return in, nil
}

func readText(name string) (string, error) {
	const most = 256 << 20
	file, err := os.Open(name)
	if err != nil {
		return "", fault.Refuse(brig.ErrInvalidRequest, "reading the tests: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(bom.NewReader(file), most+1))
	switch {
	case err != nil:
		return "", fault.Refuse(brig.ErrInvalidRequest, "reading the tests: %w", err)
	case len(text) > most:
		return "", fault.Refuse(brig.ErrTooLarge, "%s is larger than %s: use a folder of tests", name, units.Size(most))
	}
	return string(text), nil
}
