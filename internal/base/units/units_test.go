package units

import (
	"strings"
	"testing"
	"time"
)

func TestSizes(t *testing.T) {
	for text, want := range map[string]Size{"4096": 4096, "256MiB": 256 << 20, " 256 mib ": 256 << 20, "1GB": 1e9, "1.5KiB": 1536, "0": 0} {
		if got := Size(-1); got.Set(text) != nil || got != want {
			t.Errorf("%q is %d, want %d", text, got, want)
		}
	}
	// 1,5GB is 1.5 to some and 15 to a lax parser.
	for _, text := range []string{"", "12x", "-1", "1,5GB", "MiB", "1e3", "9EiB", "1.2.3"} {
		if err := new(Size).Set(text); err == nil || !strings.Contains(err.Error(), "256MiB") {
			t.Errorf("%q gave %v, want an error with an example", text, err)
		}
	}
}

func TestTimes(t *testing.T) {
	for text, want := range map[string]time.Duration{"1.5s": 1500 * time.Millisecond, " 200MS ": 200 * time.Millisecond, "1m30s": 90 * time.Second} {
		if got := (Time{}); got.Set(text) != nil || got.Duration != want {
			t.Errorf("%q is %v, want %v", text, got, want)
		}
	}
	for _, text := range []string{"", "5", "12x", "-1s", "1,5s", "9999999h"} {
		if err := new(Time).Set(text); err == nil || !strings.Contains(err.Error(), "1.5s") {
			t.Errorf("%q gave %v, want an error with an example", text, err)
		}
	}
}

func FuzzNothingReadsAsNegative(f *testing.F) {
	f.Add("256MiB")
	f.Add("1.5s")
	f.Add("9223372036854775807")
	f.Fuzz(func(t *testing.T, text string) {
		var size Size
		var d Time
		if size.Set(text) == nil && size < 0 || d.Set(text) == nil && d.Duration < 0 {
			t.Errorf("%q is %d or %v", text, size, d)
		}
	})
}
