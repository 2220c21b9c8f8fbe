// Package spooljson reads and writes the JSON of requests and results without holding their content in memory.
//
// The JSON is what encoding/json reads and writes, but for the order of members. Content is in the Spooled
// fields of package brig's types.
package spooljson

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
)

const (
	// MaxValues bounds a request's values, each of which takes far more memory than its few bytes.
	MaxValues = 250_000
	// small is the size up to which a document is decoded as it is.
	small = 128 << 10
)

// Cost is about the most memory that decoding takes, with the copies that a run makes of the value.
func Cost(size int64, values int) int64 { return 3*size + 128*int64(values) }

// ReadRequest decodes a caller's document with package strictjson, and holds the memory that v takes. An empty
// document sets nothing. The caller's mistakes are ErrInvalidRequest or ErrTooLarge.
func ReadRequest(s *spool.Spool, body *spool.Buffer, v any) error {
	req, _ := v.(*brig.Request)
	var content members
	if req != nil {
		content = members{"stdin": false, "stdin_base64": true}
	}
	rest, err := split(s, body, content)
	if err != nil {
		return err
	}
	if rest.values > MaxValues {
		return fault.Refuse(brig.ErrTooLarge, "the body has over %d JSON values: send an archive or a file", MaxValues)
	}
	data, err := rest.load(s.Hold)
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF"))); err != nil || len(data) == 0 {
		return err
	}
	if err := strictjson.Unmarshal(data, v); err != nil {
		return malformed(rest.explain(err))
	}
	if req == nil {
		return nil
	}
	text, exact := rest.top["stdin"], rest.top["stdin_base64"]
	if req.SpooledStdin = cmp.Or(text, exact); text != nil && exact != nil {
		return malformed(errors.New("stdin is given twice: use one of stdin and stdin_base64"))
	}
	return rest.fill(req.Files)
}

func malformed(cause error) error {
	return fault.Refuse(brig.ErrInvalidRequest, "the body cannot be read: %v", cause)
}

// A remainder is a document in which empty strings stand for the content that was taken out.
type remainder struct {
	text   *spool.Buffer
	values int
	top    map[string]*spool.Blob
	files  []fileContent
}

type fileContent struct {
	index int
	blob  *spool.Blob
}

func (r *remainder) load(reserve func(int64) error) ([]byte, error) {
	if err := reserve(Cost(r.text.Size(), r.values)); err != nil {
		return nil, err
	}
	return r.text.Bytes(r.text.All())
}

// explain drops an offset that does not count what was taken out.
func (r *remainder) explain(err error) error {
	if len(r.top)+len(r.files) == 0 {
		return err
	}
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return errors.New("it is not JSON: " + e.Error())
	} else if errors.Is(err, strictjson.ErrTrailing) {
		return strictjson.ErrTrailing
	}
	return err
}

func (r *remainder) fill(files []brig.File) error {
	for _, c := range r.files {
		if c.index >= len(files) || files[c.index].Spooled != nil {
			return malformed(errors.New("a file has both text and base64: use one"))
		}
		files[c.index].Spooled = c.blob
	}
	return nil
}
