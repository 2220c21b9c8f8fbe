package layer

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAttributesSurviveAndOverlaysMarksDoNot(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	must(t, unpack(t, from, UnpackOptions{}, stream(t, dir("d"), file("d/f", "text"), file("holes", string(make([]byte, 2*block))))))
	want := map[string]string{"user.a=b&c": "\x00\xff\n", "user.empty": "", "user.overlay.redirect": "/etc"}
	for _, path := range []string{"d", "d/f", "holes"} {
		for name, value := range want {
			must(t, unix.Setxattr(filepath.Join(from, path), name, []byte(value), 0))
		}
	}
	must(t, errors.Join(os.Chmod(from+"/d/f", 0), os.Mkdir(to+"/d", 0o755), unix.Setxattr(to+"/d", "user.stale", nil, 0)))
	packed := pack(t, from, PackOptions{Attrs: true})
	must(t, unpack(t, to, UnpackOptions{Attrs: true, KeepAccess: true}, packed))
	want["user.stale"] = ""
	for _, path := range []string{"d", "d/f", "holes"} {
		for name, value := range want {
			got := make([]byte, 16)
			n, err := unix.Getxattr(filepath.Join(to, path), name, got)
			if kept := name != "user.stale" && name != "user.overlay.redirect"; kept != (err == nil) || kept && string(got[:n]) != value {
				t.Errorf("%s has %s as %q: %v", path, name, got, err)
			}
		}
	}
	if bytes.Contains(pack(t, from, PackOptions{}), []byte(attrsRecord)) {
		t.Error("attributes were packed unasked")
	}
	forged := bytes.ReplaceAll(packed, []byte("user.a%3Db%26c"), []byte("user.overlay.x"))
	if err := unpack(t, t.TempDir(), UnpackOptions{Attrs: true}, forged); !errors.Is(err, ErrInvalid) {
		t.Errorf("a forged mark gave %v", err)
	}
	for attrs, valid := range map[Attrs]bool{"user.x=y": true, "user.overlay.opaque=y": false, "security.capability=y": false, "user.x=y&user.x=z": false} {
		if attrs.valid() != valid {
			t.Errorf("%s is valid: %t", attrs, !valid)
		}
	}
	must(t, unix.Setxattr(from+"/holes", "user.large", []byte(strings.Repeat("x", maxAttrBytes-attrBytes)), 0))
	if err := NewWriter(io.Discard).Pack(t.Context(), open(t, from), PackOptions{Attrs: true}); !errors.Is(err, ErrAttrsTooLarge) {
		t.Errorf("large attributes gave %v", err)
	}
}
