package conformance

import (
	"time"

	"github.com/brig-sandbox/brig"
)

var refusalCases = []Case{
	{Name: "refuse/floor", Run: floor},
	{Name: "refuse/strict", Run: strict},
	{Name: "refuse/bad-input", Run: badInput},
}

// marked prints something, so that Refused would see it run.
func (t *T) marked() brig.Request { return t.Either(`print("ran")`, `console.log("ran")`) }

// floor has its control in run/hello, which asks for exactly the provider's tier.
func floor(t *T) {
	t.Equal("the tier in Info", t.Offered.Tier, t.Target.Tier)
	if len(t.Offered.Evidence) == 0 {
		t.Error("the tier rests on no evidence")
	}
	for above := t.Target.Tier + 1; above <= brig.TierVM; above++ {
		req := t.marked()
		req.MinimumIsolation = above
		t.Contains("the refusal", t.Refused(req, brig.ErrInsufficientIsolation), above.String())
	}
}

func strict(t *T) {
	exact := true
	for _, limit := range []brig.Limit{brig.LimitCPU, brig.LimitWall, brig.LimitMemory, brig.LimitProcesses, brig.LimitDisk, brig.LimitOutput} {
		switch means := t.Offered.Enforced[limit]; means {
		case brig.ByCgroup, brig.ByRlimit, brig.ByEngine:
		case brig.BySampling, brig.NotEnforced:
			exact = false
		default:
			t.Errorf("the %s limit is enforced by %q", limit, means)
		}
	}
	req := t.marked()
	req.Strict = true
	if exact {
		t.Prints(req, "ran\n")
	} else {
		t.Refused(req, brig.ErrUnsupported)
	}
}

func badInput(t *T) {
	for cause, spoil := range map[string]func(*brig.Request){
		"cobol-61":   func(r *brig.Request) { r.Language = "cobol-61" },
		"../escape":  func(r *brig.Request) { r.Files = []brig.File{{Path: "../escape"}} },
		"/etc/*":     func(r *brig.Request) { r.Collect = []string{"/etc/*"} },
		"argv":       func(r *brig.Request) { r.Argv = []string{"true"} },
		"negative":   func(r *brig.Request) { r.Limits.MemoryBytes = -1 },
		"ceiling is": func(r *brig.Request) { r.Limits.Wall = 1000 * time.Hour },
	} {
		req := t.marked()
		spoil(&req)
		t.Contains("the refusal", t.Refused(req, brig.ErrInvalidRequest), cause)
	}
}
