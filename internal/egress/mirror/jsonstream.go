package mirror

import (
	"encoding/json"
	"errors"
	"io"
)

// maxValue bounds each value that a jsonStream holds in memory.
const maxValue = 16 << 20

var errMalformed = errors.New("the index is malformed")

// A jsonStream reads a document of any size, a member at a time.
type jsonStream struct {
	*json.Decoder
	window *io.LimitedReader
}

func newJSONStream(r io.Reader) jsonStream {
	window := &io.LimitedReader{R: r, N: maxValue}
	return jsonStream{json.NewDecoder(window), window}
}

// object calls member with each key. That must read the value.
func (s jsonStream) object(member func(key string) error) error {
	return s.each('{', func() error {
		token, err := s.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		return member(key)
	})
}

// each calls item until the object or array that open starts has ended.
func (s jsonStream) each(open json.Delim, item func() error) error {
	if token, err := s.Token(); err != nil {
		return err
	} else if token != open {
		return errMalformed
	}
	for s.More() {
		s.window.N = maxValue
		if err := item(); err != nil {
			return err
		}
	}
	_, err := s.Token()
	return err
}

func (s jsonStream) skip() error { return s.Decode(new(json.RawMessage)) }
