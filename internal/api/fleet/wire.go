// Package fleet joins gateways to workers through NATS. A Gateway is a brig.Runner whose calls are
// answered by some Worker's server: they are those of the HTTP API, carried by NATS.
//
// A call is a pair of streams of frames. NATS delivers a frame at most once and nothing here sends one
// twice, so a call is placed again only on proof that it did not start: a worker's refusal, or NATS's
// word that nobody was listening.
package fleet

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"time"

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

// NewID names a process for as long as it lives. A worker's begins the id of each session that it opens.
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
	kindWant kind = 'W' // asks for the body that follows
	kindData kind = 'D' // a piece of a body, in either direction
	kindEnd  kind = '.' // the end of the gateway's

	kindHead   kind = 'H' // a head, a newline, and the start of the reply's body
	kindResult kind = 'R' // the same, with the end of that body
	// These are a problem's JSON. Every release understands them, so any two can refuse each other.
	kindError kind = 'E'
	kindFull  kind = 'F' // the worker has no room, and started nothing
	kindUnfit kind = 'U' // the worker lacks something, such as the session, and started nothing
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

// protocol changes with anything here, or in the HTTP API, that a member of another release could mistake.
const protocol = 4

// A header begins a call.
type header struct {
	Protocol int    `json:"protocol"`
	Caller   string `json:"caller"`
	CallerID string `json:"caller_id,omitempty"`
	// Admin is set on an admin's calls that list or end things.
	Admin       bool   `json:"admin,omitempty"`
	Traceparent string `json:"traceparent,omitempty"`
	// Floor is the gateway's own, beside the request's.
	Floor brig.Tier `json:"floor,omitempty"`

	Method string `json:"method"`
	Path   string `json:"path"`
	// Owner is as in its HTTP header.
	Owner  string `json:"owner,omitempty"`
	Accept string `json:"accept,omitempty"`
	Type   string `json:"type,omitempty"`
	// Follows is set where there is more of the body to ask for, and Large where that is too much to send
	// to a worker that has no place for it.
	Follows bool `json:"follows,omitempty"`
	Large   bool `json:"large,omitempty"`
}

// A head describes a reply.
type head struct {
	Type string `json:"type"`
	Size int64  `json:"size"`
	// Ran, in the last message, is what the worker's log says of the result.
	Ran *ran `json:"ran,omitempty"`
}

type ran struct {
	Status   brig.Status   `json:"status"`
	Provider string        `json:"provider"`
	Tier     brig.Tier     `json:"tier"`
	CPU      time.Duration `json:"cpu"`
	Record   string        `json:"record"`
}

// lined returns v as a line of JSON, and then rest.
func lined(v any, rest []byte) []byte {
	line, _ := json.Marshal(v) // headers, heads and problems cannot fail
	return slices.Concat(line, []byte("\n"), rest)
}
