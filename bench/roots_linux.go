package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

// firstCommand times a session from its opening to the end of its first command.
func (b *bench) firstCommand(name string, runner brig.Runner, req brig.SessionRequest) contender {
	return contender{name: name, value: func() (float64, error) {
		started := time.Now()
		session, err := runner.OpenSession(b.ctx, req)
		if err != nil {
			return 0, err
		}
		res, err := session.Run(b.ctx, brig.Request{Argv: []string{"/usr/bin/true"}})
		took := time.Since(started)
		if _, _ = session.Close(b.ctx); err == nil && res.Status != brig.OK {
			err = fmt.Errorf("the status is %s: %s", res.Status, res.Stderr)
		}
		time.Sleep(50 * time.Millisecond) // its sandbox is taken apart in the background
		return took.Seconds() * 1000, err
	}}
}

func writableSession(b *bench) error {
	if os.Geteuid() != 0 {
		b.note("left out: a disk and Docker's engine need root")
		return nil
	}
	if !b.hasTools("dockerd", "docker") {
		return nil
	}
	root := b.smallRoot()
	b.check(exec.Command("sh", "-ec", `head -c 1000000000 /dev/zero >"$0/large"; tar -C "$0" -cf "$0.tar" .; rm "$0/large"`, root).Run())
	engine, err := walltest.StartEngine(nil)
	b.check(err)
	b.cleanup(func() { _ = engine.Stop() })
	_, err = engine.Docker("import", root+".tar", "bench")
	b.check(err)
	b.check(exec.Command(b.binary("brig"), "image", "import", root+".tar", "--name", "bench").Run())
	b.check(exec.Command("sync").Run())

	docker := contender{name: "docker run --rm", value: func() (float64, error) {
		started := time.Now()
		_, err := engine.Docker("run", "--rm", "--network=none", "bench", "/usr/bin/true")
		return time.Since(started).Seconds() * 1000, err
	}}
	req := brig.SessionRequest{Image: "bench", Writable: true}
	t := b.sample("from nothing to the end of a first command, on a 1 GB image", "ms", docker,
		b.firstCommand("native", b.native(), req), b.firstCommand("gvisor", b.runner(`providers = ["gvisor"]`), req))
	b.atMost("a writable native session, over docker run", t.row("native").Ratio, 0.15)
	return nil
}

func largeWorkspace(b *bench) error {
	empty, large := b.tempDir(), b.tempDir()
	for i := range 50_000 {
		dir := filepath.Join(large, strconv.Itoa(i/100))
		b.check(os.MkdirAll(dir, 0o755))
		b.check(os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), []byte("text\n"), 0o644))
	}
	b.check(exec.Command("sync").Run())
	runner := b.native()
	t := b.sample("opening a workspace, and a first command", "ms",
		b.firstCommand("empty", runner, brig.SessionRequest{Workspace: empty}), b.firstCommand("50,000 files", runner, brig.SessionRequest{Workspace: large}))
	b.atMost("50,000 files, over none", t.row("50,000 files").Ratio, 2)
	return nil
}

// suiteInside runs the tests of a package of Go's standard library, which read and write files.
func suiteInside(b *bench) error {
	if !b.hasTools("go") {
		return nil
	}
	dir := b.tempDir()
	const script = `cp -r "$(go env GOROOT)/src/archive/zip/testdata" . && go test -c -o suite archive/zip`
	build := exec.Command("sh", "-ec", script)
	build.Dir = dir
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	argv := []string{"sh", "-c", "./suite -test.short -test.count=3"}
	outside := contender{name: "outside", run: func() error {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir = dir
		return cmd.Run()
	}}
	t := b.compare("the tests of Go's archive/zip", outside, b.request("in a workspace", b.native(), brig.Request{Argv: argv, Workspace: dir, Limits: unhurried}))
	b.atMost("inside, with the sandbox's start and its list of changes, over outside", t.row("in a workspace").Ratio, 1.1)
	return nil
}

func download(b *bench) error {
	if !b.hasTools("curl") {
		return nil
	}
	const size = 500e6
	piece := strings.Repeat("x", 1e6)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(size))
		for range int(size / 1e6) {
			_, _ = io.WriteString(w, piece)
		}
	}))
	defer server.Close()
	daemon, runner := b.daemon(fmt.Sprintf("providers = ['native']\nnetworks.lab = {allow = [%q], callers = ['*']}", server.Listener.Addr()))
	argv := []string{"curl", "-sSf", "-o", "/dev/null", server.URL}
	_, err := b.expect(runner, brig.Request{Argv: []string{"true"}, Networks: []string{"lab"}}, brig.OK)
	b.check(err)
	before := b.peakMegabytes(daemon)
	t := b.compare("500 MB", b.process("curl, directly", argv...), b.request("curl, in a run", runner, brig.Request{Argv: argv, Networks: []string{"lab"}, Limits: unhurried}))
	b.atMost("in a run, over directly", t.row("curl, in a run").Ratio, 4)
	b.atMost("MB that the daemon's peak memory rose", b.peakMegabytes(daemon)-before, 16)
	return nil
}
