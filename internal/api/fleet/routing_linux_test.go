package fleet_test

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
)

func TestARequestReachesAWorkerThatCanRunIt(t *testing.T) {
	t.Parallel()
	f := start(t, "")
	f.worker(`providers = ["quickjs"]`)
	f.worker(native + `languages.shout = {command = "cat", file = "main.shout", run = ["{command}", "{file}"]}`)
	c := f.client(f.gateway(""), f.gateway(""))
	info, err := c.Info(t.Context())
	check(t, err)
	if len(info.Providers) != 2 || strings.Count(info.PublicKey, "BEGIN") != 2 {
		t.Errorf("Info has the providers %v and the keys\n%s", info.Providers, info.PublicKey)
	}
	js, seen := brig.Request{Language: "JS", Code: "console.log(1)"}, map[string]bool{}
	eventually(t, "both workers took a turn", func() bool {
		seen[prints(t, c.Run, js, "1\n").Provider] = true
		return len(seen) == 2
	})
	js.MinimumIsolation = brig.TierContainer
	for range 6 {
		prints(t, c.Run, js, "1\n") // the client checks the tier
		prints(t, c.Run, shell("echo 1"), "1\n")
		prints(t, c.Run, brig.Request{Language: "shout", Code: "HI"}, "HI")
	}
	js.MinimumIsolation = brig.TierVM
	_, err = c.Run(t.Context(), js)
	wantError(t, err, brig.ErrInsufficientIsolation, "no worker meets it", true)
}

func TestAFullWorkerDeclinesAndAnotherRunsIt(t *testing.T) {
	t.Parallel()
	f := start(t, "")
	one, other := f.worker(native+"server.max_runs = 1"), f.worker(native+"server.max_runs = 1")
	c, patient := f.client(f.gateway(`server.queue_wait = "100ms"`)), f.gateway(`server.queue_wait = "5m"`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	begin(ctx, t, f.client(patient).Run, "sleep 999")
	for range 8 {
		prints(t, f.client(patient).Run, shell("echo 1"), "1\n")
	}
	begin(ctx, t, f.client(patient).Run, "sleep 999")
	_, err := c.Run(t.Context(), shell("echo 1"))
	wantError(t, err, brig.ErrAtCapacity, "runs going", true)

	// Cancelling reaches the workers, and frees their places.
	cancel()
	reaches(t, one, "brig_runs_active 0")
	reaches(t, other, "brig_runs_active 0")
	prints(t, c.Run, shell("echo 1"), "1\n")
}

func TestWorkersCheckTheCallerAndSignWithTheirOwnKeys(t *testing.T) {
	t.Parallel()
	f := start(t, "")
	f.worker(native + `fleet.callers = ["test", "friend"]`)
	g := f.gateway("")
	as := func(name string) *client.Client {
		token, err := g.AddToken(name)
		check(t, err)
		c, err := g.Client(client.WithToken(token))
		check(t, err)
		return c
	}
	_, err := as("stranger").Run(t.Context(), shell("echo 1"))
	wantError(t, err, brig.ErrForbidden, `"stranger"`, true)
	friend := as("friend")
	s, err := friend.OpenSession(t.Context(), brig.SessionRequest{})
	check(t, err)
	_, err = f.client(g).Session(t.Context(), s.ID(), "")
	wantError(t, err, brig.ErrNotFound, "no session", true)

	f.worker(native)
	_, err = as("newcomer").Run(t.Context(), shell("echo 1"))
	wantError(t, err, brig.ErrInternal, "not among the trusted keys", false)
}

func TestAKeyFindsOneSessionThroughAnyGateway(t *testing.T) {
	t.Parallel()
	f := start(t, "")
	f.worker(native)
	f.worker(native)
	gateways := []*client.Client{f.client(f.gateway("")), f.client(f.gateway(""))}
	var ids sync.Map
	openAll := func() {
		var group sync.WaitGroup
		for i := range 12 {
			group.Go(func() {
				key := strconv.Itoa(i / 2)
				s, err := gateways[i%2].OpenSession(t.Context(), brig.SessionRequest{Key: key})
				if err != nil {
					t.Error(err)
				} else if first, _ := ids.LoadOrStore(key, s.ID()); first != s.ID() {
					t.Errorf("one key has the sessions %s and %s", first, s.ID())
				}
			})
		}
		group.Wait()
	}
	openAll()
	f.worker(native) // which now comes first for some keys
	openAll()
}

func TestStreamsAndFilesLargerThanAMessage(t *testing.T) {
	t.Parallel()
	f := start(t, "max_payload: 16KB\n")
	f.worker(native)
	c := f.client(f.gateway(""), f.gateway(""))
	content := make([]byte, 3<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	var streamed bytes.Buffer
	req := shell("tee copy")
	req.StdinBytes, req.Collect, req.Live.Stdout = content, []string{"copy"}, &streamed
	res, err := c.Run(t.Context(), req)
	check(t, err)
	if !bytes.Equal(streamed.Bytes(), content) || !bytes.Equal(res.Files[0].Bytes, content) {
		t.Error("the run's output is not its input")
	}

	s, err := c.OpenSession(t.Context(), brig.SessionRequest{})
	check(t, err)
	check(t, s.WriteFile(t.Context(), "file", bytes.NewReader(content)))
	file, err := s.ReadFile(t.Context(), "file")
	check(t, err)
	defer file.Close()
	got, err := io.ReadAll(file)
	if err != nil || !bytes.Equal(got, content) {
		t.Errorf("%d bytes came back, with %v", len(got), err)
	}
}
