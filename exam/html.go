package exam

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"html"
	"io"
	"reflect"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

//go:embed page
var page embed.FS

// A Replay is one run on a page.
type Replay struct {
	// Title is such as the controller's file name.
	Title  string
	Result *Result
	// Unverified marks the outcome as a mere claim. Set it for a saved result whose signature you have not checked.
	Unverified bool
}

// WriteHTML writes a page that replays one run, or two runs of one exam side by side. The page loads
// nothing. It holds the trajectories, hidden values included, and neither the seeds nor the logs.
// A result that differs from its own receipt is refused, and runs of different seeds or simulators are flagged.
func WriteHTML(w io.Writer, replays ...Replay) error {
	if len(replays) < 1 || len(replays) > 2 {
		return fault.New(brig.ErrInvalidRequest, "a page replays one run or two, not %d", len(replays))
	}
	type run struct {
		Title      string `json:"title"`
		Unverified bool   `json:"unverified"`
		OtherSeed  bool   `json:"other_seed"`
		Result
	}
	var runs []run
	for i, r := range replays {
		res, first := r.Result, replays[0].Result
		switch {
		case res == nil || len(res.Layout.Actions) == 0 || res.Ticks < 0 || res.Ticks > len(res.Trajectory) || len(res.Trajectory) != res.Ticks*res.Layout.rowBytes():
			return fault.New(brig.ErrInvalidRequest, "%s is not an exam's result with its whole trajectory", r.Title)
		case res.Exam != first.Exam || !reflect.DeepEqual(res.Layout, first.Layout):
			return fault.New(brig.ErrInvalidRequest, "%s is a run of %.80q, which cannot be shown beside one of %.80q", r.Title, res.Exam, first.Exam)
		}
		if member := res.edited(); member != "" {
			return fault.New(brig.ErrInvalidRequest, "%s was edited: its member %q does not agree with the rest of it and its receipt", r.Title, member)
		}
		shown := run{r.Title, r.Unverified, i > 0 && (res.Seed() != first.Seed() || res.Seed() == "" && res.ScenarioSHA256 != first.ScenarioSHA256), *res}
		if len(replays) == 2 && replays[0].Title == replays[1].Title {
			shown.Title += []string{" (first)", " (second)"}[i]
		}
		shown.Scenario, shown.Stderr = "", ""
		runs = append(runs, shown)
	}
	data, err := json.Marshal(runs) // it escapes <, so no text can end the script element
	if err != nil {
		return err
	}
	script, style := asset("numbers.js")+asset("scenes.js")+asset("charts.js")+asset("runs.js")+asset("replay.js")+asset("page.js"), asset("theme.css")+asset("replay.css")
	digest := sha256.Sum256([]byte(script))
	_, err = strings.NewReplacer(
		"{{exam}}", html.EscapeString(runs[0].Exam), "{{runs}}", string(data), "{{style}}", style,
		"{{script}}", script, "{{script-sha256}}", base64.StdEncoding.EncodeToString(digest[:]),
	).WriteString(w, asset("page.html"))
	return err
}

// asset drops the carriage returns of a checkout on Windows, as a browser does before it hashes a script.
func asset(name string) string {
	data, _ := page.ReadFile("page/" + name)
	return strings.ReplaceAll(string(data), "\r", "")
}
