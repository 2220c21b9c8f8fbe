package problem

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/grading/compare"
)

type files = map[string]string

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, content files) string {
	dir := t.TempDir()
	for name, text := range content {
		name = filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		must(t, os.WriteFile(name, []byte(text), 0o644))
	}
	return dir
}

func open(t testing.TB, name string, s Settings) *Problem {
	t.Helper()
	p, err := Open(name, s)
	must(t, err)
	t.Cleanup(func() { p.Close() })
	return p
}

func refused(t *testing.T, name string, s Settings, want string) {
	t.Helper()
	if _, err := Open(name, s); !brig.NothingRan(err) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a refusal with %q", err, want)
	}
}

func text(t *testing.T, p *Problem, s Sum) string {
	t.Helper()
	data, err := p.Read(s)
	must(t, err)
	return string(data)
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func testNames(p *Problem) (names []string) {
	for _, test := range p.Tests {
		names = append(names, test.Name)
	}
	return names
}

func TestTestsSortNaturally(t *testing.T) {
	want := []string{"1", "1-big", "02", "10", "99999999999999999999999", "a2", "A10", "g2/1", "g10/1"}
	content := files{".hidden.in": "", "__MACOSX/1.in": "", "README": "", "a.out": ""}
	for _, name := range want {
		content[name+".in"], content[name+".out"] = "", ""
	}
	p := open(t, write(t, content), Settings{})
	equal(t, testNames(p), want)
}

func TestFilesAsPeopleSaveThemMakeTheSameProblem(t *testing.T) {
	clean := open(t, write(t, files{"t.in": "a b\nc\n", "t.out": "é\n"}), Settings{})
	for name, content := range map[string]files{
		"CRLF":            {"t.in": "a b\r\nc\r\n", "t.out": "é\r\n"},
		"CR":              {"t.in": "a b\rc\r", "t.out": "é\r"},
		"BOM":             {"t.in": "\ufeffa b\nc\n", "t.out": "\ufeffé\n"},
		"UTF-16":          {"t.in": "\xfe\xff\x00a\x00 \x00b\x00\n\x00c", "t.out": "\xff\xfe\xe9\x00\r\x00\n\x00"},
		"trailing blanks": {"t.in": "a b \t\nc \n", "t.out": "é  \n"},
		"no last newline": {"t.in": "a b\nc", "t.out": "é"},
		"letter case":     {"t.IN": "a b\nc\n", "T.Out": "é\n"},
		"ans before out":  {"t.in": "a b\nc\n", "t.ans": "é\n", "t.out": "mine"},
		"in a folder":     {"p/t.in": "a b\nc\n", "p/t.out": "é\n"},
	} {
		if p := open(t, write(t, content), Settings{}); p.Digest != clean.Digest {
			t.Errorf("%s: input %q, answer %q", name, text(t, p, p.Tests[0].Input), text(t, p, p.Tests[0].Answer))
		}
	}
	if open(t, write(t, files{"t.in": "a  b\nc\n", "t.out": "é\n"}), Settings{}).Digest == clean.Digest {
		t.Error("another input has the same digest")
	}
}

func TestRawAndBinaryFilesAreUntouched(t *testing.T) {
	for input, s := range map[string]Settings{"a \r\nb": {Raw: true}, "\x00 \r\nb": {}} {
		p := open(t, write(t, files{"1.in": input, "1.out": ""}), s)
		equal(t, text(t, p, p.Tests[0].Input), input)
	}
}

func TestBadProblemsNameTheCause(t *testing.T) {
	with := func(more ...string) files {
		content := files{"1.in": "", "1.out": ""}
		if more[0] == "problem.yaml" {
			content = files{"data/secret/1.in": "", "data/secret/1.ans": ""}
		}
		for pair := range slices.Chunk(more, 2) {
			content[pair[0]] = pair[1]
		}
		return content
	}
	for want, content := range map[string]files{
		"there is no answer for big/7.in":     with("big/7.in", ""),
		"it has no tests":                     {"notes.txt": ""},
		`unknown key "time"`:                  with("judge.toml", "time = 1"),
		"judge.toml has version 2":            with("judge.toml", "version = 2\nnovelty = 1"),
		":1: the value is of the wrong":       with("judge.toml", `tolerance = "0.1"`),
		"is not a time":                       with("judge.toml", `cpu = "fast"`),
		`unknown way to compare "fuzzy"`:      with("judge.toml", `compare = "fuzzy"`),
		"-1 is not a tolerance":               with("judge.toml", "tolerance = -1.0"),
		"the problem has no such file":        with("judge.toml", `checker = "../check.py"`),
		"could be the checker":                with("check.cpp", "", "checker.py", ""),
		"both a checker":                      with("checker.py", "", "judge.toml", `compare = "exact"`),
		`unknown key "validator_flag"`:        with("problem.yaml", "validator_flag: float_tolerance 1"),
		`unknown key "Limits"`:                with("problem.yaml", "Limits: {memory: 1}"),
		`unknown limit "ac_to_limit"`:         with("problem.yaml", "limits: {time_multipliers: {ac_to_limit: 3}}"),
		`testdata.yaml: unknown key "flags"`:  with("problem.yaml", "", "data/testdata.yaml", "flags: case_sensitive"),
		`1.yaml: unknown key "arg"`:           with("problem.yaml", "", "data/secret/1.yaml", "arg: [a]"),
		`"float_tolerance" is written as a`:   with("problem.yaml", "validator_flags: {float_tolerance: 1}"),
		"line 2: a second document":           with("problem.yaml", "name: a\n---\nlimits: {memory: 1}"),
		`does not apply the key "timelimt"`:   with("problem.yaml", "", "domjudge-problem.ini", "timelimt = 3"),
		"its type lacks multi-pass":           with("problem.yaml", "limits: {validation_passes: 3}"),
		"of type scoring may":                 with("problem.yaml", "", "data/testdata.yaml", "grading: custom"),
		"static_validator, and there is none": with("problem.yaml", "", "data/secret/test_group.yaml", "static_validation_score: pass-fail"),
		"keep one":                            with("problem.yaml", "validation: custom", "output_validator/v.py", "", "output_validators/w.py", ""),
		`unknown limit "memroy"`:              with("problem.yaml", "limits: {memroy: 1}"),
		"negative or absurd":                  with("problem.yaml", "limits: {memory: -1}"),
		"problem.yaml: did not":               with("problem.yaml", "limits: [}"),
		`problem_format_version "2099-01"`:    with("problem.yaml", "problem_format_version: 2099-01"),
		`"essay"`:                             with("problem.yaml", "type: essay"),
		"asks for a validator":                with("problem.yaml", "validation: custom"),
		`lacks "validation: custom"`:          with("problem.yaml", "", "output_validators/v.py", ""),
		"not in a language that brig knows":   with("problem.yaml", "validation: custom", "output_validators/v.zig", ""),
		`has no flag "sloppy"`:                with("problem.yaml", "validator_flags: sloppy"),
		"no answer for data/sample/1.in":      with("problem.yaml", "", "data/sample/1.in", ""),
	} {
		refused(t, write(t, content), Settings{}, want)
	}
}

func TestYAMLThatIsCostlyToDecodeIsRefused(t *testing.T) {
	holding := func(yaml string) string {
		return write(t, files{"problem.yaml": yaml, "data/secret/1.in": "", "data/secret/1.ans": ""})
	}
	var keys strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&keys, "k%d: 1, ", i)
	}
	equal(t, open(t, holding("name: &a {memory: 1}\nlimits: *a\ncredits: {"+keys.String()+"}"), Settings{}).Limits.MemoryBytes, int64(1<<20))
	for want, yaml := range map[string]string{
		`line 2: the key "a" is given twice`: strings.Repeat("a:\n", 100),
		"a map may have 1000 keys":           "{" + keys.String() + "more: 1}",
		"too much is nested or repeated":     "a: &a [*a]",
	} {
		refused(t, holding(yaml), Settings{}, want)
	}
}

func TestSettingsReplaceTheProblemsOwn(t *testing.T) {
	dir := write(t, files{"1.in": "", "1.out": "", "Judge.toml": "\ufeffcpu = \"2s\"\r\nmemory = \"64MiB\"\r\ntolerance = 0.5"})
	p := open(t, dir, Settings{})
	equal(t, p.Limits, Limits{CPU: 2 * time.Second, MemoryBytes: 64 << 20})
	equal(t, *p.Tests[0].Compare, compare.Rules{Numbers: true, Absolute: 0.5, Relative: 0.5})
	equal(t, *open(t, dir, Settings{Compare: "Exact"}).Tests[0].Compare, compare.Rules{Unit: compare.Lines})
	equal(t, open(t, dir, Settings{Compare: "float"}).Digest, p.Digest)

	checked := open(t, write(t, files{"1.in": "", "1.out": "", "checker.py": ""}), Settings{Compare: "tokens"})
	equal(t, []any{len(checked.Checkers), *checked.Tests[0].Compare}, []any{0, compare.Rules{}})

	outside := write(t, files{"check.cpp": "", "testlib.h": "", "solution.cpp": ""})
	p = open(t, dir, Settings{Checker: filepath.Join(outside, "check.cpp")})
	equal(t, p.Checkers, []Program{{Name: "check.cpp", Convention: Testlib, Language: "cpp", Sources: []string{"check.cpp"},
		Files: []File{{Path: "check.cpp", Content: sum(nil)}, {Path: "testlib.h", Content: sum(nil)}}}})
	equal(t, p.Tests[0].Compare == nil, true)
}

var legacyPackage = files{
	"problem.yaml":                  "name: Old\nvalidation: custom\nvalidator_flags: all\nlimits:\n  memory: 512\n  output: 4\n  code: 2\n  time_multiplier: 3\n",
	"data/sample/1.in":              "a \r\n",
	"data/sample/1.ans":             "b",
	"data/secret/testdata.yaml":     "output_validator_flags: secret 1",
	"data/secret/g/1.in":            "",
	"data/secret/g/1.ans":           "",
	"output_validators/v/a.cc":      "a",
	"output_validators/v/a.h":       "h",
	"output_validators/w.py":        "w",
	"include/python3/helper.py":     "i",
	"submissions/accepted/ok.py":    "ok",
	"submissions/accepted/other.kt": "",
}

func TestLegacyPackage(t *testing.T) {
	p := open(t, write(t, legacyPackage), Settings{})
	equal(t, testNames(p), []string{"sample/1", "secret/g/1"})
	equal(t, text(t, p, p.Tests[0].Input), "a \n")
	equal(t, p.Limits, Limits{MemoryBytes: 512 << 20, OutputBytes: 4 << 20})
	equal(t, p.CodeBytes, int64(2048))
	equal(t, [][]string{p.Tests[0].CheckerArgs, p.Tests[1].CheckerArgs}, [][]string{{"all"}, {"all", "secret", "1"}})
	equal(t, []any{len(p.Checkers), p.Checkers[0].Sources, len(p.Checkers[0].Files), p.Checkers[1].Language, p.Checkers[1].Convention},
		[]any{2, []string{"a.cc"}, 2, "python", Kattis})
	equal(t, []any{len(p.Timing.Accepted), p.Timing.Multiplier, p.Timing.Resolution}, []any{1, 3.0, time.Second})
	equal(t, p.Include["python"][0].Path, "helper.py")

	for name, content := range (files{".timelimit": "2.5\r\n", "domjudge-problem.ini": "color='red'\nTimeLimit = '2.5'"}) {
		dir := write(t, legacyPackage)
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
		equal(t, open(t, dir, Settings{}).Limits.CPU, 2500*time.Millisecond)
	}
}

func TestCurrentPackage(t *testing.T) {
	p := open(t, write(t, files{
		"problem.yaml": "problem_format_version: 2025-09\ntype: [pass-fail]\nname: {en: New}\nlanguages: [python3, cpp]\n" +
			"limits: {time_limit: 1.5 s, memory: 2 GiB}\nconstants: {eps: 0.25, n: {value: 7, word: seven}}",
		"data/secret/test_group.yaml": "output_validator_args: [float_tolerance, '{{eps}}']\nargs: ['{{n}} {{n.word}}', '{{other}}']",
		"data/secret/1.in":            "{{n}}", "data/secret/1.ans": "", "data/secret/1.files/extra.in": "x",
		"data/secret/2.in": "", "data/secret/2.ans": "", "data/secret/2.yaml": "output_validator_args: [case_sensitive]\nargs: []",
		"data/invalid_input/bad.in": "",
	}), Settings{})
	equal(t, p.Limits, Limits{CPU: 1500 * time.Millisecond, MemoryBytes: 2 << 30})
	equal(t, p.Languages, []string{"python", "cpp"})
	equal(t, p.Tests, []Test{
		{Name: "secret/1", Input: sum([]byte("{{n}}\n")), Answer: sum(nil), Args: []string{"7 seven", "{{other}}"},
			Compare: &compare.Rules{FoldCase: true, Numbers: true, Absolute: 0.25, Relative: 0.25},
			Files:   []File{{Path: "extra.in", Content: sum([]byte("x"))}}},
		{Name: "secret/2", Input: sum(nil), Answer: sum(nil), Args: []string{}, Compare: &compare.Rules{}},
	})
	equal(t, p.Version, 1)
}

func TestAPackageMayHoldOnlyItsData(t *testing.T) {
	p := open(t, write(t, files{
		"data/secret/1.in": "", "data/secret/1.ans": "", "data/testdata.yaml": "output_validator_flags: float_absolute_tolerance 0.5",
	}), Settings{})
	equal(t, *p.Tests[0].Compare, compare.Rules{FoldCase: true, Numbers: true, Absolute: 0.5})
}

func TestLinksStayInsideTheProblem(t *testing.T) {
	parent := write(t, files{"canary": "secret", "p/1.in": "inside", "p/1.out": "", "p/2.out": ""})
	dir, link := filepath.Join(parent, "p"), filepath.Join(parent, "p/2.in")
	must(t, os.Symlink("1.in", link))
	p := open(t, dir, Settings{})
	equal(t, text(t, p, p.Tests[1].Input), "inside\n")
	for _, target := range []string{"../canary", filepath.Join(parent, "canary")} {
		must(t, os.Remove(link))
		must(t, os.Symlink(target, link))
		refused(t, dir, Settings{}, "2.in: the link does not lead")
	}
}

func TestAFileThatChangesIsNoticed(t *testing.T) {
	dir := write(t, files{"1.in": "old", "1.out": ""})
	p := open(t, dir, Settings{})
	equal(t, text(t, p, p.Tests[0].Input), "old\n")
	must(t, os.WriteFile(filepath.Join(dir, "1.in"), []byte("new"), 0o644))
	if _, err := p.Read(p.Tests[0].Input); err == nil || !strings.Contains(err.Error(), "1.in has changed") {
		t.Error(err)
	}
}

func FuzzSettings(f *testing.F) {
	f.Add(legacyPackage["problem.yaml"], "args: [a]", `cpu = "1s"`, "")
	f.Add("constants: {a: b}", "args: ['{{a}}']", "", `{"version":1,"tests":[{"compare":{}}]}`)
	f.Fuzz(func(t *testing.T, metadata, group, settings, manifest string) {
		tr := tree{}
		for name, content := range (files{"problem.yaml": metadata, "data/secret/test_group.yaml": group, "judge.toml": settings,
			manifestName: manifest, "data/secret/1.in": group, "data/secret/1.ans": "x", contentDir: "x"}) {
			if content != "" {
				tr[name] = literal(name, []byte(content))
			}
		}
		if p, err := load(tr, Settings{}); err == nil {
			must(t, p.validate())
		}
	})
}
