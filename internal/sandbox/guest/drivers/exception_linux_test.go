package drivers_test

import (
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestAProgramsExceptionIsAsACells(t *testing.T) {
	javascript := map[string]string{
		`console.error("note: x"); throw new TypeError("a\nb")`:                "TypeError|a\nb",
		`class Mine extends Error {}; Promise.reject(new Mine("m"))`:           "Mine|m",
		`throw Object.assign(new Error("a", {cause: new Error("b")}), {n: 1})`: "Error|a",
		`throw "text"`: "Error|text",
		`let x = = 1`:  "SyntaxError|…",
		`console.error("Error: said"); process.exit(1)`: "",
		`console.error(new Error("handled"))`:           "",
	}
	for name, c := range map[string]struct {
		provider, language string
		programs           map[string]string
	}{
		"node": {"native", "js", javascript}, "built in": {"quickjs", "js", javascript},
		"python": {"native", "python", map[string]string{
			"import sys; sys.stderr.write('x' * 99999); raise ValueError('a: b\\nc')": "ValueError|a: b\nc",
			"try: 1 / 0\nexcept Exception: import json; json.loads('')":               "JSONDecodeError|Expecting value…",
			"assert False": "AssertionError|",
			"x = (":        "SyntaxError|'(' was never closed",
			"raise ExceptionGroup('g', [KeyError(1)])":           "ExceptionGroup|g (1 sub-exception)",
			"class A:\n def __del__(s): 1 / 0\na = A()\n{}['k']": "KeyError|'k'",
			"raise SystemExit('Error: said')":                    "",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runner := conformance.Local(t, "providers = ['"+c.provider+"']\n")
			defer runner.Close()
			for code, want := range c.programs {
				for _, cold := range []bool{false, true} {
					res, err := runner.Run(t.Context(), brig.Request{Language: c.language, Code: code, Cold: cold})
					testenv.Check(t, err)
					got := ""
					if e := res.Exception; e != nil {
						if got = e.Name + "|" + e.Message; !strings.Contains(res.Stderr, e.Traceback) || res.Status != brig.Failed {
							t.Errorf("%q: the traceback is %q, and the status %s", code, e.Traceback, res.Status)
						}
					}
					if prefix, loose := strings.CutSuffix(want, "…"); got != want && (!loose || !strings.HasPrefix(got, prefix)) {
						t.Errorf("%q: got %q, want %q, from %q", code, got, want, res.Stderr[max(0, len(res.Stderr)-600):])
					}
				}
			}
		})
	}
}
