package spooljson

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
)

const (
	window = 64 << 10
	// longestEscape is a surrogate pair's.
	longestEscape = len(`\ud83d\ude00`)
)

// eachPiece reads to the end of a string that has begun. No piece ends within a character or an escape.
func eachPiece(in *bufio.Reader, take func([]byte) error) error {
	for {
		_, err := in.Peek(2 * longestEscape)
		last := err == io.EOF
		if err != nil && !last {
			return err
		}
		data, _ := in.Peek(in.Buffered())
		n, closed := pieceOf(data, last)
		if last && !closed {
			return malformed(strictjson.ErrTruncated)
		}
		if err := take(data[:n]); err != nil {
			return err
		}
		if closed {
			_, err = in.Discard(n + 1)
			return err
		}
		_, _ = in.Discard(n) // they are buffered
	}
}

func pieceOf(data []byte, last bool) (n int, closed bool) {
	for n < len(data) {
		switch {
		case data[n] == '"':
			return n, true
		case data[n] != '\\':
			n++
		case n+longestEscape > len(data) && !last:
			return n, false
		default:
			n += escapeLength(data[n:])
		}
	}
	return spool.WholeCharacters(data), false
}

func escapeLength(p []byte) int {
	switch first := codeUnit(p); {
	case first < 0:
		return 2
	case first>>10 == 0xd800>>10 && codeUnit(p[6:])>>10 == 0xdc00>>10:
		return longestEscape
	}
	return 6
}

// codeUnit reads \uXXXX, and returns -1 for anything else.
func codeUnit(p []byte) int {
	var unit [2]byte
	if len(p) < 6 || p[0] != '\\' || p[1] != 'u' {
		return -1
	}
	if _, err := hex.Decode(unit[:], p[2:6]); err != nil {
		return -1
	}
	return int(unit[0])<<8 | int(unit[1])
}

func unescape(piece []byte) ([]byte, error) {
	if !utf8.Valid(piece) {
		return nil, malformed(strictjson.ErrNotUTF8)
	}
	if !slices.ContainsFunc(piece, func(c byte) bool { return c == '\\' || c < ' ' }) {
		return piece, nil
	}
	var text string
	if err := json.Unmarshal(slices.Concat([]byte(`"`), piece, []byte(`"`)), &text); err != nil {
		return nil, malformed(errors.New("it is not JSON: " + err.Error()))
	}
	return []byte(text), nil
}

// A base64Decoder takes in pieces just what base64.StdEncoding takes whole. base64.NewDecoder takes more:
// it goes on after padding that ends one of its reads.
type base64Decoder struct {
	to            io.Writer
	pending, data []byte
	padded        bool
}

var errBase64 = errors.New("it holds illegal base64 data")

func (d *base64Decoder) write(text []byte) (err error) {
	if d.pending = append(d.pending, text...); bytes.IndexByte(text, '\n') >= 0 || bytes.IndexByte(text, '\r') >= 0 {
		d.pending = slices.DeleteFunc(d.pending, func(c byte) bool { return c == '\n' || c == '\r' })
	}
	whole := len(d.pending) / 4 * 4
	if whole == 0 {
		return nil
	}
	if d.data, err = base64.StdEncoding.AppendDecode(d.data[:0], d.pending[:whole]); err != nil || d.padded {
		return malformed(errBase64)
	}
	d.padded, d.pending = d.pending[whole-1] == '=', append(d.pending[:0], d.pending[whole:]...)
	_, err = d.to.Write(d.data)
	return err
}

func (d *base64Decoder) end() error {
	if len(d.pending) > 0 {
		return malformed(errBase64)
	}
	return nil
}
