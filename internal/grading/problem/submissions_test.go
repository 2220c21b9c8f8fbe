package problem

import (
	"fmt"
	"testing"
)

func withSubmissions(yaml string) files {
	content := plus(files{"problem.yaml": "problem_format_version: 2025-09", "submissions/submissions.yaml": yaml},
		"submissions/accepted/a.py", "submissions/accepted/other.kt", "submissions/wrong_answer/w.py", "submissions/run_time_error/r.py",
		"submissions/time_limit_exceeded/t.py", "submissions/brute_force/b.py", "submissions/accepted/a copy.py")
	for _, test := range []string{"sample/1", "secret/1-easy", "secret/2-hard"} {
		content = plus(content, "data/"+test+".in", "data/"+test+".ans")
	}
	return content
}

func TestWhichSubmissionsBoundTheTimeLimit(t *testing.T) {
	const a, r, tle, w = "a.py[0 1 2][] ", "r.py[0 1 2][] ", "t.py[][[0 1 2]] ", "w.py[0 1 2][] "
	for yaml, want := range map[string]string{
		"": a + r + tle + w,
		"wrong_answer: {use_for_time_limit: false}\nrun_time_error: {permitted: [AC, RTE, TLE]}": a + tle,
		"time_limit_exceeded: {required: [TLE, RTE]}":                                            a + r + w,
		// The folder's own rule still holds for this one.
		"wrong_answer/*: {use_for_time_limit: false, authors: someone}":                         a + r + tle + w,
		"'*/{b,x}.py': {use_for_time_limit: lower}":                                             a + "b.py[0 1 2][] " + r + tle + w,
		"brute_force:\n  sample: {permitted: [AC]}\n  secret/*-hard: {required: [TLE]}":         a + "b.py[0][[2]] " + r + tle + w,
		"accepted/other.kt: {language: python3}\nwrong_answer/w.py: {language: python2}\nb: {}": a + "other.kt[0 1 2][] " + r + tle,
	} {
		got := ""
		for _, e := range open(t, write(t, withSubmissions(yaml)), Settings{}).Timing.Examples {
			got += fmt.Sprintf("%s%v%v ", e.Sources[0], e.Lower, e.Upper)
		}
		if got != want {
			t.Errorf("%s\n got %s\nwant %s", yaml, got, want)
		}
	}
	for want, yaml := range map[string]string{
		`unknown key "use_for_timelimit"`: "accepted: {use_for_timelimit: false}", `unknown key "permited"`: "accepted: {secret: {permited: [AC]}}",
		`unknown verdict "TL"`: "accepted: {permitted: [TL]}", "is not a pattern": "'accepted/{a': {}", "lower or upper": "accepted: {use_for_time_limit: never}",
	} {
		refused(t, write(t, withSubmissions(yaml)), Settings{}, want)
	}
}

func TestAPackagesTestsAreThoseOfItsFormatInItsOrder(t *testing.T) {
	content := files{"problem.yaml": "problem_format_version: 2025-09\nlimits: {time_limit: 1}", "data/secret/-lone.in": ""}
	want := []string{"secret/1", "secret/10", "secret/2", "secret/B", "secret/a", "secret/g/1", "secret/g-2/1"}
	for _, name := range append([]string{"secret/-old", "secret/1 copy", "secret/old tests/1"}, want...) {
		content = plus(content, "data/"+name+".in", "data/"+name+".ans")
	}
	p := open(t, write(t, content), Settings{})
	equal(t, testNames(p), want)
	equal(t, len(p.Notes), 1)
}

func FuzzSubmissions(f *testing.F) {
	f.Add("'{a,b}*':\n  secret/*: {required: [TLE]}\n  language: c\n  entrypoint: a.py", "timelimit=0", "data/secret/x.in")
	f.Fuzz(func(t *testing.T, yaml, ini, extra string) {
		content, tr := plus(withSubmissions(yaml), extra), tree{}
		content[domjudgeFile] = ini
		for name, text := range content {
			tr[name] = literal(name, []byte(text))
		}
		if p, err := load(tr, Settings{}); err == nil {
			must(t, p.validate())
		}
	})
}
