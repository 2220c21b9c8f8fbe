// Package dsse holds what signing and verifying share: DSSE's encoding, and in-toto's Statement.
package dsse

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"strconv"
)

// The names that identify a receipt.
const (
	PayloadType   = "application/vnd.in-toto+json"
	StatementType = "https://in-toto.io/Statement/v1"
	PredicateType = "https://github.com/brig-sandbox/brig/receipt/v1"
)

// A Statement is a receipt's payload.
type Statement[P any] struct {
	Type          string    `json:"_type"`
	Subject       []Subject `json:"subject"`
	PredicateType string    `json:"predicateType"`
	Predicate     P         `json:"predicate"`
}

// A Subject is something that a Statement is about.
type Subject struct {
	Name   string `json:"name"`
	Digest struct {
		SHA256 string `json:"sha256"`
	} `json:"digest"`
}

// NewSubject names the thing that has this digest.
func NewSubject(name, sha256 string) Subject {
	s := Subject{Name: name}
	s.Digest.SHA256 = sha256
	return s
}

// Message returns the bytes that are signed for a payload: DSSE's pre-authentication encoding.
func Message(payload []byte) []byte {
	m := append(make([]byte, 0, len(payload)+64), "DSSEv1 "...)
	m = strconv.AppendInt(m, int64(len(PayloadType)), 10)
	m = append(m, " "+PayloadType+" "...)
	m = strconv.AppendInt(m, int64(len(payload)), 10)
	return append(append(m, ' '), payload...)
}

// KeyID names a public key.
func KeyID(key ed25519.PublicKey) string { return Sum(key) }

// SumText returns the SHA-256 of a text without copying all of it.
func SumText(text string) [sha256.Size]byte {
	var piece [4 << 10]byte
	h := sha256.New()
	for len(text) > 0 {
		n := copy(piece[:], text)
		h.Write(piece[:n])
		text = text[n:]
	}
	return [sha256.Size]byte(h.Sum(nil))
}

// Sum returns the SHA-256 of data, in hex.
func Sum(data []byte) string {
	var text [2 * sha256.Size]byte
	sum := sha256.Sum256(data)
	hex.Encode(text[:], sum[:])
	return string(text[:])
}
