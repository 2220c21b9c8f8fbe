package spooljson

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(t *testing.T) *spool.Spool {
	s := spool.NewStore(spool.Config{Memory: 256 << 20, Most: 256 << 20}).Open(t.Context(), "a")
	t.Cleanup(s.Close)
	return s
}

func buffer(s *spool.Spool, text string) *spool.Buffer {
	b := s.NewBuffer()
	must(b.Write([]byte(text)))
	return b
}

func encoded(t *testing.T, s *spool.Spool, v any) []byte {
	t.Helper()
	var out bytes.Buffer
	d := must(Encode(s, v))
	if err := d.Send(&out); err != nil || d.Size() != -1 && d.Size() != int64(out.Len()) || bytes.IndexByte(out.Bytes(), '\n') != out.Len()-1 {
		t.Fatalf("promised one line of %d bytes, and sent %d: %v", d.Size(), out.Len(), err)
	}
	return out.Bytes()
}

// plain puts all content in the fields for bytes.
func plain(req brig.Request) brig.Request {
	req.Stdin, req.StdinBytes = "", brig.File{Text: req.Stdin, Bytes: req.StdinBytes}.Content()
	for i, f := range req.Files {
		req.Files[i].Text, req.Files[i].Bytes = "", f.Content()
	}
	return req
}

// FuzzReadRequest moves a request along, so that each of its bytes comes to lie at the end of a read.
func FuzzReadRequest(f *testing.F) {
	for i, members := range []string{
		`"stdin":"a long line of text \ud83d\ude00\ud800\ud83d\ude00门\\\"\n\u0000 and more of it 门门门门门门门门门"`,
		`"files":[{"path":"a","text":"1"},{"base64":"YWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4\neXo=","path":"b"},{"path":"c","text":""}]`,
		`"env":{"stdin":"a","files":"b"},"std\u0069n":"c","code":"\"stdin\":\"d\""`,
		`"stdin_base64":"AAAAAAAAAAAAAAAAAAAAAAAAAA==AAAAAAAAAAAAAAAAAAAAAAAAAAAA"`, `"stdin_base64":"AAA"`,
		`"stdin":"a","stdin":"b"`, `"stdin":"a","stdin_base64":"AA=="`, `"std\u0069n":"a","stdin_base64":"AA=="`, `"STDIN":"a"`,
		`"files":[{"path":"a","text":"a","base64":"AA=="}]`, `"files":{"a":{"text":"b"}}`,
		`"stdin":"\q"`, "\"stdin\":\"\xe9\"", "\"stdin\":\"\t\"", `"stdin":"a`, `"stdin":["a"]`, `"stdin":"a"}]]{"stdin":"b"`,
	} {
		for shift := len(members); shift > 0; shift -= 1 + min(i, 1)*19 {
			f.Add(members, uint8(shift))
		}
	}
	f.Fuzz(func(t *testing.T, members string, shift uint8) {
		const start = `{"argv":["a"],`
		s, document := open(t), start+strings.Repeat(" ", window-len(start)-int(shift))+members+"}"+strings.Repeat(" ", small)
		var want, read, got brig.Request
		refused := strictjson.Unmarshal([]byte(start+members+"}"), &want) != nil || want.Validate() != nil
		err := ReadRequest(s, buffer(s, document), &read)
		if err == nil {
			err = read.Validate()
		}
		if (err != nil) != refused || refused && !errors.Is(err, brig.ErrInvalidRequest) && !errors.Is(err, brig.ErrTooLarge) {
			t.Fatalf("%s: got %v", members, err)
		} else if refused {
			return
		}
		if err := strictjson.Unmarshal(encoded(t, s, read), &got); err != nil || !bytes.Equal(must(json.Marshal(plain(got))), must(json.Marshal(plain(want)))) {
			t.Fatalf("%s came back as %+v, %v", members, got, err)
		}
	})
}

func TestLargeValuesKeepTheirJSON(t *testing.T) {
	var res brig.Result
	if err := json.Unmarshal(must(os.ReadFile("../../../testdata/result.json")), &res); err != nil {
		t.Fatal(err)
	}
	text := strings.Repeat("门\x00<\"\u2028", 30_000)
	res.StdoutBytes, res.StderrBytes = []byte(text+"\xff\xfe"+text), nil
	res.Stdout, res.Stderr, res.Value, res.CompileOutput = text+"\uFFFD"+text, text, "value", "warning"
	res.Exception = &brig.Exception{Name: "E", Traceback: text}
	res.Displays = []brig.Display{{MIME: "text/html", Text: text}, {MIME: "image/png", Bytes: []byte{1}}}
	res.Files = []brig.File{{Path: "empty"}, {Path: "caf\xe9", Bytes: []byte(text), Executable: true}}

	s := open(t)
	// A request's content is spooled as a result's is.
	var carrier brig.Request
	whole := brig.Request{Files: []brig.File{{Path: "a", Bytes: res.RawStdout()}, {Path: "b", Bytes: res.RawStderr()}, res.Files[1]}}
	if err := ReadRequest(s, buffer(s, string(must(json.Marshal(whole)))), &carrier); err != nil || carrier.Files[2].Spooled == nil {
		t.Fatal("the content is in memory", err)
	}
	relayed := res
	relayed.Stdout, relayed.StdoutBytes, relayed.Stderr, relayed.Files = "", nil, "", []brig.File{res.Files[0], carrier.Files[2]}
	relayed.SpooledStdout, relayed.SpooledStderr = carrier.Files[0].Spooled, carrier.Files[1].Spooled
	chain := []brig.Receipt{*res.Receipt, *res.Receipt}
	for _, c := range []struct{ v, like any }{
		{&res, res}, {&relayed, res}, {res.Displays[0], res.Displays[0]}, {chain, chain}, {wire.Chain{Receipts: chain}, wire.Chain{Receipts: chain}},
	} {
		var got, want any
		err := errors.Join(strictjson.Unmarshal(encoded(t, s, c.v), &got), json.Unmarshal(must(json.Marshal(c.like)), &want))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("a %T differs from what encoding/json writes: %v", c.v, err)
		}
	}
}
