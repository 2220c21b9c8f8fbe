package unit

import (
	"bytes"
	"testing"
)

func FuzzFrames(f *testing.F) {
	f.Add(Frame(Reply, []byte("[1]")))
	f.Add([]byte("R\xff\xff\xff\xffcut short"))
	f.Fuzz(func(t *testing.T, data []byte) {
		const keep = 4
		r := bytes.NewReader(data)
		kind, size, err := ReadHead(r)
		if err != nil {
			return
		}
		text, err := ReadText(r, size, keep)
		if whole := int64(len(data))-5 >= size; whole != (err == nil) || len(text) > keep {
			t.Fatalf("got %q and %v from %q", text, err, data)
		}
		if err == nil && !bytes.HasPrefix(data, append(Head(kind, size), text...)) {
			t.Errorf("got %c, %d and %q from %q", kind, size, text, data)
		}
	})
}
