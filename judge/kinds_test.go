package judge_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/grading/compare"
	"github.com/brig-sandbox/brig/internal/grading/problem"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/judge"
)

// A draft is a stored problem in the making, so that a kind of task is tested apart from any format's reader.
type draft struct {
	problem.Manifest
	content files
}

func (d *draft) add(text string) problem.Sum {
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	d.content["content/"+sum] = text
	return problem.Sum(sum)
}

// drafted has a test for each input, which is also its answer.
func drafted(task problem.Task, inputs ...string) *draft {
	d := &draft{problem.Manifest{Version: 2, Task: task}, files{}}
	for i, input := range inputs {
		d.Tests = append(d.Tests, problem.Test{Name: fmt.Sprint(i + 1), Input: d.add(input + "\n"), Answer: d.add(input + "\n"), Compare: &compare.Rules{}})
	}
	return d
}

// judgedBy returns a program that takes the place of the comparison.
func (d *draft) judgedBy(convention, name, code string) *problem.Program {
	for i := range d.Tests {
		d.Tests[i].Compare = nil
	}
	return &problem.Program{Name: name, Convention: convention, Language: problem.LanguageOf(name), Sources: []string{name}, Files: []problem.File{{Path: name, Content: d.add(code)}}}
}

func (d *draft) include(language, name, code string) {
	if d.Include == nil {
		d.Include = map[string][]problem.File{}
	}
	d.Include[language] = append(d.Include[language], problem.File{Path: name, Content: d.add(code)})
}

func (d *draft) load(t *testing.T) *judge.Problem {
	t.Helper()
	manifest, err := json.Marshal(d.Manifest)
	must(t, err)
	d.content["brig-problem.json"] = string(manifest)
	return load(t, d.content)
}

func in(language, code string) judge.Submission {
	return judge.Submission{Language: language, Code: code, Limits: patient, Jobs: 2}
}

func sources(language string, pairs ...string) judge.Submission {
	s := in(language, "")
	for i := 0; i < len(pairs); i += 2 {
		s.Sources = append(s.Sources, brig.File{Path: pairs[i], Text: pairs[i+1]})
	}
	return s
}

func refusedWith(t *testing.T, runner brig.Runner, p *judge.Problem, s judge.Submission, want string) {
	t.Helper()
	_, err := judge.Run(t.Context(), runner, p, s)
	if !errors.Is(err, brig.ErrInvalidRequest) || !brig.NothingRan(err) {
		t.Fatalf("got %v, want a refusal", err)
	}
	contains(t, err.Error(), want)
}

func TestSharesAreAggregatedAsCMSDoes(t *testing.T) {
	runner, d := native(t, ""), drafted(problem.Task{}, "1", "0.5", "0.25", "3")
	d.Checkers = []problem.Program{*d.judgedBy(problem.CMS, "checker.sh", `cmp -s "$1" "$2" && cat "$3"; echo well >&2`)}
	d.Tests[0].Worth.Points, d.Tests[1].Worth.Points = 4, 4
	d.Scoring = &problem.Scoring{Root: problem.Group{Aggregate: problem.Total, Groups: []problem.Group{
		{Name: "sum", Tests: []int{0, 1}, Aggregate: problem.Total},
		{Name: "min", Tests: []int{0, 1, 2}, Aggregate: problem.Min, Points: 40},
		{Name: "mul", Tests: []int{1, 2}, Aggregate: problem.Mul, Points: 16},
		{Name: "under", Tests: []int{3}, Aggregate: problem.Threshold, Points: 30, Threshold: 3},
		{Name: "all", Tests: []int{0, 1}, Aggregate: problem.PassFail, Points: 6},
	}}}
	p := d.load(t)
	res := scored(t, runner, p, in("bash", "cat"), "PC 48/100 sum=PC:6 min=PC:10 mul=PC:2 under=AC:30 all=PC:0 | AC PC PC AC")
	contains(t, res.Feedback, "test 2 of 4: well")
	scored(t, runner, p, in("bash", "sed 's/3/4/; s/0.*/1/'"), "WA 70/100 sum=AC:8 min=AC:40 mul=AC:16 under=WA:0 all=AC:6 | AC AC AC WA")
	scored(t, runner, p, prints("0"), "WA 0/100 sum=WA:0 min=WA:0 mul=WA:0 under=WA:0 all=WA:0 | WA WA WA WA")
	scored(t, runner, p, prints("2"), "JE -/100 | JE")
	scored(t, runner, p, prints("yes"), "JE -/100 | JE")
}

func TestTestlibGivesPointsAndPartialResults(t *testing.T) {
	runner, d := native(t, ""), drafted(problem.Task{}, "1")
	d.Checkers = []problem.Program{*d.judgedBy(problem.Testlib, "check.sh", `read code said <"$2"; echo -e "$said" >&2; exit $code`)}
	d.Tests[0].Worth.Points = 20
	d.Scoring = &problem.Scoring{Root: problem.Group{Aggregate: problem.Total, Tests: []int{0}}}
	p := d.load(t)
	for output, want := range map[string]string{
		"0 ok fine": "AC 20/20 | AC", "7 points 12.5 close": "PC 12.5/20 | PC", "7 points 0 no": "WA 0/20 | WA", "7 points 21": "JE -/20 | JE",
		"40 partially correct (40) so so": "PC 8/20 | PC", "0 partially correct (0) no": "WA 0/20 | WA",
		`1 wrong answer found\\npartially correct (1) quoted`: "WA 0/20 | WA",
	} {
		scored(t, runner, p, prints(output), want)
	}
	d.Tests[0].Worth.Open = true
	scored(t, runner, d.load(t), prints("7 points 21"), "AC 21/- | AC")
	scored(t, runner, d.load(t), prints("7 points 19"), "PC 19/20 | PC")
	d.Tests[0].Worth.Open, d.Scoring.PointsOutOf = false, 100
	scored(t, runner, d.load(t), prints("7 points 25"), "PC 5/20 | PC")
}

func TestAGraderIsLinkedWithTheSolutionOrDrivesIt(t *testing.T) {
	testenv.Tool(t, "gcc", "install gcc")
	runner, d := native(t, ""), drafted(problem.Task{Stems: []string{"echo"}, Drivers: map[string]string{"python": "grader.py"}}, "7")
	d.include("c", "echo.h", "int echo(int);\n")
	d.include("c", "grader.c", "#include <stdio.h>\n#include \"echo.h\"\nstatic int n;\nint main(void) { scanf(\"%d\", &n); printf(\"%d\\n\", echo(n)); }\n")
	d.include("python", "grader.py", "import echo\nprint(echo.echo(input()))\n")
	p := d.load(t)
	judged(t, runner, p, in("c", "\ufeff#include \"echo.h\"\r\nstatic int n;\r\nint echo(int x) { return x + n; }"), "AC")
	contains(t, judged(t, runner, p, in("c", "int echo(int x) { return y; }"), "CE").CompileOutput, "echo.c:1")
	judged(t, runner, p, python("def echo(x): return x"), "AC")
	judged(t, runner, p, python("def echo(x): return 0"), "WA")
	judged(t, runner, p, python("def echo("), "CE")
	refusedWith(t, runner, p, in("bash", "cat"), "no grader for bash")

	d.Include = nil
	d.include("c", "grader.c", "int main(void) { return oops; }\n")
	d.include("python", "grader.py", "import echo(\n")
	p = d.load(t)
	contains(t, judged(t, runner, p, in("c", "int echo(int x) { return x; }"), "JE").Message, "grader.c:1")
	contains(t, judged(t, runner, p, python("def echo(x): return x"), "JE").Message, "grader.py")
}

func TestASubmissionMayHaveSeveralFiles(t *testing.T) {
	testenv.Tool(t, "gcc", "install gcc")
	runner, p := native(t, ""), drafted(problem.Task{}, "7").load(t)
	first := judged(t, runner, p, sources("c", "main", "an old binary", "lib/n.c", "int n = 7;", "go.c", "#include <stdio.h>\nextern int n;\nint main(void) { printf(\"%d\", n); }"), "AC")
	s := sources("python", "start.py", "import main\nprint(main.n)", "other.py", "", "main.py", "n = 7")
	judged(t, runner, p, s, "WA")
	s.Main = "start.py"
	if second := judged(t, runner, p, s, "AC"); second.FilesSHA256 == "" || second.FilesSHA256 == first.FilesSHA256 {
		t.Errorf("the files' digests are %q and %q", first.FilesSHA256, second.FilesSHA256)
	}
	judged(t, runner, p, sources("bash", "main.sh", `. "${0%/*}/lib.sh"`, "lib.sh", "cat"), "AC")
	refusedWith(t, runner, p, sources("python", "a.py", "", "b.py", ""), "cannot tell which python file")
	refusedWith(t, runner, p, sources("python", "../a.py", ""), "relative path")
}

func TestTheCrashOfACheckerOfSeveralFilesIsAJudgeError(t *testing.T) {
	runner, p := native(t, ""), load(t, files{
		"1.in": "", "1.out": "", "judge.toml": `checker = "check"`, "check/lib.sh": "",
		"check/main.sh": `grep -q crash "$2" && : ${unset?}; exit 1`,
	})
	judged(t, runner, p, prints("wrong"), "WA")
	judged(t, runner, p, prints("crash"), "JE")
}

func TestInputAndOutputMayBeFiles(t *testing.T) {
	runner, p := native(t, ""), drafted(problem.Task{InputFile: "in.txt", OutputFile: "out.txt"}, "7").load(t)
	judged(t, runner, p, in("bash", "echo noise; cp in.txt out.txt"), "AC")
	judged(t, runner, p, in("bash", "cat >out.txt"), "WA")
	contains(t, judged(t, runner, p, in("bash", "cat in.txt"), "WA").Feedback, "no file named out.txt")
	judged(t, runner, p, in("bash", "ln -s in.txt out.txt"), "WA")
	large := in("bash", "head -c 2000 /dev/zero >out.txt")
	large.Limits.OutputBytes = 1000
	judged(t, runner, p, large, "OLE")
}

var answersOnly = echoes(files{"problem.yaml": "problem_format_version: 2025-09\ntype: [scoring, submit-answer]\n"}, "secret/1", "secret/2", "secret/3", "secret/4")

func outputs(pairs ...string) judge.Submission {
	return judge.Submission{Outputs: sources("", pairs...).Sources}
}

func TestAnOutputOnlyTaskRunsNothingOfTheSubmission(t *testing.T) {
	runner, p := native(t, ""), load(t, answersOnly)
	res := scored(t, runner, p, outputs("1.out", "\ufeff1\r\n", "mine/secret/2.ANS", "2", "3.txt", "4"), "WA 50/100 secret=WA:50 | AC AC WA WA")
	contains(t, res.Tests[3].Feedback, "no output was submitted")
	refusedWith(t, runner, p, outputs("5.out", ""), "name it like secret/1.out")
	refusedWith(t, runner, p, outputs("1.out", "", "1.txt", ""), "both the output")
	refusedWith(t, runner, p, python("print(1)"), `"outputs"`)
	refusedWith(t, runner, load(t, subtasks), outputs("1.out", ""), "takes a program")
}

func TestSomeTestsMayTakeAnOutputInPlaceOfARun(t *testing.T) {
	d := drafted(problem.Task{}, "1", "2", "3")
	d.Tests[1].Output, d.Tests[2].Output, d.Tests[2].OnlyOutput = "b.txt", "c.txt", true
	runner, p, s := native(t, ""), d.load(t), in("bash", "cat")
	judged(t, runner, p, s, "AC AC WA")
	s.Outputs = outputs("b.txt", "0", "c.txt", "3").Outputs
	judged(t, runner, p, s, "AC WA AC")
	judged(t, runner, p, outputs("b.txt", "2"), "WA AC WA")
}

func TestTwoStepsShareOnlyThePipe(t *testing.T) {
	runner, p := native(t, ""), drafted(problem.Task{TwoSteps: true}, "7").load(t)
	judged(t, runner, p, in("bash", `if [ $1 = 0 ]; then cat >$2; else cat $2; fi`), "AC")
	judged(t, runner, p, in("bash", `if [ $1 = 0 ]; then tee kept >/tmp/kept; else cat - kept /tmp/kept; true; fi`), "WA")
	judged(t, runner, p, in("bash", `cat; exit $((1 - $1))`), "RE")
}

// passesOn gives the input to the first process, what that says to the next, and so on. It ends each one's input
// before it reads.
const passesOn = `n=$(cat); [ "$n" = "$(cat input.txt)" ] || exit 1
while [ $# -gt 0 ]; do echo $n >$2; n=$(cat $1); shift 2; done
case $n in 7) echo 1;; half) echo 0.5;; crash) exit 1;; *) echo 0;; esac`

func TestAManagerTalksToProcessesInOtherSandboxes(t *testing.T) {
	testenv.Tool(t, "gcc", "install gcc")
	runner := native(t, "")
	managed := func(task problem.Task) *judge.Problem {
		d := drafted(task, "7")
		d.Interactor = d.judgedBy(problem.CMS, "manager.sh", passesOn)
		return d.load(t)
	}
	for _, processes := range []int{1, 3} {
		p := managed(problem.Task{Processes: processes})
		judged(t, runner, p, in("bash", "[ ! -e input.txt ] && cat"), "AC")
		judged(t, runner, p, in("bash", "cat >/dev/null; echo half"), "PC")
		judged(t, runner, p, in("bash", "cat >/dev/null; echo 8"), "WA")
		judged(t, runner, p, in("bash", "cat >/dev/null; echo crash"), "JE")
		judged(t, runner, p, in("bash", "cat >/dev/null; exit 3"), "RE")
	}
	judged(t, runner, managed(problem.Task{FIFOs: true}), python("import sys\nprint('noise')\nopen(sys.argv[2], 'w').write(open(sys.argv[1]).read())"), "AC")
	p := managed(problem.Task{Processes: 2, FIFOs: true})
	judged(t, runner, p, in("bash", `echo noise; n=$(cat $1); echo $((n + 1 - 2 * $3)) >$2`), "AC")
	slow := in("bash", "while :; do :; done")
	slow.Limits.CPU = 100 * time.Millisecond
	judged(t, runner, p, slow, "TLE")
	judged(t, runner, p, in("bash", `if [ $3 = 0 ]; then cat $1 >/tmp/n; else cat /tmp/n >$2; fi; true`), "WA")
}
