// Package bom reads text as editors save it. A byte order mark is dropped, and UTF-16 that has one becomes UTF-8.
// Text without a mark is left as it is.
package bom

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode converts a whole text.
func Decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// NewReader converts a text as it is read.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}
