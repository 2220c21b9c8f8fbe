// Package envd is the protocol of the daemon inside an E2B sandbox, as far as brig serves and calls it.
//
// That protocol is Connect. Both of E2B's SDKs use its JSON form, which needs only the envelope below;
// the protobuf runtime would cost more at start-up than the rest of brig.
package envd

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/brig-sandbox/brig/internal/base/strictjson"
)

// The headers that name a sandbox and open it.
const (
	SandboxHeader = "E2b-Sandbox-Id"
	PortHeader    = "E2b-Sandbox-Port"
	AccessHeader  = "X-Access-Token"
	TrafficHeader = "E2b-Traffic-Access-Token"
)

const (
	// Port serves processes and files, and InterpreterPort cells.
	Port, InterpreterPort = "49983", "49999"
	// StreamType is the media type of a sequence of envelopes.
	StreamType = "application/connect+json"
	// ProcessService is the prefix of the calls about processes.
	ProcessService = "/process.Process/"

	maxMessageBytes = 16 << 20
	endFlag         = 2
)

// An Error is a failed call.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return fmt.Sprintf("%.40s: %.300q", e.Code, e.Message) }

type trailer struct {
	Error *Error `json:"error,omitempty"`
}

// Envelope frames a message of a stream.
func Envelope(message any) []byte { return envelope(0, message) }

// End frames the end of a stream of replies. A nil failure is a success.
func End(failure *Error) []byte { return envelope(endFlag, trailer{failure}) }

func envelope(flags byte, message any) []byte {
	text, _ := json.Marshal(message) // nothing in these messages can fail
	return append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(text))), text...)
}

// NextSize waits for the next message to begin, and says how much Read will take of it.
func NextSize(r *bufio.Reader) int64 {
	head, _ := r.Peek(5) // Read meets the error again
	if len(head) < 5 {
		return 0
	}
	return min(int64(binary.BigEndian.Uint32(head[1:])), maxMessageBytes)
}

// Read decodes the next message. At the end it returns io.EOF, or the *Error that ended the stream.
func Read(r io.Reader, message any) error {
	var head [5]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return err
	}
	size := int64(binary.BigEndian.Uint32(head[1:]))
	if head[0]&^endFlag != 0 || size > maxMessageBytes {
		return errors.New("a message is compressed, or larger than 16 MiB")
	}
	text, err := io.ReadAll(io.LimitReader(r, size))
	switch {
	case err != nil:
		return err
	case int64(len(text)) < size:
		return io.ErrUnexpectedEOF
	case head[0] == 0:
		return strictjson.UnmarshalOpen(text, message)
	}
	var end trailer
	if err := json.Unmarshal(text, &end); err != nil {
		return err
	}
	if end.Error != nil {
		return end.Error
	}
	return io.EOF
}

// A Command is what a process runs.
type Command struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

// A StartRequest starts a process, whose stdin is open unless Stdin says otherwise.
type StartRequest struct {
	Process Command `json:"process"`
	PTY     *PTY    `json:"pty,omitempty"`
	Tag     string  `json:"tag,omitempty"`
	Stdin   *bool   `json:"stdin,omitempty"`
}

// A PTY is a process's terminal.
type PTY struct {
	Size struct {
		Cols int `json:"cols"`
		Rows int `json:"rows"`
	} `json:"size"`
}

// A Selector names a process by one of its fields.
type Selector struct {
	PID int    `json:"pid,omitempty"`
	Tag string `json:"tag,omitempty"`
}

// A ProcessRequest is any call about a running process.
type ProcessRequest struct {
	Process Selector `json:"process"`
	Input   Input    `json:"input,omitzero"`
	PTY     *PTY     `json:"pty,omitempty"`
	// Signal is a name or a number.
	Signal any `json:"signal,omitempty"`
}

// Input goes to a process.
type Input struct {
	Stdin []byte `json:"stdin,omitempty"`
	PTY   []byte `json:"pty,omitempty"`
}

// A Reply is one message of a process's stream.
type Reply struct {
	Event Event `json:"event"`
}

// An Event has one of its fields set.
type Event struct {
	Start     *Selector `json:"start,omitempty"`
	Data      *Output   `json:"data,omitempty"`
	End       *Exit     `json:"end,omitempty"`
	Keepalive *struct{} `json:"keepalive,omitempty"`
}

// Output comes from a process.
type Output struct {
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
	PTY    []byte `json:"pty,omitempty"`
}

// An Exit is how a process ended. After a signal the code is -1.
type Exit struct {
	ExitCode int    `json:"exitCode"`
	Exited   bool   `json:"exited"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}
