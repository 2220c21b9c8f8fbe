package problem

import "testing"

func stating(settings string, more ...string) files {
	content := plus(files{settingsName: settings}, more...)
	for _, name := range []string{"01", "02", "03", "big/1", "big/2"} {
		content[name+".in"], content[name+".out"] = name+"\n", name+"\n"
	}
	return content
}

const groupedSettings = `[[group]]
tests = [1]
points = 0

[[group]]
name = "small"
tests = ["2..3"]
points = 40
score = "sum"
requires = [1]

[[group]]
name = "big"
points = 60
requires = ["small"]

[weights]
03 = 3

[expect]
"slow.py" = { verdict = "tle or MLE", score = 40 }
`

func TestWeightsAndGroups(t *testing.T) {
	for settings, want := range map[string][]float64{
		"points = 100":                           {20, 20, 20, 20, 20},
		"[weights]\n'0*' = 2\n02 = 0\nbig = 5.5": {2, 0, 2, 5.5, 5.5},
		"points = 14\nweights = { 'big/?' = 2 }": {2, 2, 2, 4, 4},
	} {
		equal(t, worths(open(t, write(t, stating(settings)), Settings{})), want)
	}
	p := openAsSaved(t, stating(groupedSettings, "slow.py"))
	equal(t, worths(p), []float64{0, 10, 30, 0, 0})
	equal(t, p.Scoring.Root.Groups, []Group{
		{Name: "1", Aggregate: Min, Tests: []int{0}},
		{Name: "small", Aggregate: Total, Tests: []int{1, 2}, Requires: []string{"1"}},
		{Name: "big", Aggregate: Min, Points: 60, Tests: []int{3, 4}, Requires: []string{"small"}},
	})
	equal(t, p.Solutions[0].Expect, []Expectation{{Verdicts: []string{"TLE", "MLE"}, Score: &[2]float64{40, 40}}})
}

func TestKindsOfTaskInSettings(t *testing.T) {
	p := open(t, write(t, stating(`input_file = "in.txt"
grader = ["g/grader.py", "g/grader.cpp", "g/task.h"]
include = ["g/lib.py", "words1.txt"]
solution_files = ["first.cpp", "second"]`, "g/grader.py", "g/grader.cpp", "g/task.h", "g/lib.py", "words1.txt")), Settings{})
	equal(t, p.Task, Task{InputFile: "in.txt", Stems: []string{"first", "second"}, Drivers: map[string]string{"python": "grader.py", "pypy": "grader.py"}})
	equal(t, [][]string{paths(p.Include["python"]), paths(p.Include["cpp"])},
		[][]string{{"grader.py", "lib.py", "task.h", "words1.txt"}, {"grader.cpp", "task.h", "words1.txt"}})

	p = open(t, write(t, stating("interactor = 'manager'\nconvention = 'cms'\nprocesses = 2\nfifos = true", "manager")), Settings{})
	equal(t, []any{p.Task, paths(p.Interactor.Files)}, []any{Task{Processes: 2, FIFOs: true}, []string{"run"}})
}

func TestAFoldersOwnSubmissionsAreFound(t *testing.T) {
	for _, place := range []string{"", "p/"} {
		for _, tests := range []string{"", "tests/"} {
			p := open(t, write(t, plus(files{}, place+tests+"1.in", place+tests+"1.out", place+"submissions/accepted/a.py", place+"submissions/ada/main.py")), Settings{})
			equal(t, []any{testNames(p), len(p.Solutions), p.Solutions[0].Name}, []any{[]string{"1"}, 1, "submissions/accepted/a.py"})
		}
	}
}

func TestAFaultInSettingsIsPlaced(t *testing.T) {
	change := func(old, new string) files {
		return edited(t, stating(groupedSettings, "slow.py"), settingsName, old, new)
	}
	for want, content := range map[string]files{
		`judge.toml:7: group small: no test is named "2..4"`:      change("2..3", "2..4"),
		`judge.toml:10: group small: it requires "big"`:           change("requires = [1]", "requires = ['big']"),
		`judge.toml:9: group small: unknown score "mean"`:         change(`"sum"`, `"mean"`),
		"judge.toml:12: group big: give it points":                change("points = 60", ""),
		`judge.toml:14: unknown key "group.point"`:                change("points = 60", "point = 60"),
		"judge.toml:1: no group has test 02":                      change("2..3", "3"),
		"judge.toml:17: test 01 has a weight":                     change("03 = 3", "01 = 3"),
		"judge.toml:18: a weight is a number":                     change("03 = 3", "03 = -3"),
		`judge.toml:21: unknown verdict "SLOW"`:                   change("tle or", "slow or"),
		`judge.toml:21: the problem has no file "slow.py"`:        stating(groupedSettings),
		"judge.toml:2: cpu and time_limit are one":                stating("cpu = 1\ntime_limit = 2"),
		"judge.toml:1: processes and fifos need":                  stating("processes = 2"),
		"write settings as in cpu = 2":                            stating("time_limit: 2s"),
		`"*1" and "0*" give test 01 different weights`:            stating("weights = { '0*' = 2, '*1' = 3 }"),
		"both a.py and b.py would start a solution in python: le": stating("grader = ['a.py', 'b.py']", "a.py", "b.py"),
	} {
		refused(t, write(t, content), Settings{}, want)
	}
}

func FuzzGroups(f *testing.F) { fuzzFile(f, stating(groupedSettings, "slow.py"), settingsName) }
