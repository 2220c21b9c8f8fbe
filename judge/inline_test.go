package judge_test

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/judge"
)

func inline(t *testing.T, in judge.Inline) *judge.Problem {
	t.Helper()
	p, err := judge.New(in)
	must(t, err)
	return p
}

var doubling = judge.Inline{Cases: []judge.Case{{Input: "2 \r\n", Answer: "4"}, {Input: "3", Answer: "6\n"}}}

func TestCasesAreTheFolderOfTheSameTests(t *testing.T) {
	p := inline(t, doubling)
	if folder := load(t, files{"1.in": "2\n", "1.ans": "4\n", "2.in": "3\n", "2.ans": "6\n"}); p.SHA256() != folder.SHA256() {
		t.Errorf("the cases have digest %s, and the folder %s", p.SHA256(), folder.SHA256())
	}
	judged(t, native(t, ""), p, python("print(int(input()) ** 2)"), "AC WA")
}

func TestBadInlineProblemsAreRefused(t *testing.T) {
	for want, in := range map[string]judge.Inline{
		"cases is empty":         {Cases: []judge.Case{}},
		"two cases have":         {Cases: []judge.Case{{Name: "2"}, {}}},
		"unknown way to compare": {Cases: doubling.Cases, Compare: "roughly"},
	} {
		_, err := judge.New(in)
		if !errors.Is(err, brig.ErrInvalidRequest) {
			t.Fatalf("%s: got %v", want, err)
		}
		contains(t, err.Error(), want)
	}
}

func TestInlineProblemsAreSentAndNotStored(t *testing.T) {
	dir := t.TempDir()
	remote := connect(t, daemon(t, native(t, ""), dir, ""))
	stored := func() int {
		found, err := filepath.Glob(filepath.Join(dir, "problems", "*", "*"))
		must(t, err)
		return len(found)
	}
	if judged(t, remote, inline(t, doubling), python("print(int(input()) * 2)"), "AC AC"); stored() != 0 {
		t.Error("the daemon stored cases that JSON can carry")
	}
	binary := judge.Inline{Cases: []judge.Case{{Input: "\xff\x00", Answer: "255 0"}}}
	if judged(t, remote, inline(t, binary), python("import sys; print(*sys.stdin.buffer.read())"), "AC"); stored() == 0 {
		t.Error("cases that are not UTF-8 were not uploaded")
	}
}
