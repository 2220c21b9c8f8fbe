package problem

import (
	"bytes"
	"maps"
	"strings"
	"testing"
)

func withTests(content files, names ...string) files {
	for _, name := range names {
		content["data/"+name+".in"], content["data/"+name+".ans"] = "1\n", "2\n"
	}
	return content
}

var scoredPackage = withTests(files{
	"problem.yaml":                  "problem_format_version: 2025-09\ntype: scoring\nlimits:\n  time_limit: 2\n",
	"data/secret/a/test_group.yaml": "max_score: 30\nstatic_validation_score: pass-fail\n",
	"data/secret/b/test_group.yaml": "max_score: 70\nscore_aggregation: sum\nrequire_pass: secret/a\n",
	"static_validator/check.py":     "exit(42)\n",
	"include/python3/__main__.py":   "import solution\n",
	"submissions/submissions.yaml":  "accepted:\n  score: 100\n  secret/*:\n    score: [30, 70]\n",
	"submissions/accepted/ok.py":    "print(2)\n",
}, "sample/1", "secret/a/1", "secret/b/1", "secret/b/2")

var gradedPackage = withTests(files{
	"problem.yaml":                "type: scoring\ngrading:\n  objective: min\n",
	"data/testdata.yaml":          "on_reject: continue\ngrader_flags: ignore_sample max\n",
	"data/secret/a/testdata.yaml": "grading: custom\ngrader_flags: x\nrange: -inf 9\naccept_score: 3\nreject_score: -1\n",
	"graders/g.py":                "print('AC 1')\n",
}, "sample/1", "secret/a/1", "secret/b")

func TestGroupsOfTheCurrentFormat(t *testing.T) {
	p := openAsSaved(t, scoredPackage)
	equal(t, testNames(p), []string{"sample/1", "secret/a/(static validation)", "secret/a/1", "secret/b/1", "secret/b/2"})
	equal(t, p.Scoring.Root.Groups[1].Groups, []Group{
		{Name: "secret/a", Tests: []int{1, 2}, Aggregate: PassFail, Points: 30},
		{Name: "secret/b", Tests: []int{3, 4}, Aggregate: Total, Most: new(70.0), Requires: []string{"secret/a"}},
	})
	equal(t, []any{p.Version, p.Tests[3].Worth, p.Scoring.Root.Max(p.Tests)}, []any{2, Worth{Points: 35}, 100.0})
	var scores []string
	for _, e := range p.Solutions[0].Expect {
		if e.Score != nil {
			scores = append(scores, e.Group)
		}
	}
	equal(t, scores, []string{"", "secret/a", "secret/b"})
}

func TestAGroupMayHoldOnlyStaticValidation(t *testing.T) {
	content := maps.Clone(scoredPackage)
	delete(content, "data/secret/a/1.in")
	delete(content, "data/secret/a/1.ans")
	equal(t, open(t, write(t, content), Settings{}).Scoring.Root.Groups[1].Groups[0], Group{Name: "secret/a", Tests: []int{1}, Aggregate: PassFail, Points: 30})
}

func TestGroupsOfTheLegacyFormatInheritTheirSettings(t *testing.T) {
	p := openAsSaved(t, gradedPackage)
	equal(t, p.Scoring.Root.Groups[1], Group{Name: "secret", Tests: []int{2}, Aggregate: DefaultGrader, Flags: []string{"max"}, Groups: []Group{
		{Name: "secret/a", Tests: []int{1}, Aggregate: CustomGrader, Flags: []string{"x"}, Most: new(9.0)},
	}})
	equal(t, []any{p.Scoring.Minimise, p.Scoring.Grader.Name, p.Tests[1].Worth}, []any{true, "graders/g.py", Worth{Points: 3, Rejected: -1}})
}

func TestAFaultInAGroupNamesItsFileAndLine(t *testing.T) {
	const a, b, old = "data/secret/a/test_group.yaml", "data/secret/b/test_group.yaml", "data/secret/a/testdata.yaml"
	for _, c := range []struct {
		base             files
		file, text, want string
	}{
		{scoredPackage, a, "\nmax_score: many", a + ":2: max_score should be"},
		{scoredPackage, a, "max_score: -1", a + ":1: max_score should be"},
		{scoredPackage, a, "full_feedback: true", a + " needs a max_score"},
		{scoredPackage, b, "score_aggregation: sum\nmax_score: unbounded", b + ":2: max_score can be unbounded only"},
		{scoredPackage, b, "max_score: 1\nscore_aggregation: avg", b + ":2: score_aggregation is"},
		{scoredPackage, a, "max_score: 1\nrequire_pass: secret/b", a + `:2: require_pass names "secret/b"`},
		{scoredPackage, a, "max_score: 1\nstatic_validation_score: 1", a + ":2: static_validation_score is"},
		{scoredPackage, a, "max_score: 1\nrange: 0 1", a + ":1: max_score is of the 2025-09 format, and range"},
		{scoredPackage, "data/sample/test_group.yaml", "max_score: 1", "data/sample/test_group.yaml:1: max_score has no place"},
		{scoredPackage, "data/secret/test_group.yaml", "score_aggregation: pass-fail", b + ":2: score_aggregation must be pass-fail"},
		{withTests(maps.Clone(scoredPackage), "secret/c/1"), a, "max_score: 1", "data/secret/c needs a test_group.yaml"},
		{withTests(maps.Clone(scoredPackage), "secret/c"), a, "max_score: 1", "data/secret/c.in is in none"},
		{gradedPackage, old, "on_reject: stop", old + ":1: on_reject is"},
		{gradedPackage, old, "\ngrader_flags: mim", old + `:2: grader_flags has "mim"`},
		{gradedPackage, old, "range: 5 1", old + ":1: range should be"},
		{gradedPackage, old, "accept_score: .nan", old + ":1: accept_score is"},
		{gradedPackage, "graders/second.py", "", old + ":1: grading is custom, which needs one program"},
	} {
		content := maps.Clone(c.base)
		content[c.file] = c.text
		refused(t, write(t, content), Settings{}, c.want)
	}
}

func TestAFaultInAnExampleStopsOnlyThatExample(t *testing.T) {
	content := maps.Clone(scoredPackage)
	content["submissions/submissions.yaml"] = "accepted:\n  score: high\n"
	if _, err := open(t, write(t, content), Settings{}).Solutions[0].Files(); err == nil || !strings.Contains(err.Error(), "submissions.yaml:2: score should be") {
		t.Errorf("got %v", err)
	}
}

// testdata/v2.zip is scoredPackage as the first release with scores stored it. Every later release must read it.
func TestStoredScoring(t *testing.T) {
	fresh := open(t, write(t, scoredPackage), Settings{})
	p := open(t, "testdata/v2.zip", Settings{})
	equal(t, []any{p.Digest, p.Scoring, p.Task}, []any{fresh.Digest, fresh.Scoring, fresh.Task})
	equal(t, text(t, p, p.Task.StaticValidator.Files[0].Content), "exit(42)\n")

	graded := open(t, write(t, gradedPackage), Settings{})
	var again bytes.Buffer
	must(t, graded.WriteArchive(&again))
	p = open(t, saved(t, again.Bytes()), Settings{})
	equal(t, text(t, p, p.Scoring.Grader.Files[0].Content), "print('AC 1')\n")
}

func FuzzCurrentGroups(f *testing.F) {
	fuzzFile(f, scoredPackage, "data/secret/a/test_group.yaml", "data/secret/b/test_group.yaml", "submissions/submissions.yaml")
}

func FuzzLegacyGroups(f *testing.F) {
	fuzzFile(f, gradedPackage, "problem.yaml", "data/testdata.yaml", "data/secret/a/testdata.yaml")
}
