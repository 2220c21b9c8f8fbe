// Package tunnel carries a TCP connection over a stream that cannot be half closed.
//
// Both directions hold frames: a 32-bit big-endian length, and that many bytes. An empty frame means nothing.
// Two lengths are marks, with no bytes. The end of the stream is the end of the connection.
package tunnel

import (
	"encoding/binary"
	"errors"
	"io"
)

const (
	headerBytes = 4
	bufferBytes = 32 << 10

	// markEnd says that its sender will send no more.
	markEnd = 1<<32 - 1
	// markDeaf says that what its sender is sent has nowhere to go.
	markDeaf = 1<<32 - 2
)

// ErrCut means that a connection ended before its other side had finished.
var ErrCut = errors.New("the connection was cut")

// Beat sends an empty frame.
func Beat(w io.Writer) error { return mark(w, 0) }

func mark(w io.Writer, length uint32) error {
	_, err := w.Write(binary.BigEndian.AppendUint32(nil, length))
	return err
}

// send copies from until it ends, and marks that. Each frame is one Write.
func send(stream io.Writer, from io.Reader) error {
	for buf := make([]byte, 4<<10); ; {
		n, err := from.Read(buf[headerBytes:])
		if n > 0 {
			binary.BigEndian.PutUint32(buf, uint32(n))
			if _, err := stream.Write(buf[:headerBytes+n]); err != nil {
				return err
			}
		}
		switch {
		case err == io.EOF: // an error that only wraps io.EOF is a cut stream
			return mark(stream, markEnd)
		case err != nil:
			return err
		case headerBytes+n == len(buf) && len(buf) < bufferBytes:
			buf = make([]byte, bufferBytes)
		}
	}
}

// receive passes on frames until the stream fails or ends.
func receive(stream io.Reader, data func([]byte), marked func(uint32)) error {
	var header [headerBytes]byte
	for buf := make([]byte, 4<<10); ; {
		if _, err := io.ReadFull(stream, header[:]); err != nil {
			return err
		}
		left := binary.BigEndian.Uint32(header[:])
		if left >= markDeaf {
			marked(left)
			continue
		}
		if left > uint32(len(buf)) && len(buf) < bufferBytes {
			buf = make([]byte, bufferBytes)
		}
		for left > 0 {
			n, err := stream.Read(buf[:min(left, uint32(len(buf)))])
			if left -= uint32(n); n > 0 {
				data(buf[:n])
			}
			if err != nil {
				return err
			}
		}
	}
}

// A Socket is the connection at the far end.
type Socket interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Serve joins a stream to a socket, and closes the socket. It returns once the stream has ended. If reading the
// socket or writing the stream fails, it calls cut, which must make the stream's reads fail. The stream's writes
// must be safe for concurrent use, and one may still be under way at the return.
func Serve(stream io.ReadWriter, socket Socket, cut func()) {
	defer socket.Close()
	go func() {
		if send(stream, socket) != nil {
			cut()
		}
	}()
	deaf := false
	_ = receive(stream, func(p []byte) { // every connection ends with an error
		if !deaf {
			if _, err := socket.Write(p); err != nil {
				deaf = true
				go mark(stream, markDeaf) //nolint:errcheck // a stream that fails here fails its reads too
			}
		}
	}, func(m uint32) {
		if m == markEnd {
			_ = socket.CloseWrite()
		}
	})
}
