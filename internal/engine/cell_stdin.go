package engine

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/cell"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/drivers"
)

// encodeCell writes a request that has no Stdin for a kind of interpreter. The input is encoded as that reads it.
func encodeCell(kind string, req cell.Request, stdin brig.File) (io.Reader, error) {
	content, size := open(stdin)
	if size == 0 {
		content = nil
	}
	if kind == bash {
		return drivers.ShellRequest(req, content), nil
	}
	request, err := json.Marshal(req)
	if err != nil || size == 0 {
		return bytes.NewReader(append(request, '\n')), err
	}
	return io.MultiReader(
		bytes.NewReader(append(request[:len(request)-1], `,"stdin":"`...)),
		&base64Reader{source: content, plain: make([]byte, min(size, 3<<14))},
		strings.NewReader("\"}\n"),
	), nil
}

// A base64Reader encodes its source. Its buffer holds all of that, or else a multiple of three bytes.
type base64Reader struct {
	source  io.Reader
	plain   []byte
	encoded bytes.Buffer
}

func (r *base64Reader) Read(p []byte) (int, error) {
	if r.encoded.Len() == 0 {
		n, err := io.ReadFull(r.source, r.plain)
		if err != nil && err != io.ErrUnexpectedEOF {
			return 0, err
		}
		r.encoded.Reset()
		r.encoded.Write(base64.StdEncoding.AppendEncode(r.encoded.AvailableBuffer(), r.plain[:n]))
	}
	return r.encoded.Read(p)
}
