package tunnel

import (
	"bytes"
	"io"
	"testing"
	"testing/iotest"
)

func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02hi\x00\x00\x00\x00\xff\xff\xff\xfe\x7f\xff\xff\xffcut"))
	f.Add(bytes.Repeat([]byte("long"), bufferBytes))
	f.Fuzz(func(t *testing.T, content []byte) {
		var stream, got bytes.Buffer
		if receive(bytes.NewReader(content), func(p []byte) { got.Write(p) }, func(uint32) {}) == nil || got.Len() > len(content) {
			t.Fatalf("%d bytes of anything gave %d", len(content), got.Len())
		}
		got.Reset()
		if err := send(&stream, bytes.NewReader(content)); err != nil {
			t.Fatal(err)
		}
		ends := 0
		err := receive(iotest.HalfReader(&stream), func(p []byte) { got.Write(p) }, func(uint32) { ends++ })
		if err != io.EOF || ends != 1 || !bytes.Equal(got.Bytes(), content) { //nolint:errorlint // it is the reader's own
			t.Fatalf("%d bytes came back as %d, with %d ends and %v", len(content), got.Len(), ends, err)
		}
	})
}
