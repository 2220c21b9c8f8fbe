package guest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

type tally struct{ atomic.Int64 }

func (t *tally) Read(p []byte) (int, error) {
	t.Add(int64(len(p)))
	return len(p), nil
}

func TestUnreadInputStaysWithinTheAgentsAllowance(t *testing.T) {
	l := startLocal(t, Options{Spec: provider.Spec{Kept: true}, Meter: idle{}, Patience: time.Minute}, nil)
	var sent tally
	for range 64 {
		cmd := shell("")
		cmd.Argv, cmd.Stdin = []string{"sleep", "999"}, &sent
		_, err := l.Start(t.Context(), cmd)
		must(t, err)
	}
	eventually(t, "the shared room to be used up", func() bool { return len(l.lent) == sharedPieces })

	// One that does read is not held up by them, and loses nothing.
	input := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(input)
	cmd := shell("sha256sum")
	cmd.Stdin = iotest.HalfReader(bytes.NewReader(input))
	if _, got := l.run(cmd); !strings.HasPrefix(got, fmt.Sprintf("%x", sha256.Sum256(input))) {
		t.Errorf("the input arrived as %q", got)
	}
	if taken := sent.Load(); taken > MemoryBytes*2/3 {
		t.Errorf("%d bytes were taken for commands that read nothing", taken)
	}
	must(t, l.SignalAll(t.Context(), sigKill))
	eventually(t, "the shared room to come back", func() bool { return len(l.lent) == 0 })
}

func TestFileOfInputHasItsOwnRoomWhileItsCommandRuns(t *testing.T) {
	const size = 5 << 20
	var rooms []int64
	var refusal error
	l := startLocal(t, Options{Spec: provider.Spec{Kept: true}, Patience: time.Minute, Room: func(extra int64) error {
		rooms = append(rooms, extra)
		return refusal
	}}, nil)
	cmd := shell("stat -L -c '%s %F' /dev/stdin")
	cmd.Stdin, cmd.StdinFile = bytes.NewReader(make([]byte, size)), true
	if _, got := l.run(cmd); got != fmt.Sprintln(size, "regular file") || !slices.Equal(rooms[len(rooms)-2:], []int64{size, 0}) {
		t.Errorf("got %q, with the rooms %v", got, rooms)
	}

	// Input that does not arrive whole starts nothing.
	cmd.Argv = []string{"touch", "ran"}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	broken := errors.New("broken")
	for _, c := range []struct {
		input         io.Reader
		refusal, want error
	}{
		{io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken)), nil, broken},
		{&tally{}, syscall.ENOSPC, syscall.ENOSPC},
		{cancelling(cancel), nil, context.Canceled},
	} {
		cmd.Stdin, refusal = c.input, c.refusal
		if _, err := l.Start(ctx, cmd); !errors.Is(err, c.want) || !brig.NothingRan(err) || rooms[len(rooms)-1] != 0 {
			t.Errorf("want %v and no room, got %v and %v", c.want, err, rooms)
		}
	}
	if _, got := l.run(shell("readlink /proc/self/fd/0")); got != "/dev/null\n" {
		t.Errorf("no input is %q", got)
	}
	if _, err := os.Stat(filepath.Join(l.dir, "ran")); err == nil {
		t.Error("a command ran without all of its input")
	}
}

type cancelling func()

func (cancel cancelling) Read([]byte) (int, error) {
	cancel()
	return 0, io.EOF
}

func TestAgentOutlastsSignalsThatCanBeCaught(t *testing.T) {
	if _, got := kept(t).run(shell("for s in ILL TRAP BUS FPE SEGV SYS STKFLT; do kill -$s $PPID; done; sleep 0.1; echo alive")); got != "alive\n" {
		t.Errorf("got %q", got)
	}
}
