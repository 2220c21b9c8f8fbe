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
	"github.com/brig-sandbox/brig/internal/fault"
)

//go:embed page
var page embed.FS

// A Replay is one run on a page.
type Replay struct {
	// Title is such as the controller's file name.
	Title  string
	Result *Result
}

// WriteHTML writes a page that replays one run, or two runs of one exam side by side. The page loads
// nothing. It holds the trajectories, hidden values included, and neither the seeds nor the logs.
func WriteHTML(w io.Writer, replays ...Replay) error {
	if len(replays) < 1 || len(replays) > 2 {
		return fault.New(brig.ErrInvalidRequest, "a page replays one run or two, not %d", len(replays))
	}
	type run struct {
		Title string `json:"title"`
		Result
	}
	var runs []run
	for _, r := range replays {
		res, first := r.Result, replays[0].Result
		switch {
		case res == nil || len(res.Layout.Actions) == 0 || res.Ticks < 0 || res.Ticks > len(res.Trajectory) || len(res.Trajectory) != res.Ticks*res.Layout.rowBytes():
			return fault.New(brig.ErrInvalidRequest, "%s is not an exam's result with its whole trajectory", r.Title)
		case res.Exam != first.Exam || !reflect.DeepEqual(res.Layout, first.Layout):
			return fault.New(brig.ErrInvalidRequest, "%s is a run of %.80q, which cannot be shown beside one of %.80q", r.Title, res.Exam, first.Exam)
		}
		shown := run{r.Title, *res}
		shown.Scenario, shown.Stderr = "", ""
		runs = append(runs, shown)
	}
	data, err := json.Marshal(runs) // it escapes <, so no text can end the script element
	if err != nil {
		return err
	}
	script, style := asset("scenes.js")+asset("charts.js")+asset("replay.js")+asset("page.js"), asset("theme.css")+asset("replay.css")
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
