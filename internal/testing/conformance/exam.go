package conformance

import (
	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/exam"
)

var examCases = []Case{{Name: "exam/dialogue", Run: examDialogue}}

// examDialogue leaves early, to spare slow providers the whole episode.
func examDialogue(t *T) {
	req := t.Either(`for _ in range(20): print(40 * float(input().split()[2]), flush=True)
input(); print("nan", flush=True); __import__("time").sleep(999)`, `let tick = 0;
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  console.log(tick++ < 20 ? 40 * line.split(" ")[2] : NaN);
  setTimeout(() => {}, 999000);
});`)
	req.Limits = brig.Limits{CPU: patience, Wall: 3 * patience}
	res, err := exam.Run(t.Ctx(), t.Runner, exam.Named("cartpole"), exam.Submission{Request: req})
	t.Check(err)
	t.Equal("the end: "+res.Message+res.Stderr, []any{res.Ticks, res.Cause}, []any{20, exam.BadAnswer})
	t.Equal("the fingerprint", res.Fingerprint, "b20565859c71ac6cc3dc2e6e0499ff1981ad6af0eac675ec33f4b5c855356262")
	t.Equal("the wall", []any{res.Tier, res.Provider}, []any{t.Target.Tier, t.Target.Provider})
}
