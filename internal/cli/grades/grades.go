// Package grades lays out the judgements of many submissions, as CSV and as a web page. Names and output are
// strangers' text, and stay text in both.
package grades

import (
	"math"
	"slices"
	"strconv"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/judge"
)

// A Book is the judgements of one problem's submissions.
type Book struct {
	ProblemSHA256 string `json:"problem_sha256"`
	// Tests are the names that are known beforehand. Unit tests are found as they run.
	Tests []string `json:"-"`
	Rows  []Row    `json:"submissions"`
}

// A Row has a Result, or else an Error that says why the submission was not judged.
type Row struct {
	Name   string        `json:"name"`
	Error  string        `json:"error,omitempty"`
	Result *judge.Result `json:"result,omitempty"`
}

// columns returns the names of the groups and of the tests.
func (b Book) columns() (groups, tests []string) {
	tests = slices.Clone(b.Tests)
	seenGroups, seenTests := map[string]bool{}, map[string]bool{}
	for _, name := range tests {
		seenTests[name] = true
	}
	for _, row := range b.Rows {
		if row.Result == nil {
			continue
		}
		for _, g := range row.Result.Groups {
			if !seenGroups[g.Name] {
				groups, seenGroups[g.Name] = append(groups, g.Name), true
			}
		}
		for _, t := range row.Result.Tests {
			if !seenTests[t.Name] {
				tests, seenTests[t.Name] = append(tests, t.Name), true
			}
		}
	}
	return groups, tests
}

// cells returns a result's score in each of the groups, and its verdict on each of the tests.
func cells(res *judge.Result, groups, tests []string) (scores, verdicts []string) {
	scoreOf, verdictOf := map[string]string{}, map[string]string{}
	for _, g := range res.Groups {
		scoreOf[g.Name] = Points(&g.Score)
	}
	for _, t := range res.Tests {
		verdictOf[t.Name] = string(t.Verdict)
	}
	for _, name := range groups {
		scores = append(scores, scoreOf[name])
	}
	for _, name := range tests {
		verdicts = append(verdicts, verdictOf[name])
	}
	return scores, verdicts
}

// Tally counts the tests that were passed, and finds the most CPU time and memory that any test took.
func Tally(res *judge.Result) (passed int, worst brig.Usage) {
	for _, t := range res.Tests {
		if t.Verdict == judge.Accepted {
			passed++
		}
		worst.CPU, worst.MemoryBytes = max(worst.CPU, t.Usage.CPU), max(worst.MemoryBytes, t.Usage.MemoryBytes)
	}
	return passed, worst
}

// Points writes a score to at most six decimals, or nothing for none.
func Points(score *float64) string {
	if score == nil {
		return ""
	}
	n := *score
	if math.Abs(n) < 1e9 {
		n = math.Round(n*1e6) / 1e6
	}
	return strconv.FormatFloat(n, 'f', -1, 64)
}
