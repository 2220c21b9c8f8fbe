package mcp

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// A seal marks a name as one that was given out, so that no table need remember it and any gateway knows it.
type seal []byte

// with returns a seal that holds only in these circumstances too.
func (s seal) with(circumstances ...string) seal {
	for _, c := range circumstances {
		mac := hmac.New(sha256.New, s)
		mac.Write([]byte(c))
		s = mac.Sum(nil)
	}
	return s
}

// wrap keeps the mark short, because a model has to copy it.
func (s seal) wrap(name string) string { return name + "-" + hex.EncodeToString(s.with("", name)[:8]) }

func (s seal) unwrap(wrapped string) (name string, ok bool) {
	name = wrapped[:max(0, strings.LastIndexByte(wrapped, '-'))]
	return name, hmac.Equal([]byte(wrapped), []byte(s.wrap(name)))
}
