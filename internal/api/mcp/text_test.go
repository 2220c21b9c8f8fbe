package mcp

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/brig-sandbox/brig"
)

func TestVectors(t *testing.T) {
	var vectors struct {
		Results []struct {
			Name, Text string
			MaxChars   int `json:"max_chars"`
			Result     brig.Result
		}
		Errors []struct {
			Problem brig.Error
			Text    string
		}
		Info         brig.Info
		Descriptions []struct {
			Floor  brig.Tier `json:"min_tier"`
			Grants []string
			Kept   bool
			Text   string
		}
	}
	data, err := os.ReadFile("../../../testdata/tools/v1.json")
	if err == nil {
		err = json.Unmarshal(data, &vectors)
	}
	if err != nil || len(vectors.Results) == 0 {
		t.Fatal("no vectors:", err)
	}
	for _, v := range vectors.Results {
		if got := render(&v.Result, v.MaxChars); got != v.Text {
			t.Errorf("%s:\n got %q\nwant %q", v.Name, got, v.Text)
		}
	}
	for _, v := range vectors.Errors {
		if got := renderError(&v.Problem); got != v.Text {
			t.Errorf("got %q, want %q", got, v.Text)
		}
	}
	for _, v := range vectors.Descriptions {
		if got, err := describe(&vectors.Info, v.Floor, v.Grants, map[bool]string{false: freshState, true: keptState}[v.Kept]); got != v.Text {
			t.Errorf("got %q, %v, want %q", got, err, v.Text)
		}
	}
}
