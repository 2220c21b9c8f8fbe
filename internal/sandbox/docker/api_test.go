package docker

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
)

const frames = "\x01\x00\x00\x00\x00\x00\x00\x02ab\x02\x00\x00\x00\x00\x00\x00\x01!\x01\x00\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x01c"

func TestAttachedStreamsAreToldApart(t *testing.T) {
	var stderr bytes.Buffer
	stdout, err := io.ReadAll(&demultiplexer{from: iotest.OneByteReader(bytes.NewBufferString(frames)), stderr: &stderr})
	if string(stdout) != "abc" || stderr.String() != "!" || err != nil {
		t.Errorf("got %q and %q, %v", stdout, stderr.String(), err)
	}
}

func FuzzDemultiplexer(f *testing.F) {
	f.Add([]byte(frames))
	f.Fuzz(func(t *testing.T, data []byte) {
		var stderr bytes.Buffer
		stdout, _ := io.ReadAll(&demultiplexer{from: bytes.NewReader(data), stderr: &stderr})
		if len(stdout)+stderr.Len() > max(0, len(data)-8) {
			t.Errorf("%d bytes became %d and %d", len(data), len(stdout), stderr.Len())
		}
	})
}

func TestOnlyARecentKillForMemoryExplainsADeath(t *testing.T) {
	for history, want := range map[string]bool{
		"oom 1, die 2, destroy 3": true, "die 1, oom 2, destroy 3": true, "oom 1, oom 60, die 61": true,
		"die 1, destroy 2": false, "oom 1, die 60, destroy 61": false, "oom 1": false,
	} {
		var events bytes.Buffer
		for event := range strings.SplitSeq(history, ", ") {
			action, second, _ := strings.Cut(event, " ")
			fmt.Fprintf(&events, `{"Action": %q, "timeNano": %s000000000}`, action, second)
		}
		if diedOfMemory(&events) != want {
			t.Errorf("%s: want %t", history, want)
		}
	}
}

func TestHostFollowsTheDockerCommand(t *testing.T) {
	dir := t.TempDir()
	meta := filepath.Join(dir, "contexts", "meta", fmt.Sprintf("%x", sha256.Sum256([]byte("desktop"))))
	if err := errors.Join(os.MkdirAll(meta, 0o700), os.WriteFile(dir+"/config.json", []byte(`{"currentContext": "desktop"}`), 0o600),
		os.WriteFile(meta+"/meta.json", []byte(`{"Endpoints": {"docker": {"Host": "unix:///context"}}}`), 0o600)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("DOCKER_CONFIG", dir)
	for _, c := range []struct{ configured, variable, context, want string }{
		{"unix:///file", "unix:///variable", "", "unix:///file"},
		{"", "unix:///variable", "", "unix:///variable"},
		{"", "", "", "unix:///context"},
		{"", "", "absent", ""},
	} {
		t.Setenv("DOCKER_HOST", c.variable)
		t.Setenv("DOCKER_CONTEXT", c.context)
		if got, err := findHost(c.configured); got.host != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestVersion1ChoiceIsRead(t *testing.T) {
	if image, err := (Config{Home: "testdata/v1"}).image(); image != "python:3.13-slim" || err != nil {
		t.Errorf("got %q, %v", image, err)
	}
}
