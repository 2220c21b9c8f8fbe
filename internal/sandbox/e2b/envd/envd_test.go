package envd

import (
	"bytes"
	"errors"
	"io"
	"testing"
)

func FuzzRead(f *testing.F) {
	f.Add(Envelope(Reply{Event{Data: &Output{Stdout: []byte("hi")}}}))
	f.Add(End(&Error{"not_found", "gone"}))
	f.Add([]byte{0, 255, 255, 255, 255})
	f.Fuzz(func(t *testing.T, data []byte) {
		_ = Read(bytes.NewReader(data), new(Reply))

		whole := Envelope(Output{Stdout: data})
		var back Output
		if err := Read(bytes.NewReader(whole), &back); err != nil || !bytes.Equal(back.Stdout, data) {
			t.Fatalf("%q came back as %q, %v", data, back.Stdout, err)
		}
		if err := Read(bytes.NewReader(whole[:len(whole)-1]), &back); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("a cut message gave %v", err)
		}
	})
}
