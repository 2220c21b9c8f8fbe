package problem

import (
	"fmt"
	"testing"
	"time"

	"github.com/brig-sandbox/brig/internal/grading/compare"
)

var cmsFiles = files{
	"task.yaml":        "name: twice\ntitle: Twice\ntime_limit: 2s\nmemory_limit: 256\noutfile: ''\ntoken_mode: disabled\n",
	"gen/GEN":          "# ST: 0\n#COPY: statement/input0.txt\n\n#ST: 100 \n1 2 # small\n3 4\n",
	"input/input0.txt": "0\n", "input/input1.txt": "1\n", "input/input2.txt": "2\n",
	"output/output0.txt": "0\n", "output/output1.txt": "2\n", "output/output2.txt": "4\n",
	"sol/grader.c": "c\n", "sol/grader.py": "py\n", "sol/twice.h": "h\n", "sol/solution.c": "s\n", "sol/template.c": "t\n",
	"att/grader.c": "c\n", "statement/input0.txt": "0\n",
}

func cmsWith(more string) files {
	content := plus(cmsFiles)
	content[cmsName] += more
	return content
}

func TestCMSTask(t *testing.T) {
	p := openAsSaved(t, cmsFiles)
	equal(t, p.Limits, Limits{CPU: 2 * time.Second, MemoryBytes: 256 << 20})
	equal(t, []any{testNames(p), *p.Tests[0].Compare}, []any{[]string{"000", "001", "002"}, compare.Rules{Unit: compare.Words}})
	equal(t, p.Task, Task{InputFile: "input.txt", Stems: []string{"twice"}, Drivers: map[string]string{"python": "grader.py", "pypy": "grader.py"}})
	equal(t, [][]string{p.Languages, paths(p.Include["c"])}, [][]string{{"c", "pypy", "python"}, {"grader.c", "twice.h"}})
	equal(t, p.Scoring.Root.Groups, []Group{{Name: "1", Aggregate: Min, Tests: []int{0}}, {Name: "2", Aggregate: Min, Points: 100, Tests: []int{1, 2}}})
	equal(t, []any{len(p.Solutions), p.Solutions[0].Name}, []any{1, "sol/solution.c"})
}

func TestCMSTaskTypes(t *testing.T) {
	p := openAsSaved(t, plus(cmsFiles, "cor/correttore"))
	equal(t, []any{p.Checkers[0].Convention, paths(p.Checkers[0].Files), p.Tests[0].Compare == nil}, []any{CMS, []string{"run"}, true})
	p = open(t, write(t, plus(cmsFiles, "check/checker", "check/checker.cpp", "check/testlib.h")), Settings{})
	equal(t, paths(p.Checkers[0].Files), []string{"checker.cpp", "testlib.h"})

	p = open(t, write(t, plus(minus(cmsWith("num_processes: 2"), "output/output1.txt"), "check/manager.py", "sol/stub.c")), Settings{})
	equal(t, []any{p.Interactor.Convention, p.Task, paths(p.Include["c"])}, []any{CMS, Task{Processes: 2, FIFOs: true, Stems: []string{"twice"}}, []string{"stub.c", "twice.h"}})
	equal(t, open(t, write(t, plus(cmsFiles, "check/manager")), Settings{}).Task, Task{})

	p = open(t, write(t, cmsWith("output_only_testcases: 0\noutput_optional_testcases: 0, 001")), Settings{})
	for i, want := range []string{"output_000.txt true [outputonly]", "output_001.txt false [batch]", " false [batch]"} {
		equal(t, fmt.Sprintf("%s %t %s", p.Tests[i].Output, p.Tests[i].OnlyOutput, p.Tests[i].CheckerArgs), want)
	}

	p = open(t, write(t, cmsWith("output_only: True")), Settings{})
	equal(t, []any{p.Task, p.Tests[1].Output}, []any{Task{OutputOnly: true}, "output_001.txt"})
}

func TestCMSScoreTypes(t *testing.T) {
	equal(t, worths(open(t, write(t, minus(cmsWith("n_input: 3\ntotal_value: 6"), "gen/GEN")), Settings{})), []float64{2, 2, 2})
	scored := func(kind, parameters string) *Problem {
		return open(t, write(t, cmsWith("n_input: 3\nscore_type: "+kind+"\nscore_type_parameters: "+parameters)), Settings{})
	}
	equal(t, worths(scored("Sum", "5")), []float64{5, 5, 5})
	equal(t, scored("GroupMul", "[[40, 1], [60, 2]]").Scoring.Root.Groups,
		[]Group{{Name: "1", Aggregate: Mul, Points: 40, Tests: []int{0}}, {Name: "2", Aggregate: Mul, Points: 60, Tests: []int{1, 2}}})
	equal(t, scored("GroupThreshold", "[[40, '00[02]', 0.5], {max_score: 60, testcases: ['001', '000'], threshold: 1}]").Scoring.Root.Groups,
		[]Group{{Name: "1", Aggregate: Threshold, Points: 40, Threshold: 0.5, Tests: []int{0, 2}}, {Name: "2", Aggregate: Threshold, Points: 60, Threshold: 1, Tests: []int{0, 1}}})
}

func TestAFaultInACMSTaskIsPlaced(t *testing.T) {
	const groups = "n_input: 3\nscore_type: GroupMin\nscore_type_parameters:\n- [10, 2]\n- "
	for want, content := range map[string]files{
		"task.yaml:1: the task has no name":            plus(flatTests, cmsName),
		`task.yaml:7: unknown key "time_limt"`:         cmsWith("time_limt: 1"),
		`task.yaml: line 3: "fast" is not a time`:      edited(t, cmsFiles, cmsName, "2s", "fast"),
		"task.yaml:7: n_input is 2, and gen/GEN has 3": cmsWith("n_input: 2"),
		"task.yaml:7: score_type, score_type_paramete": cmsWith("score_type: Sum"),
		"task.yaml:11: subtask 2: it takes 2 tests":    cmsWith(groups + "[90, 2]"),
		"task.yaml:11: subtask 2: it has no tests":     cmsWith(groups + "[90, big]"),
		"task.yaml:11: subtask 2: write [POINTS":       cmsWith(groups + "90"),
		"task.yaml:7: num_processes and user_io":       cmsWith("num_processes: 2"),
		"gen/GEN:4: write a subtask's points":          edited(t, cmsFiles, "gen/GEN", "100", "all"),
		"gen/GEN:1: the subtask has no tests":          edited(t, cmsFiles, "gen/GEN", "COPY", "copy"),
		"lacks output/output2.txt":                     minus(cmsFiles, "output/output2.txt"),
		": input/input3.txt. ":                         plus(cmsFiles, "input/input3.txt"),
		": check/check.cpp. ":                          plus(cmsFiles, "check/check.cpp"),
	} {
		refused(t, write(t, content), Settings{}, want)
	}
}

func FuzzCMS(f *testing.F) {
	fuzzFile(f, cmsWith("n_input: 3\nscore_type: GroupMin\nscore_type_parameters: [[1, '0.*'], [2, 1]]"), cmsName)
}

func FuzzGEN(f *testing.F) { fuzzFile(f, cmsFiles, "gen/GEN") }
