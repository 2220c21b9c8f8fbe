package brig_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
)

func TestValidateNamesTheCause(t *testing.T) {
	const argv = `"argv": ["a"], `
	for members, cause := range map[string]string{
		`"language": "python"`: "",
		argv + `"files": [{"path": "./a..b/c"}, {"path": "a"}], "collect": ["**/*.{png,svg}"], "env": {"A": "b=c"}`: "",

		`"code": "1"`:            "nothing to run",
		`"argv": [""]`:           "argv[0]",
		`"argv": ["a\u0000"]`:    "NUL",
		argv + `"language": "c"`: "cannot be combined",
		argv + `"stdin": "a", "stdin_base64": "AA=="`:                    "stdin is given twice",
		argv + `"env": {"A=B": ""}`:                                      `"A=B"`,
		argv + `"limits": {"cpu": 1}`:                                    `unknown field "cpu"`,
		argv + `"limits": {"wall_ms": -1e300}`:                           "negative",
		argv + `"files": [{"path": "a/../b"}]`:                           "leaves /box",
		argv + `"files": [{"path": "/etc/passwd"}]`:                      "leaves /box",
		argv + `"files": [{"path": "/box/../a"}]`:                        "leaves /box",
		argv + `"files": [{"path": "/boxes/a"}]`:                         "leaves /box",
		argv + `"files": [{"path": "/box"}]`:                             "does not name a file",
		argv + `"files": [{"path": "a"}, {"path": "/box/a"}]`:            "twice",
		argv + `"limits": {"cpu_ms": 1, "cpu_ms": 2}`:                    "twice",
		argv + `"files": [{"path": "a/"}]`:                               "does not name a file",
		argv + `"files": [{"path": ""}]`:                                 "does not name a file",
		argv + `"files": [{"path": "a"}, {"path": "./a"}]`:               "twice",
		argv + `"files": [{"path": "a/b"}, {"path": "a"}]`:               "both a file and the directory",
		argv + `"files": [{"path": "a", "text": "a", "base64": "AA=="}]`: "both text and base64",
		argv + `"files": [{"path": "` + strings.Repeat("a", 256) + `"}]`: "too long",
		argv + `"collect": ["[a"]`:                                       "not a glob",
		argv + `"nonce": "` + strings.Repeat("n", 1025) + `"`:            "at most 1024",
	} {
		err := decode[brig.Request](t, "{"+members+"}").Validate()
		if cause == "" && err == nil {
			continue
		}
		if cause == "" || !errors.Is(err, brig.ErrInvalidRequest) || !brig.NothingRan(err) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.100s: got %v, want %q", members, err, cause)
		}
	}
}

func TestValidateBoundsARequest(t *testing.T) {
	req := brig.Request{Argv: []string{"a"}}
	for i := range 10_000 {
		req.Files = append(req.Files, brig.File{Path: fmt.Sprint(i)})
	}
	if err := req.Validate(); err != nil {
		t.Error(err)
	}
	req.Files = append(req.Files, brig.File{Path: "one more"})
	for _, req := range []brig.Request{req, {Argv: []string{strings.Repeat("a", 100<<10)}}} {
		if err := req.Validate(); !errors.Is(err, brig.ErrTooLarge) {
			t.Errorf("got %v, want too_large", err)
		}
	}
}

// FuzzRequest holds that whatever Validate accepts stays in the box, and means the same after a trip
// through JSON.
func FuzzRequest(f *testing.F) {
	f.Add(fixture(f, "request.json"))
	f.Add(`{"argv": ["a"], "files": [{"path": "./a//b", "text": "x"}], "limits": {"cpu_ms": 1.5}, "min_tier": "vm"}`)
	f.Fuzz(func(t *testing.T, text string) {
		var req brig.Request
		if json.Unmarshal([]byte(text), &req) != nil {
			return
		}
		if err := req.Validate(); err != nil {
			if !brig.NothingRan(err) {
				t.Errorf("the refusal %v does not say that nothing ran", err)
			}
			return
		}
		for _, file := range req.Files {
			if !strings.HasPrefix(path.Join("/box", file.Path), "/box/") {
				t.Errorf("%q was accepted", file.Path)
			}
		}
		sent, err := json.Marshal(req)
		if err != nil {
			t.Fatal(err)
		}
		again := decode[brig.Request](t, string(sent))
		if err := again.Validate(); err != nil || again.MinimumIsolation != req.MinimumIsolation || again.Limits.MemoryBytes != req.Limits.MemoryBytes {
			t.Errorf("%s became %+v: %v", text, again, err)
		}
	})
}
