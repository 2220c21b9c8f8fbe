package spooljson

import (
	"bufio"
	"bytes"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/spool"
)

// What to borrow before asking a session for something whose size only the answer tells.
const (
	ChainCost = 64 << 20
	// ListCost is for a directory's entries, and for background commands with their output.
	ListCost = 16 << 20
)

// Encode makes a document of any value. Those of brig's own that can be large are encoded a piece at a time.
func Encode(s *spool.Spool, v any) (*Document, error) {
	d := &Document{text: s.NewBuffer()}
	write := piecewise(v)
	if write == nil {
		return d, newEncoder(d.text).Encode(v)
	}
	e := &encoder{Document: d, out: bufio.NewWriter(d.text)}
	write(e)
	e.raw("\n")
	e.note(e.out.Flush())
	return d, e.err
}

// piecewise returns nil for a value that is best left to encoding/json.
func piecewise(v any) func(*encoder) {
	switch v := v.(type) {
	case brig.Request:
		if v.SpooledStdin != nil || slices.ContainsFunc(v.Files, isSpooled) {
			return func(e *encoder) { e.request(v) }
		}
	case *brig.Result:
		if v != nil && isLarge(v) {
			return func(e *encoder) { e.result(*v) }
		}
	case brig.Display:
		return func(e *encoder) { e.display(v) }
	case []brig.Receipt:
		return func(e *encoder) { list(e, v, e.receipt) }
	case wire.Chain:
		return func(e *encoder) {
			e.raw(`{"receipts":`)
			list(e, v.Receipts, e.receipt)
			e.raw("}")
		}
	}
	return nil
}

func isSpooled(f brig.File) bool { return f.Spooled != nil }

func isLarge(res *brig.Result) bool {
	size := len(res.Value) + len(res.Stdout) + len(res.Stderr) + len(res.CompileOutput)
	if e := res.Exception; e != nil {
		size += len(e.Message) + len(e.Traceback)
	}
	return size > small || len(res.Displays)+len(res.Changes) > 0 || res.SpooledStdout != nil || res.SpooledStderr != nil || slices.ContainsFunc(res.Files, isSpooled)
}

// An encoder keeps its first error.
type encoder struct {
	*Document
	out     *bufio.Writer
	scratch bytes.Buffer
	err     error
}

func (e *encoder) note(err error) {
	if e.err == nil {
		e.err = err
	}
}

func (e *encoder) raw(text string) { _, _ = e.out.WriteString(text) } // Flush reports it

// begin writes an object that has at least one member, and leaves it open for more.
func (e *encoder) begin(v any) {
	e.scratch.Reset()
	e.note(newEncoder(&e.scratch).Encode(v))
	_, _ = e.out.Write(bytes.TrimSuffix(e.scratch.Bytes(), []byte("}\n")))
}

func list[T any](e *encoder, items []T, write func(T)) {
	e.raw("[")
	for i, item := range items {
		if i > 0 {
			e.raw(",")
		}
		write(item)
	}
	e.raw("]")
}

func (e *encoder) member(name, text string) {
	_, err := writeText(e.out, name, strings.NewReader(text))
	e.note(err)
}

func (e *encoder) optional(name, text string) {
	if text != "" {
		e.member(name, text)
	}
}

func (e *encoder) base64(name string, data []byte) {
	if len(data) > 0 {
		e.note(writeBase64(e.out, name, bytes.NewReader(data), int64(len(data))))
	}
}

func (e *encoder) splice(name string, blob *spool.Blob, isStream bool) {
	if blob != nil && (isStream || blob.Size() > 0) {
		e.splices = append(e.splices, splice{e.text.Size() + int64(e.out.Buffered()), name, blob, isStream})
	}
}

// hidden keeps an embedded struct's member of the same name out of the JSON.
type hidden *struct{}

func (e *encoder) request(req brig.Request) {
	e.begin(struct {
		brig.Request
		Files hidden `json:"files,omitempty"`
		Cold  bool   `json:"cold"` // so that there is a member
	}{Request: req, Cold: req.Cold})
	e.splice("stdin_base64", req.SpooledStdin, false)
	e.raw(`,"files":`)
	list(e, req.Files, e.file)
	e.raw("}")
}

func (e *encoder) result(res brig.Result) {
	rest := res
	rest.StdoutBytes, rest.StderrBytes, rest.CompileOutput, rest.Value, rest.Exception, rest.Displays = nil, nil, "", "", nil, nil
	rest.Changes = nil
	e.begin(struct {
		brig.Result
		Stdout hidden `json:"stdout,omitempty"`
		Stderr hidden `json:"stderr,omitempty"`
		Files  hidden `json:"files,omitempty"`
	}{Result: rest})
	e.stream("stdout", res.Stdout, res.StdoutBytes, res.SpooledStdout)
	e.stream("stderr", res.Stderr, res.StderrBytes, res.SpooledStderr)
	e.optional("compile_output", res.CompileOutput)
	e.optional("value", res.Value)
	if x := res.Exception; x != nil {
		e.raw(`,"error":`)
		e.begin(map[string]string{"name": x.Name})
		e.member("message", x.Message)
		e.member("traceback", x.Traceback)
		e.raw("}")
	}
	if len(res.Displays) > 0 {
		e.raw(`,"displays":`)
		list(e, res.Displays, e.display)
	}
	if len(res.Changes) > 0 {
		e.raw(`,"changes":`)
		list(e, res.Changes, e.change)
	}
	e.raw(`,"files":`)
	list(e, res.Files, e.file)
	e.raw("}")
}

func (e *encoder) stream(name, text string, exact []byte, blob *spool.Blob) {
	if e.splice(name, blob, true); blob == nil {
		e.member(name, text)
		e.base64(name+"_base64", exact)
	}
}

func (e *encoder) file(f brig.File) {
	e.begin(f)
	e.splice("base64", f.Spooled, false)
	e.raw("}")
}

func (e *encoder) change(c brig.FileChange) {
	e.begin(struct {
		brig.FileChange
		File hidden `json:"file,omitempty"`
	}{FileChange: c})
	e.raw(`,"file":`)
	e.file(c.File)
	e.raw("}")
}

func (e *encoder) display(d brig.Display) {
	text, data := d.Text, d.Bytes
	d.Text, d.Bytes = "", nil
	e.begin(d)
	e.optional("text", text)
	e.base64("base64", data)
	e.raw("}")
}

func (e *encoder) receipt(r brig.Receipt) {
	e.begin(r)
	e.raw("}")
}
