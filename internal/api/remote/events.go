package remote

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// Events makes a call whose reply is an event stream. It decodes the result event into out, returns the
// error event as an error, and gives the others to each, which must not keep data.
func Events(ctx context.Context, link Link, call Call, each func(name string, data []byte) error, out any) error {
	call.Accept = wire.Events
	reply, err := link.Do(ctx, call)
	if err != nil {
		return err
	}
	defer reply.Close()
	return readEvents(reply, each, out)
}

// lateRefusal waits for a stream's first event, and returns it if it is an error. Heartbeats begin a stream
// while its call still waits for a place. Anything else is left for the stream's reader, a broken link included.
func lateRefusal(reply *http.Response) *brig.Error {
	const mark = "event: error"
	stream := bufio.NewReader(reply.Body)
	reply.Body = struct {
		io.Reader
		io.Closer
	}{stream, reply.Body}
	for next, _ := stream.Peek(1); bytes.ContainsAny(next, ":\r\n"); next, _ = stream.Peek(1) {
		_, _ = stream.ReadBytes('\n')
	}
	if next, _ := stream.Peek(len(mark)); string(next) != mark {
		return nil
	}
	defer reply.Body.Close()
	return fault.From(cmp.Or(readEvents(stream, func(string, []byte) error { return nil }, new(any)), errCut(io.ErrUnexpectedEOF)))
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
