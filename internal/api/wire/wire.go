// Package wire holds what the daemon and its client agree on, beyond package brig's types.
package wire

import (
	"encoding/json"
	"encoding/pem"
	"net/url"
	"strings"

	"github.com/brig-sandbox/brig"
)

// The media types.
const (
	JSON    = "application/json"
	Problem = "application/problem+json"
	Events  = "text/event-stream"
	Bytes   = "application/octet-stream"
	// Duplex is a request's JSON on one line, and then its stdin, which is sent once the Ready event has come.
	Duplex = "application/vnd.brig.duplex"
)

// Ready is the event that asks for a Duplex request's stdin.
const Ready = "ready"

// Lifetime is how long a session has left.
type Lifetime struct {
	Milliseconds int64 `json:"lifetime_ms"`
}

// A Sitting is an exam that brings its own simulator. Only a gateway sends one, to a worker.
type Sitting struct {
	Simulator  []byte          `json:"simulator,omitempty"`
	Submission json.RawMessage `json:"submission"`
}

// Signed answers a call that takes a place in a session's chain.
type Signed struct {
	Receipt *brig.Receipt `json:"receipt,omitempty"`
}

// Chain is a session's receipts, in order.
type Chain struct {
	Receipts []brig.Receipt `json:"receipts"`
}

// SessionList is a caller's sessions.
type SessionList struct {
	Sessions []brig.SessionInfo `json:"sessions"`
}

// SnapshotList is a caller's snapshots.
type SnapshotList struct {
	Snapshots []brig.Snapshot `json:"snapshots"`
}

// Listing is a directory.
type Listing struct {
	Entries []brig.FileInfo `json:"entries"`
}

// ProcessList is a session's background commands.
type ProcessList struct {
	Processes []brig.Process `json:"processes"`
}

// SignalRequest gives a signal by its Linux number.
type SignalRequest struct {
	Signal int `json:"signal"`
}

// A Chunk is a piece of stdout or stderr: Text where it is UTF-8, and otherwise Bytes.
type Chunk struct {
	Text  string `json:"text,omitempty"`
	Bytes []byte `json:"base64,omitempty"`
}

// OwnerHeader names the owner of the session that a call is for.
const OwnerHeader = "Brig-Owner"

// encoded begins a percent-encoded header value, as in RFC 8187.
const encoded = "UTF-8''"

// EncodeOwner returns a header value that survives the way, whatever the owner's name holds.
func EncodeOwner(owner string) string {
	if strings.HasPrefix(owner, encoded) || strings.ContainsFunc(owner, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return encoded + url.PathEscape(owner)
	}
	return owner
}

// DecodeOwner undoes EncodeOwner.
func DecodeOwner(value string) (string, error) {
	if escaped, ok := strings.CutPrefix(value, encoded); ok {
		return url.PathUnescape(escaped)
	}
	return value, nil
}

// JoinKeys joins lists of PEM blocks, and keeps the first of each block.
func JoinKeys(lists ...string) string {
	var all []byte
	seen := map[string]bool{}
	for _, list := range lists {
		for block, rest := pem.Decode([]byte(list)); block != nil; block, rest = pem.Decode(rest) {
			if !seen[string(block.Bytes)] {
				seen[string(block.Bytes)], all = true, append(all, pem.EncodeToMemory(block)...)
			}
		}
	}
	return string(all)
}

// A Connection asks for a port. It is the JSON of a Duplex body, whose rest is the frames of package tunnel.
type Connection struct {
	Port int `json:"port"`
}

// A LinkRequest asks for a link to a port.
type LinkRequest struct {
	Port int `json:"port"`
	// Milliseconds is an hour if it is absent.
	Milliseconds int64 `json:"lifetime_ms,omitempty"`
}

// Changed is the event that holds a brig.FileEvent.
const Changed = "change"
