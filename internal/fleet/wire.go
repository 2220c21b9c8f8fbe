// Package fleet joins gateways to workers through NATS. A Gateway is a brig.Runner whose calls are
// answered by some Worker's engine.
//
// A call is a pair of streams of frames. NATS delivers a frame at most once and nothing here sends one
// twice, so a call is placed again only on proof that it did not start: a worker's refusal, or NATS's
// word that nobody was listening.
package fleet

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"strings"

	"github.com/brig-sandbox/brig"
)

// The subjects. A call's own two end in its key, which is GATEWAY.NUMBER.
const (
	toQueue   = "brig.v1.work."    // FLOOR.LANGUAGE, in the queue group
	toWorker  = "brig.v1.worker."  // WORKER.KEY
	toGateway = "brig.v1.gateway." // KEY
	everyone  = "all"
	group     = "workers"
)

// The names that stand for a language in a queue's subject.
const (
	aCommand = "_command"
	aSession = "_session"
)

func queueSubject(floor brig.Tier, language string) string {
	if len(language) > 64 || strings.Trim(language, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
		language = "_" + hex.EncodeToString([]byte(language[:min(len(language), 64)]))
	}
	return toQueue + max(floor, brig.TierProcess).String() + "." + language
}

// keyIn returns the last two tokens of a subject.
func keyIn(subject string) string {
	return subject[strings.LastIndexByte(subject[:max(0, strings.LastIndexByte(subject, '.'))], '.')+1:]
}

const idLength = 12

// NewID names a process for as long as it lives. A worker's begins the id of each of its sessions.
func NewID() string { return strings.ToLower(rand.Text()[:idLength]) }

func isID(s string) bool {
	return len(s) == idLength && strings.Trim(s, "abcdefghijklmnopqrstuvwxyz234567") == ""
}

// A kind is a frame's first byte.
type kind byte

// These are outside the order of a stream.
const (
	kindBeat   kind = 'b' // the call goes on; it also acknowledges
	kindCancel kind = 'x'
	kindRoll   kind = '?' // asks each worker for a hello
	kindHello  kind = 'h'
	kindBye    kind = 'q'
)

// These are messages, in order.
const (
	kindPart kind = '+' // the start of a message that is longer than a frame

	kindOpen kind = 'O' // a header, a newline, and the body unless it follows
	kindBody kind = 'B'
	kindData kind = 'D' // a piece of a file
	kindEnd  kind = '.' // the file's end

	kindWantBody kind = 'w'
	kindWantFile kind = 'W'
	kindStdout   kind = '1'
	kindStderr   kind = '2'
	kindEvent    kind = 'e' // a display, or a judged test

	kindResult kind = 'R'
	kindError  kind = 'E'
	kindFull   kind = 'F' // an error: the worker has no room, and started nothing
	kindUnfit  kind = 'U' // an error: the worker lacks something, and started nothing
)

// A frame is one NATS message.
type frame struct {
	kind kind
	// sent counts the ordered frames that its sender had sent before, and taken those that it has consumed.
	sent, taken uint32
	data        []byte
}

const frameHeader = 9

func (f frame) encode() []byte {
	out := append(make([]byte, 0, frameHeader+len(f.data)), byte(f.kind))
	return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(out, f.sent), f.taken), f.data...)
}

func decodeFrame(data []byte) (f frame, ok bool) {
	if len(data) < frameHeader {
		return f, false
	}
	return frame{kind(data[0]), binary.BigEndian.Uint32(data[1:]), binary.BigEndian.Uint32(data[5:]), data[frameHeader:]}, true
}

// A header says what a call is. Bodies and results are the JSON of the HTTP API.
type header struct {
	Op     op     `json:"op"`
	Caller string `json:"caller"`
	// Floor is the gateway's own, beside the request's.
	Floor brig.Tier `json:"floor,omitempty"`

	Session string `json:"session,omitempty"`
	// Owner and Path come from a URL or an HTTP header, and need not be UTF-8.
	Owner   []byte `json:"owner,omitempty"`
	Path    []byte `json:"path,omitempty"`
	Process int    `json:"process,omitempty"`
	Signal  int    `json:"signal,omitempty"`
	Problem string `json:"problem,omitempty"`

	// Live asks for output and events as they come.
	Live bool `json:"live,omitempty"`
	// BodyFollows is set for a body that is too large to send to a worker that may decline.
	BodyFollows bool `json:"body_follows,omitempty"`
}

type op string

const (
	opInfo  op = "info"
	opRun   op = "run"
	opJudge op = "judge"
	opExam  op = "exam"
	opOpen  op = "open"
	opFind  op = "find" // is there a session with this key?

	opDescribe    op = "describe"
	opCell        op = "cell"
	opWrite       op = "write"
	opRead        op = "read"
	opList        op = "list"
	opRemove      op = "remove"
	opStart       op = "start"
	opProcesses   op = "processes"
	opReadProcess op = "read_process"
	opSignal      op = "signal"
	opReceipts    op = "receipts"
	opClose       op = "close"
)

// takesPlace reports whether the operation needs one of a worker's places.
func (o op) takesPlace() bool { return o.movable() || o == opCell || o == opStart }

// movable reports whether another worker could do it.
func (o op) movable() bool { return o == opRun || o == opJudge || o == opExam || o == opOpen }
