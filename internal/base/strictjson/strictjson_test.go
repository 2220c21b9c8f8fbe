package strictjson_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
)

type line struct {
	ID   json.RawMessage `json:"id"`
	Also []*brig.Request `json:"also"`
	brig.Request
}

// documents gives what Unmarshal says of each, and whether UnmarshalOpen takes it.
var documents = []struct {
	text, complaint string
	open            bool
}{
	{` {"min_tier": "vm", "env": {"a": "1", "A": "\\"}, "limits": {"cpu_ms": 1.5e1 }, "id": {"x": [[], {}]}} `, "", true},
	{`{"code": "\"code\": 1, \\\"", "files": [{"path": "a"}, {"path": "b"}], "args": null}`, "", true},
	{`{"min_tier": "vm", "min_tier": "process"}`, `"min_tier" appears twice`, false},
	{`{"min_tier": "vm", "min_\u0074ier": "process"}`, `"min_tier" appears twice`, false},
	{`{"min_tier": "vm", "MIN_TIER": "process"}`, `write it "min_tier"`, false},
	{`{"ſtrict": false}`, `write it "strict"`, false},
	{`{"limits": {"cpu_ms": 1, "cpu_ms": 2}}`, `"cpu_ms" appears twice`, false},
	{`{"also": [{}, {"limits": {"Cpu_ms": 1}}]}`, `write it "cpu_ms"`, false},
	{`{"files": [{"path": "a", "Path": "b"}]}`, `write it "path"`, false},
	{`{"env": {"A": "1", "A": "2"}}`, `"A" appears twice`, false},
	{`{"id": [{"a": 1, "a": 2}]}`, `"a" appears twice`, false},
	{`{"later": {"a": 1}}`, `unknown field "later"`, true},
	{`{"Live": {}}`, `unknown field "Live"`, true},
	{`{"limits": {"gpu_ms": 1}}`, `use cpu_ms, disk_bytes`, true},
	{`{"limits": {"processes": "1"}}`, `"limits.processes" cannot be the JSON string`, false},
	{`{"code": "` + "\xe9" + `"}`, "not UTF-8", false},
	{`{"code": "a"} {}`, "goes on after", false},
	{`{"code": "a`, "ends too soon", false},
	{`{code}`, "not JSON", false},
	{`[]`, "must be an object", false},
}

func TestADocumentHasOneMeaningOrIsRefused(t *testing.T) {
	for _, d := range documents {
		err := strictjson.Unmarshal([]byte(d.text), new(line))
		if (err == nil) != (d.complaint == "") || err != nil && !strings.Contains(err.Error(), d.complaint) {
			t.Errorf("%s: got %v, want %q", d.text, err, d.complaint)
		}
		if err := strictjson.UnmarshalOpen([]byte(d.text), new(line)); (err == nil) != d.open {
			t.Errorf("%s: UnmarshalOpen says %v", d.text, err)
		}
	}
}

// repeats finds a repeated name with encoding/json's own tokens.
func repeats(in *json.Decoder) (found bool) {
	open, _ := in.Token()
	if open != json.Delim('{') && open != json.Delim('[') {
		return false
	}
	for seen := map[any]bool{}; in.More(); found = repeats(in) || found {
		if open == json.Delim('{') {
			name, _ := in.Token()
			found, seen[name] = found || seen[name], true
		}
	}
	_, _ = in.Token()
	return found
}

func FuzzUnmarshal(f *testing.F) {
	for _, d := range documents {
		f.Add([]byte(d.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		in := json.NewDecoder(bytes.NewReader(data))
		in.UseNumber()
		sound := utf8.Valid(data) && json.Valid(data) && !repeats(in)
		if err := strictjson.Unmarshal(data, new(json.RawMessage)); (err == nil) != sound {
			t.Fatalf("%q: got %v", data, err)
		}
		in = json.NewDecoder(bytes.NewReader(data))
		in.DisallowUnknownFields()
		if strictjson.Unmarshal(data, new(line)) == nil && (!sound || in.Decode(new(line)) != nil) {
			t.Fatalf("%q was taken", data)
		}
	})
}
