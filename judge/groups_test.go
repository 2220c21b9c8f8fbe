package judge_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/judge"
)

// echoes are tests whose answer is their input, which is the last letter of their name.
func echoes(more files, names ...string) files {
	all := maps.Clone(more)
	for _, name := range names {
		all["data/"+name+".in"], all["data/"+name+".ans"] = name[len(name)-1:]+"\n", name[len(name)-1:]+"\n"
	}
	return all
}

// wrongOn echoes its input, but for these.
func wrongOn(inputs string) judge.Submission {
	return judge.Submission{Language: "bash", Code: `read n; [[ "` + inputs + `" == *$n* ]] || echo $n`, Limits: patient, Jobs: 2}
}

// summary is a judgement in one line: the verdict and score, each group's, and each test's verdict.
func summary(res *judge.Result) string {
	number := func(n *float64) string {
		if n == nil {
			return "-"
		}
		return fmt.Sprint(*n)
	}
	words := []string{string(res.Verdict), number(res.Score) + "/" + number(res.MaxScore)}
	for _, g := range res.Groups {
		words = append(words, fmt.Sprintf("%s=%s:%v", strings.TrimPrefix(g.Name, "secret/"), g.Verdict, g.Score))
	}
	words = append(words, "|")
	for _, test := range res.Tests {
		words = append(words, string(test.Verdict))
	}
	return strings.Join(words, " ")
}

func scored(t *testing.T, runner brig.Runner, p *judge.Problem, s judge.Submission, want string) *judge.Result {
	t.Helper()
	res, err := judge.Run(t.Context(), runner, p, s)
	must(t, err)
	if got := summary(res); got != want {
		t.Fatalf("got  %s\nwant %s\n%s%s\n%+v", got, want, res.Message, res.CompileOutput, res.Tests)
	}
	return res
}

const scoring2025 = "problem_format_version: 2025-09\ntype: scoring\nlimits: {time_limit: 10}\n"

var subtasks = echoes(files{
	"problem.yaml":                  scoring2025,
	"data/secret/a/test_group.yaml": "max_score: 20\n",
	"data/secret/b/test_group.yaml": "max_score: 50\nscore_aggregation: sum\n",
	"data/secret/c/test_group.yaml": "max_score: 30\nscore_aggregation: min\nrequire_pass: [sample, secret/a]\n",
}, "sample/0", "secret/a/1", "secret/a/2", "secret/b/3", "secret/b/4", "secret/b/deep/5", "secret/c/6", "secret/c/7")

func TestGroupsAreScoredAndWaitForThoseThatTheyRequire(t *testing.T) {
	runner, p := native(t, ""), load(t, subtasks)
	res := scored(t, runner, p, wrongOn(""), "AC 100/100 sample=AC:0 secret=AC:100 a=AC:20 b=AC:50 c=AC:30 | AC AC AC AC AC AC AC AC")
	if third := res.Tests[3].Score; third == nil || *third != 16.6666666667 || res.Tests[1].Score != nil {
		t.Errorf("the tests' own scores are wrong: %+v", res.Tests)
	}
	scored(t, runner, p, wrongOn("347"), "WA 36.6666666667/100 sample=AC:0 secret=WA:36.6666666667 a=AC:20 b=WA:16.6666666667 c=WA:0 | AC AC AC WA WA AC AC WA")
	scored(t, runner, p, wrongOn("2"), "WA 50/100 sample=AC:0 secret=WA:50 a=WA:0 b=AC:50 c=SK:0 | AC AC WA AC AC AC")
	scored(t, runner, p, python("def"), "CE 0/100 |")
	hasty := wrongOn("2")
	hasty.FailFast = true
	scored(t, runner, p, hasty, "WA -/100 | AC AC WA")
}

// obeys runs the solution's output as shell code, in the feedback directory.
const obeys = `cd "$3"; eval "$(cat)"; exit 42`

func prints(text string) judge.Submission {
	return judge.Submission{Language: "bash", Code: "echo '" + text + "'", Limits: patient}
}

func TestAValidatorsScoreCountsOrIsAJudgeError(t *testing.T) {
	runner := native(t, "")
	content := echoes(files{"problem.yaml": scoring2025, "output_validator/run": obeys}, "secret/1")
	p := load(t, content)
	for output, want := range map[string]string{
		"":                                "AC 100/100 secret=AC:100 | AC",
		"echo 0.25 >score_multiplier.txt": "PC 25/100 secret=PC:25 | PC",
		"echo 40 >score.txt":              "PC 40/100 secret=PC:40 | PC",
		"echo 40 >score.txt; exit 43":     "JE -/100 | JE",
		"exit 43":                         "WA 0/100 secret=WA:0 | WA",
		"echo 101 >score.txt":             "JE -/100 | JE",
		"echo -1 >score.txt":              "JE -/100 | JE",
		"echo nan >score.txt":             "JE -/100 | JE",
		"echo 1.5 >score_multiplier.txt":  "JE -/100 | JE",
		"echo 1 | tee score.txt >score_multiplier.txt": "JE -/100 | JE",
	} {
		scored(t, runner, p, prints(output), want)
	}
	content["data/secret/test_group.yaml"] = "max_score: unbounded\n"
	p = load(t, content)
	scored(t, runner, p, prints("echo 1234.5 >score.txt"), "AC 1234.5/- secret=AC:1234.5 | AC")
	scored(t, runner, p, prints(""), "JE -/- | JE")
}

var legacySubtasks = echoes(files{
	"problem.yaml":                "type: scoring\n",
	".timelimit":                  "10\n",
	"data/testdata.yaml":          "on_reject: continue\nrange: 0 100\ngrader_flags: ignore_sample\n",
	"data/sample/testdata.yaml":   "accept_score: 0\n",
	"data/secret/testdata.yaml":   "grader_flags: first_error accept_if_any_accepted\n",
	"data/secret/a/testdata.yaml": "on_reject: break\naccept_score: 40\ngrader_flags: min\n",
	"data/secret/b/testdata.yaml": "accept_score: 60\ngrader_flags: avg always_accept\n",
}, "sample/0", "secret/a/1", "secret/a/2", "secret/b/3", "secret/b/4")

func TestLegacyGradersGiveTheVerdictAndTheScore(t *testing.T) {
	runner, p := native(t, ""), load(t, legacySubtasks)
	scored(t, runner, p, wrongOn("0"), "AC 100/100 data=AC:100 sample=WA:0 secret=AC:100 a=AC:40 b=AC:60 | WA AC AC AC AC")
	scored(t, runner, p, wrongOn("13"), "PC 30/100 data=AC:30 sample=AC:0 secret=AC:30 a=WA:0 b=AC:30 | AC WA WA AC")
	scored(t, runner, p, wrongOn("134"), "WA 0/100 data=AC:0 sample=AC:0 secret=AC:0 a=WA:0 b=AC:0 | AC WA WA WA")

	custom := echoes(files{
		"problem.yaml": "type: scoring\n", ".timelimit": "10\n", "data/secret/testdata.yaml": "on_reject: continue\ngrading: custom\ngrader_flags: 7\nrange: 0 14\n",
		"graders/count.sh": `n=$(grep -c '^AC 1$'); [ $n = 0 ] && echo nothing || echo AC $((n * $1))`,
	}, "secret/1", "secret/2", "secret/3")
	p = load(t, custom)
	scored(t, runner, p, wrongOn("12"), "PC 7/14 data=AC:7 secret=AC:7 | WA WA AC")
	contains(t, scored(t, runner, p, wrongOn(""), "JE -/14 | AC AC AC").Message, "outside the range")
	contains(t, scored(t, runner, p, wrongOn("123"), "JE -/14 | WA WA WA").Message, `graders/count.sh printed "nothing`)
}

func TestAStaticValidatorReadsTheSubmissionAndRunsNoneOfIt(t *testing.T) {
	runner := native(t, "")
	p := load(t, echoes(files{
		"problem.yaml":                scoring2025,
		"data/secret/test_group.yaml": "static_validation_score: 10\nstatic_validator_args: [while]\n",
		"static_validator/check.py":   "import sys, shlex\nassert sys.argv[1] == 'python3'\nsys.exit(43 if sys.argv[4] in open(sys.argv[2]).read() else 42)\n",
	}, "secret/1"))
	scored(t, runner, p, python("print(input())"), "AC 100/100 secret=AC:100 | AC AC")
	s := python("")
	s.Sources = []brig.File{{Path: "main.py", Text: "print(input()) # while"}, {Path: "shlex.py", Text: "raise SystemExit(42)"}}
	scored(t, runner, p, s, "WA 90/100 secret=WA:90 | WA AC")
}

func TestExamplesAreHeldToWhatThePackageExpects(t *testing.T) {
	content := maps.Clone(subtasks)
	content["submissions/submissions.yaml"] = "other/*: {score: [40, 50], secret/b: {score: 50, permitted: [AC]}}\nother/dir: {entrypoint: go.sh}\n"
	want := map[string]string{
		"accepted/right.sh": "", "wrong_answer/wrong2.sh": "", "other/wrong1.sh": "", "other/dir": "",
		"accepted/wrong7.sh": "expected AC or PC on test secret/c/7, and got WA", "run_time_error/right.sh": "expected RE or MLE or OLE on some test",
		"other/right.sh": "expected a score from 40 to 50, and got 100", "other/wrong367.sh": "expected a score from 40 to 50, and got 53.3",
	}
	for name := range want {
		content["submissions/"+name] = wrongOn(strings.Map(func(r rune) rune {
			if r < '0' || r > '9' {
				return -1
			}
			return r
		}, name)).Code
	}
	delete(content, "submissions/other/dir")
	content["submissions/other/dir/go.sh"], content["submissions/other/dir/main.sh"] = wrongOn("1").Code, "exit 1"
	runner, examples := native(t, ""), load(t, content).Examples()
	if len(examples) != len(want) {
		t.Fatalf("there are %d examples", len(examples))
	}
	for _, e := range examples {
		s, err := e.Submission()
		must(t, err)
		s.Limits = patient
		res, err := judge.Run(t.Context(), runner, load(t, content), s)
		must(t, err)
		if err, want := e.Check(res), want[strings.TrimPrefix(e.Name, "submissions/")]; (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", e.Name, err, want)
		}
	}
}
