package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/receipt"
)

// fixture has a lone result, and a session: its first call's result, and its four receipts.
type fixture struct {
	keys        *receipt.Keys
	plain, cell string
	links       []string
}

func load(t testing.TB) (f fixture) {
	var v struct {
		Key   string `json:"public_key"`
		Runs  map[string]struct{ Result json.RawMessage }
		Links []json.RawMessage
	}
	var compact bytes.Buffer
	data, err := os.ReadFile("../../../testdata/receipts/v1.json")
	if err := errors.Join(err, json.Compact(&compact, data), json.Unmarshal(compact.Bytes(), &v)); err != nil {
		t.Fatal(err)
	}
	f.keys, _ = receipt.ParseKeys([]byte(v.Key))
	f.plain, f.cell = string(v.Runs["plain"].Result), string(v.Runs["cell"].Result)
	for _, link := range v.Links[:4] {
		f.links = append(f.links, string(link))
	}
	return f
}

func TestFiles(t *testing.T) {
	f := load(t)
	lines := func(docs ...string) string { return strings.Join(docs, "\n") }
	listed := func(links ...string) string { return `{"receipts":[` + strings.Join(links, ",") + `]}` }
	edit := func(doc, from, to string) string { return strings.Replace(doc, from, to, 1) }
	write, lost, closing := `{"receipt":`+f.links[1]+`}`, f.links[2], `{"receipt":`+f.links[3]+`}`
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(f.plain)
	for _, c := range []struct {
		name, file, failure string
		Options
	}{
		{name: "a result", file: f.plain},
		{name: "UTF-16", file: wide},
		{name: "one call of a session", file: f.cell},
		{name: "a session", file: "\uFEFF" + strings.ReplaceAll(lines(f.cell, write, "", lost, closing), "\n", "\r\n")},
		{name: "results and the listed chain", file: lines(f.cell, listed(f.links...))},
		{name: "closed after the listing", file: lines(f.cell, listed(f.links[:3]...), closing)},
		{name: "a log", file: lines(f.links...)},
		{name: "a batch", file: lines(`{"id":1,"result":`+f.plain+`}`, `{"id":2,"error":{"code":"internal"}}`)},
		{name: "open", file: lines(f.cell, write), Options: Options{Open: true}},

		{name: "not closed", file: lines(f.cell, write, lost), failure: "closing receipt"},
		{name: "cut to one line", file: f.cell, Options: Options{Lines: true}, failure: "closing receipt"},
		{name: "only the closing", file: closing, failure: "missing"},
		{name: "last call dropped", file: lines(f.cell, write, closing), failure: "missing"},
		{name: "reordered", file: lines(write, f.cell, lost, closing), failure: "out of order"},
		{name: "reordered beside the listing", file: lines(write, f.cell, listed(f.links...)), failure: "out of order"},
		{name: "empty", file: "\n", failure: "no receipt"},
		{name: "no receipt", file: `{"status":"ok"}`, failure: "no receipt"},
		{name: "output", file: edit(f.plain, `"42\n"`, `"43\n"`), failure: "stdout"},
		{name: "tier's case", file: edit(f.plain, `"container"`, `"Container"`), failure: "spelled"},
		{name: "two members", file: edit(f.plain, `"stdout":`, `"stdout":"43","stdout":`), failure: "twice"},
		{name: "two spellings", file: edit(f.plain, `"stdout":`, `"stdout":"43","ſtdout":`), failure: "twice"},
		{name: "a result on another kind's receipt", file: edit(write, `{`, `{"stdout":"43","tier":"vm",`), failure: "not of a run"},
		{name: "a result inside an envelope", file: edit(lost, `{`, `{"stdout":"43",`), failure: "no receipt"},
		{name: "not JSON", file: f.plain + "\n{", failure: "entry 2"},
		{name: "an array", file: "[" + f.plain + "]", failure: "JSON Lines"},
	} {
		_, err := Verify(f.keys, []File{{Reader: strings.NewReader(c.file)}}, c.Options)
		if (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) {
			t.Errorf("%s: want %q, got %v", c.name, c.failure, err)
		}
	}
}

// The last character before "==" has four bits that a lenient decoder ignores.
func TestEveryCharacterOfTheSignatureCounts(t *testing.T) {
	f := load(t)
	start := strings.Index(f.plain, `"sig":"`) + len(`"sig":"`)
	for i := start; f.plain[i] != '"'; i++ {
		file := []byte(f.plain)
		file[i]++
		if _, err := Verify(f.keys, []File{{Reader: bytes.NewReader(file)}}, Options{}); err == nil {
			t.Errorf("character %d was changed unnoticed", i-start)
		}
	}
}

func FuzzVerify(f *testing.F) {
	fix := load(f)
	f.Add(fix.plain)
	f.Add(fix.cell + `{"receipts":[` + strings.Join(fix.links, ",") + `]}`)
	f.Fuzz(func(t *testing.T, file string) {
		if found, err := Verify(fix.keys, []File{{Reader: strings.NewReader(file)}}, Options{}); err == nil && len(found.Records) == 0 {
			t.Error("a file with no receipt passed")
		}
	})
}

func TestAParentOrAPauseThatDoesNotMatchFails(t *testing.T) {
	signed := &brig.Receipt{Payload: []byte("made")}
	made := receipt.SnapshotRef{ID: "s", SHA256: "content", Parent: receipt.Digest(signed)}
	for from, matches := range map[receipt.SnapshotRef]bool{
		made: true, {ID: "s", SHA256: "other", Parent: made.Parent}: false, {ID: "s", SHA256: "content", Parent: "other"}: false,
	} {
		a := &audit{made: map[string][]link{}}
		a.note(link{Record: &receipt.Record{Kind: receipt.Run, Sandbox: &receipt.Sandbox{Snapshot: &from}}})
		a.note(link{signed: signed, Record: &receipt.Record{Kind: receipt.Snapshot, Snapshot: &made}})
		if err := a.follow(false); (err == nil) != matches {
			t.Errorf("a fork of %v: %v", from, err)
		}
		err := a.checkResumes([]*receipt.Record{{Kind: receipt.Pause, Snapshot: &made}, {Kind: receipt.Resume, Snapshot: &from}})
		if (err == nil) != (from.SHA256 == made.SHA256) {
			t.Errorf("a resume from %v: %v", from, err)
		}
	}
}
