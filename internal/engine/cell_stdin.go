package engine

import (
	"bytes"
	"encoding/base64"
	"io"
	"strings"

	"github.com/brig-sandbox/brig"
)

// withStdin turns the JSON of a cell.Request that has no Stdin into the line that has it. The input is encoded
// as the interpreter reads it.
func withStdin(request []byte, req brig.Request) io.Reader {
	content, size := open(stdinOf(req))
	if size == 0 {
		return bytes.NewReader(append(request, '\n'))
	}
	return io.MultiReader(
		bytes.NewReader(append(request[:len(request)-1], `,"stdin":"`...)),
		&base64Reader{source: content, plain: make([]byte, min(size, 3<<14))},
		strings.NewReader("\"}\n"),
	)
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
