package replica

import (
	"bytes"
	"encoding/binary"
	"io"
	"strings"
	"testing"
)

const smaps = `00400000-00402000 r-xp 00000000 fe:00 7      /usr/bin/a python
Anonymous:             0 kB
00402000-00403000 rw-p 00000000 00:00 0      [heap]
Anonymous:             4 kB
7f0000000000-7f0000002000 r-xp 00000000 00:00 0      [vdso]
7ffd00000000-7ffd00008000 rw-p 00000000 00:00 0      [stack]
Anonymous:             8 kB
VmFlags: rd wr gd
`

var sound = strings.Join([]string{"4096 4096 0 0", "3 (py) S" + strings.Repeat(" 4096", 49), "0000", "7 8 9 /usr/bin/a python", smaps, "4202496 4096"}, "\x00")

type ones struct{}

func (ones) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte{1}, len(p))), nil }

// captureOf talks to a Python that gives the description, and whose memory has no end.
func captureOf(text string) (*Image, error) {
	said := binary.NativeEndian.AppendUint64([]byte{stopped}, uint64(len(text)))
	image, err := Capture(struct {
		io.Reader
		io.Writer
	}{io.MultiReader(bytes.NewReader(said), strings.NewReader(text), ones{}), io.Discard}, 1<<20)
	if err == nil {
		image.Memory.Close()
	}
	return image, err
}

func TestWhatCannotBeCopiedIsRefused(t *testing.T) {
	if image, err := captureOf(sound); err != nil || image.Bytes < 9*page {
		t.Fatalf("the sound one gave %+v and %v", image, err)
	}
	for why, change := range map[string][2]string{
		"shared memory":         {"00403000 rw-p", "00403000 rw-s"},
		"a replaced file":       {"python\nAnon", "python (deleted)\nAnon"},
		"too much memory":       {"00402000-00403000", "00402000-10403000"},
		"a mapping over brig's": {"00402000-00403000", "00402000-2000000000"},
		"mappings that overlap": {"00402000-00403000", "00401000-00403000"},
	} {
		if _, err := captureOf(strings.Replace(sound, change[0], change[1], 1)); err == nil {
			t.Errorf("%s was copied", why)
		}
	}
}

func FuzzCapture(f *testing.F) {
	f.Add(sound)
	f.Fuzz(func(t *testing.T, text string) {
		if image, err := captureOf(text); err == nil && image.Bytes > 2<<20+100*int64(len(text)) {
			t.Errorf("the image takes %d bytes", image.Bytes)
		}
	})
}
