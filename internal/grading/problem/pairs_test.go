package problem

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestTestsArePairedAsPeopleNameThem(t *testing.T) {
	for _, layout := range []string{
		"#.in #.ok", "input/#.in output/#.out", "input/input#.txt output/output#.txt", "tests/# tests/#.a", "in/# out/#",
		"in/#.txt out/#.txt", "#.in.txt #.ans.txt", "in#.txt out#.txt", "in.# out.#", "#_in.txt #_expected_output.txt",
		"Input/Input#.TXT OUTPUT/output#.txt", "inputs/input#.txt expected/input#.txt", "#/input.txt #/output.txt",
		"#.dat #.sol", "#.i #.o", "#.inp #.out", "#.in #.in.ans", "p/stdin/#.csv p/answers/#.json", "input#.txt expectedOutput#.txt",
		"output/#.txt output/#.res",
	} {
		content := files{"README.txt": "", "all-in-one.log": ""}
		for _, n := range []string{"1", "2", "10"} {
			input, answer, _ := strings.Cut(strings.ReplaceAll(layout, "#", n), " ")
			content[input], content[answer] = "q"+n, "a"+n
		}
		p, err := Open(write(t, content), Settings{})
		if err != nil {
			t.Errorf("%s: %v", layout, err)
			continue
		}
		var got []string
		for _, test := range p.Tests {
			got = append(got, strings.Fields(test.Name+" "+text(t, p, test.Input)+text(t, p, test.Answer))...)
		}
		if p.Close(); fmt.Sprint(got) != "[1 q1 a1 2 q2 a2 10 q10 a10]" {
			t.Errorf("%s: %v", layout, got)
		}
	}
}

func TestATestKeepsTheRestOfItsName(t *testing.T) {
	for want, names := range map[string]string{
		"[a big-case i]":       "in/a.txt out/a.txt in/i.txt out/i.txt in/big-case.txt out/big-case.txt",
		"[no-answer no-input]": "no-answer.in no-answer.out no-input.in no-input.out",
		"[g1/sum.1 g2/sum.1]":  "g1/sum.in.1 g1/sum.out.1 g2/sum.in.1 g2/sum.out.1",
		"[1 3]":                "1.in 1.ans 3.in.txt 3.ans.txt",
		"[test]":               "input.txt output.txt",
		"[1 2]":                "input/1.txt input/2.txt interactor.py",
	} {
		equal(t, fmt.Sprint(testNames(open(t, write(t, plus(files{}, strings.Fields(names)...)), Settings{}))), want)
	}
}

func TestADoubtfulPairingNamesTheFiles(t *testing.T) {
	for want, names := range map[string]string{
		"could be input/1.txt, and its answer expected/1.txt, output/1.txt": "input/1.txt output/1.txt expected/1.txt",
		"could be 1.inp, in/1.txt, and its answer 1.ok":                     "1.inp in/1.txt 1.ok",
		"in/1.txt is a second input for test 1, after 1.in":                 "1.in 1.out in/1.txt out/1.txt",
		"no answer for big_input.txt":                                       "small_input.txt small_output.txt big_input.txt",
		"no input for big_output.txt":                                       "small_input.txt small_output.txt big_output.txt",
		"no answer for input/2.in":                                          "input/1.in output/1.out input/2.in",
		": 2.in.gz, 2.out.gz. ":                                             "1.in 1.out 2.in.gz 2.out.gz",
		": sol1.out. ":                                                      "1.in 1.out sol1 sol1.out sol1.cpp",
	} {
		refused(t, write(t, plus(files{}, strings.Fields(names)...)), Settings{}, want)
	}
}

func TestLimitsAsPeopleWriteThem(t *testing.T) {
	want := Limits{CPU: 2 * time.Second, MemoryBytes: 256 << 20}
	for _, settings := range []string{
		"cpu = 2\nmemory = 256", "cpu = 2.0\nmemory = '256'", "cpu = '2 s'\nmemory = '256 MiB'", "cpu = '2 Seconds'\nmemory = 268435456",
		"time_limit = '2s'\nmemory_limit = 256", "version = 1\ncpu = '2000 ms'\nmemory = '256MiB'",
	} {
		content := plus(flatTests)
		content[settingsName] = settings
		equal(t, open(t, write(t, content), Settings{}).Limits, want)
	}
	for _, settings := range []string{"cpu = -2", "cpu = '1,5'", "cpu = 1e99", "cpu = nan", "memory = -1", "memory = true"} {
		content := plus(flatTests)
		content[settingsName] = "\n" + settings
		refused(t, write(t, content), Settings{}, "judge.toml:2: ")
	}
}

func FuzzPairing(f *testing.F) {
	f.Add("input/1.in output/1.out tests/01 tests/01.a")
	f.Add("in.in in.out.txt Input a.a")
	f.Fuzz(func(t *testing.T, names string) {
		tr := tree{}
		for _, name := range strings.Fields(names) {
			tr[name] = literal(name, nil)
		}
		pairs, _ := newLoader(tr).pairsByMarks(tr)
		inputs := map[string]bool{}
		for _, p := range pairs {
			if inputs[p.input.name] || p.input.name == p.answer.name {
				t.Errorf("%s is used twice", p.input.name)
			}
			inputs[p.input.name] = true
		}
	})
}
