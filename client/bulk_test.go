//go:build linux

package client_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestLargeContentDoesNotGrowTheDaemon(t *testing.T) {
	d, c := native(t, "")
	daemontest.CheckBulk(t, c, d)
}

func TestACompilerSeesEachLargeFile(t *testing.T) {
	testenv.Tool(t, "gcc", "apt install gcc")
	_, c := native(t, "")
	for want, digit := range []string{"0", "1"} {
		res, err := c.Run(t.Context(), brig.Request{
			Language: "c", Code: "#include \"n.h\"\nint main() { return N; }",
			Files: []brig.File{{Path: "/box/n.h", Text: strings.Repeat(" ", 200_000) + "#define N " + digit}},
		})
		if check(t, err); res.ExitCode != want || res.Status == brig.CompileError {
			t.Errorf("want the exit code %d, got %d and %q", want, res.ExitCode, res.Stderr)
		}
	}
}

func TestAProblemsUploadHoldsNoPlace(t *testing.T) {
	d, _ := native(t, "[server]\nmax_runs = 1\nmax_queue = 0\nread_timeout = \"5m\"\n")
	archive, sender := io.Pipe()
	req := must(http.NewRequestWithContext(t.Context(), "PUT", d.URL+"/v1/problems/slow", archive))
	req.Header.Set("Authorization", "Bearer "+d.Token)
	answered := make(chan error)
	go func() {
		reply, err := http.DefaultClient.Do(req)
		if err == nil {
			reply.Body.Close()
		}
		answered <- err
	}()
	// No socket holds this much, so the daemon has begun to read.
	must(sender.Write(make([]byte, 32<<20)))
	_, err := must(d.Client(client.WithRetries(0))).Run(t.Context(), shell("true"))
	check(t, errors.Join(err, sender.Close(), <-answered))
}
