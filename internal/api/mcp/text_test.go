package mcp

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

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
			Floor            brig.Tier `json:"min_tier"`
			Grants, Networks []string
			Image            string
			Kept             bool
			Text             string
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
		if got, err := describe(&vectors.Info, Options{Floor: v.Floor, Grants: v.Grants, Networks: v.Networks, Image: v.Image}, map[bool]string{false: freshState, true: keptState}[v.Kept]); got != v.Text {
			t.Errorf("got %q, %v, want %q", got, err, v.Text)
		}
	}
}

func TestAModelIsToldWhatItHasAndMayInstall(t *testing.T) {
	info := &brig.Info{
		Providers: []brig.ProviderInfo{{Tier: brig.TierContainer}}, Packages: map[string][]string{"python": {"numpy"}},
		Images:   []brig.ImageInfo{{Name: "data", Packages: map[string][]string{"python": {"pandas", "scipy"}}}},
		Networks: []brig.NetworkInfo{{Name: "packages", Description: "pip works."}},
	}
	for want, o := range map[string]Options{
		"state\nInstalled for python: numpy.\nIt cannot install packages.":                  {},
		"state\nInstalled for python: pandas, scipy.\npip works.\nIt reaches nothing else.": {Image: "data", Networks: []string{"packages"}},
		"state": {Snapshot: "of-another-root"},
	} {
		if got, err := describe(info, o, "state"); !strings.HasSuffix(got, want) {
			t.Errorf("got %q, %v, want %q at the end", got, err, want)
		}
	}
	res := &brig.Result{Packages: []brig.Package{{Name: "six", Version: "1.0"}, {Name: "six", Version: "1.0"}, {Name: "no", Refused: "package"}}}
	if got := render(res, 100); !strings.HasSuffix(got, "\npackages: six 1.0") {
		t.Errorf("got %q", got)
	}
}

func TestRoomToInstallYieldsToTheOperator(t *testing.T) {
	ceilings := brig.Limits{CPU: time.Hour, Wall: time.Minute, MemoryBytes: 1 << 30, DiskBytes: 8 << 30}
	want := brig.Limits{CPU: time.Second, Wall: time.Minute, MemoryBytes: 1 << 30, DiskBytes: 1 << 30}
	if got := roomToInstall(Options{Limits: brig.Limits{CPU: time.Second}}, ceilings); got != want {
		t.Errorf("got %+v", got)
	}
}
