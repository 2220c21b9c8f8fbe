package engine

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestEndsKeepTheHeadAndTheTailHoweverTheyArrive(t *testing.T) {
	stream := strings.Repeat("ab门cdé😀fghijkl", 5)
	for size := 1; size <= len(stream)+1; size++ {
		head, tail := stream, ""
		if size < len(stream) {
			head, tail = stream[:size/2], stream[len(stream)-(size-size/2):]
		}
		want := strings.ToValidUTF8(head, "") + strings.ToValidUTF8(tail, "")
		for _, piece := range []int{1, 7, len(stream)} {
			e := newEnds(nil, int64(size))
			for rest := stream; rest != ""; rest = rest[min(piece, len(rest)):] {
				if err := e.add([]byte(rest[:min(piece, len(rest))])); err != nil {
					t.Fatal(err)
				}
			}
			spans, err := e.spans()
			if got, _ := e.buffer.Bytes(spans...); err != nil || string(got) != want || !utf8.Valid(got) {
				t.Fatalf("%d bytes in pieces of %d: got %q, want %q: %v", size, piece, got, want, err)
			}
		}
	}
}
