// Package units reads sizes and times as people write them, in flags and in the configuration file.
package units

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Size is a number of bytes, written as 256MiB, 1GB or 4096.
type Size int64

// Set parses a size.
func (s *Size) Set(text string) error {
	n, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || n > math.MaxInt64 || strings.Contains(text, ",") {
		return fmt.Errorf("%q is not a size: write it like 256MiB or 1GB", text)
	}
	*s = Size(n)
	return nil
}

// UnmarshalText parses a size.
func (s *Size) UnmarshalText(text []byte) error { return s.Set(string(text)) }

// Type names the kind of value in a flag's help.
func (Size) Type() string { return "size" }

func (s Size) String() string {
	if s <= 0 {
		return "0"
	}
	return humanize.IBytes(uint64(s))
}

// Time is a duration, written as 1.5s or 200ms. It is a struct so that TOML cannot read a bare number
// into it as nanoseconds.
type Time struct{ time.Duration }

// Set parses a time.
func (t *Time) Set(text string) error {
	d, err := time.ParseDuration(strings.ToLower(strings.TrimSpace(text)))
	if err != nil || d < 0 {
		return fmt.Errorf("%q is not a time: write it like 1.5s or 200ms", text)
	}
	t.Duration = d
	return nil
}

// UnmarshalText parses a time.
func (t *Time) UnmarshalText(text []byte) error { return t.Set(string(text)) }

// Type names the kind of value in a flag's help.
func (Time) Type() string { return "time" }
