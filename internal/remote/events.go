package remote

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/httpapi"
)

// Events makes a call whose reply is an event stream. It decodes the result event into out, returns the
// error event as an error, and gives the others to each, which must not keep data.
func (c *Conn) Events(ctx context.Context, call Call, each func(name string, data []byte) error, out any) error {
	call.Accept = httpapi.Events
	reply, err := c.Do(ctx, call)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	return readEvents(reply.Body, each, out)
}

func readEvents(stream io.Reader, each func(name string, data []byte) error, out any) error {
	lines := bufio.NewReader(stream)
	var name string
	var data []byte
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			err = errCut(io.ErrUnexpectedEOF)
		}
		if err != nil {
			return err
		}
		if line = bytes.TrimRight(line, "\r\n"); len(line) > 0 {
			switch field, value, _ := bytes.Cut(line, []byte(":")); string(field) {
			case "event":
				name = string(bytes.TrimPrefix(value, []byte(" ")))
			case "data":
				data = append(append(data, bytes.TrimPrefix(value, []byte(" "))...), '\n')
			}
			continue
		}
		switch {
		case len(data) == 0:
		case name == "result":
			_, _ = io.CopyN(io.Discard, lines, 1) // reaching the end lets the connection be used again
			return decode(data, out)
		case name == "error":
			var problem brig.Error
			if err := decode(data, &problem); err != nil {
				return err
			}
			return &problem
		default:
			if err := each(name, data); err != nil {
				return fault.After(err)
			}
		}
		name, data = "", data[:0]
	}
}
