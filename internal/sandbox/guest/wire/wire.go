// Package wire is what the host and the agent say to each other.
//
// One byte stream carries many smux streams. The host opens one for each operation and sends a [Request];
// the agent opens one for each connection to a grant. Each holds frames: a kind, a length and a payload.
//
// A closed smux stream does not wake a writer at the other end. So nobody half-closes, and whoever writes
// at length also reads, and closes the stream when that read ends.
package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/xtaci/smux"
)

// Version changes whenever an agent could misread a host of another release.
const Version = 2

// A Kind says what a frame holds.
type Kind byte

// The kinds of frame.
const (
	Message Kind = iota + 1 // JSON
	Data                    // bytes of a file, of stdin or of descriptor 3
	End                     // the Data is complete
	Stdout
	Stderr
)

const (
	headerBytes = 5
	// MaxPayload bounds a frame. The largest is a command whose every byte needs an escape.
	MaxPayload = 1 << 20
	// Chunk is the payload that makes a frame fill one of smux's.
	Chunk = muxFrame - headerBytes

	// Piece is the unit in which a pipe of input is sent and acknowledged, with the frames' headers.
	Piece = 16 << 10

	// Window is how much may be sent on a stream ahead of its reader.
	Window = 256 << 10
	// MuxVersion is that of smux's protocol.
	MuxVersion = 2

	muxFrame = 1<<16 - 1
)

// ErrMalformed means that the other side does not speak this protocol.
var ErrMalformed = errors.New("malformed frame")

// AgentMux multiplexes the agent's end of a stream. When its buffer is full all streams stop, so it has
// room for far more than the host sends ahead, however many commands or connections leave theirs unread.
func AgentMux(stream io.ReadWriteCloser) (*smux.Session, error) {
	return smux.Server(stream, muxConfig((64+MaxCarried+MaxDialed)*Window+4<<20))
}

// HostMux multiplexes the host's end. It takes all that comes, so stream must bound what the agent sends.
func HostMux(stream io.ReadWriteCloser) (*smux.Session, error) {
	return smux.Client(stream, muxConfig(1<<30))
}

func muxConfig(unreadBytes int) *smux.Config {
	return &smux.Config{
		Version: MuxVersion, KeepAliveDisabled: true,
		MaxFrameSize: muxFrame, MaxStreamBuffer: Window, MaxReceiveBuffer: unreadBytes,
	}
}

// Append adds a frame to buf.
func Append(buf []byte, kind Kind, payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(append(buf, byte(kind)), uint32(len(payload))), payload...)
}

// Send writes one of this package's messages.
func Send(w io.Writer, message any) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if len(data) > MaxPayload {
		return fmt.Errorf("a message of %d bytes does not fit in a frame", len(data))
	}
	_, err = w.Write(Append(nil, Message, data))
	return err
}

// Cost is the size of a frame with that much payload.
func Cost(payload int) int { return headerBytes + payload }

// SendData writes all of r as Data, and then End. It tells a failure of r from one of w.
func SendData(w io.Writer, r io.Reader) (readErr, writeErr error) { return sendEnded(w, r, Chunk) }

// SendPieces is SendData with no frame larger than a Piece.
func SendPieces(w io.Writer, r io.Reader) (readErr, writeErr error) {
	return sendEnded(w, r, Piece-headerBytes)
}

// SendUnended is SendData without the End.
func SendUnended(w io.Writer, r io.Reader) (readErr, writeErr error) { return send(w, r, Chunk) }

func sendEnded(w io.Writer, r io.Reader, chunk int) (readErr, writeErr error) {
	if readErr, writeErr = send(w, r, chunk); readErr == nil && writeErr == nil {
		_, writeErr = w.Write(Append(nil, End, nil))
	}
	return readErr, writeErr
}

func send(w io.Writer, r io.Reader, chunk int) (readErr, writeErr error) {
	buf := make([]byte, headerBytes+512)
	for {
		n, err := r.Read(buf[headerBytes:])
		if n > 0 {
			buf[0] = byte(Data)
			binary.BigEndian.PutUint32(buf[1:], uint32(n))
			if _, err := w.Write(buf[:headerBytes+n]); err != nil {
				return nil, err
			}
		}
		switch {
		case err == io.EOF: // an error that only wraps io.EOF is a cut stream
			return nil, nil
		case err != nil:
			return err, nil
		case headerBytes+n == len(buf) && n < chunk:
			buf = make([]byte, headerBytes+chunk)
		}
	}
}

// A Reader takes frames from a stream, and never more than the frame that was asked for.
type Reader struct {
	r      io.Reader
	header [headerBytes]byte
	buf    []byte
	unread []byte
	ended  bool
}

// NewReader reads frames from r.
func NewReader(r io.Reader) *Reader { return &Reader{r: r} }

// Next returns a frame, whose payload lasts until the next call. A stream ends with a frame that says
// so, and the error is never io.EOF.
func (r *Reader) Next() (Kind, []byte, error) {
	if _, err := io.ReadFull(r.r, r.header[:]); err != nil {
		return 0, nil, unexpected(err)
	}
	kind, size := Kind(r.header[0]), binary.BigEndian.Uint32(r.header[1:])
	if kind < Message || kind > Stderr || size > MaxPayload {
		return 0, nil, ErrMalformed
	}
	r.buf = slices.Grow(r.buf[:0], int(size))[:size]
	_, err := io.ReadFull(r.r, r.buf)
	return kind, r.buf, unexpected(err)
}

// Receive reads a frame that must be a Message.
func (r *Reader) Receive(message any) error {
	kind, payload, err := r.Next()
	if err == nil && (kind != Message || json.Unmarshal(payload, message) != nil) {
		return ErrMalformed
	}
	return err
}

// Read returns the bytes of Data frames, and io.EOF at End.
func (r *Reader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.ended {
			return 0, io.EOF
		}
		kind, payload, err := r.Next()
		switch {
		case err != nil:
			return 0, err
		case kind == Data:
			r.unread = payload
		case kind == End:
			r.ended = true
		default:
			return 0, ErrMalformed
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
