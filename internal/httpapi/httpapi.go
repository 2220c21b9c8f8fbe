// Package httpapi holds what the daemon and its client agree on, beyond package brig's types.
package httpapi

import (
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
)

// SessionInfo names a live session.
type SessionInfo struct {
	ID   string    `json:"id"`
	Tier brig.Tier `json:"tier"`
}

// Signed answers a call that takes a place in a session's chain.
type Signed struct {
	Receipt *brig.Receipt `json:"receipt,omitempty"`
}

// Chain is a session's receipts, in order.
type Chain struct {
	Receipts []brig.Receipt `json:"receipts"`
}

// Listing is a directory.
type Listing struct {
	Entries []brig.FileInfo `json:"entries"`
}

// StartedProcess answers the start of a background command.
type StartedProcess struct {
	brig.Process
	Signed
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
