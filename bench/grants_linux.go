package main

import (
	_ "embed"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig"
)

//go:embed grants.py
var grantCalls string

const grantAPIRole = "bench-grant-api"

func init() {
	if os.Args[0] == grantAPIRole {
		serveGrantAPI()
	}
}

// grantAPI starts an API that answers at once, which is the worst case for the ratio. It has a process of
// its own, since sharing the broker's would spare the broker a wake-up on every call.
func (b *bench) grantAPI() (url string) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	b.check(err)
	defer listener.Close()
	socket, err := listener.File()
	b.check(err)
	defer socket.Close()
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{grantAPIRole}, ExtraFiles: []*os.File{socket}}
	lifeline, err := cmd.StdinPipe()
	b.check(err)
	b.check(cmd.Start())
	b.cleanup(func() { lifeline.Close(); _ = cmd.Wait() })
	return "http://" + listener.Addr().String()
}

func serveGrantAPI() {
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		panic(err)
	}
	go func() {
		panic(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"id": %q}`, path.Base(req.URL.Path))
		})))
	}()
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

func grants(b *bench) error {
	const calls = "200"
	api := b.grantAPI()
	runner := b.runner(fmt.Sprintf(`
		providers = ["native"]
		[grants.api]
		base_url = %q
		routes = ["GET /items/*"]
		credential = {type = "jwt", secret_file = %q}
	`, api, b.file("secret", []byte("a-fake-signing-key-for-the-benchmark"))))
	python, err := b.expect(runner, brig.Request{Language: "python", Code: "import sys; print(sys.executable, end='')"}, brig.OK)
	b.check(err)

	direct := contender{name: "http.client, directly", value: func() (float64, error) {
		out, err := exec.CommandContext(b.ctx, python.Stdout, "-c", grantCalls, "http.client", calls, api).Output()
		if err != nil {
			return 0, err
		}
		return strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
	}}
	through := func(client string) contender {
		return contender{name: client + ", in a run", value: func() (float64, error) {
			res, err := b.expect(runner, brig.Request{Language: "python", Code: grantCalls, Args: []string{client, calls}, Grants: []string{"api"}}, brig.OK)
			if err != nil {
				return 0, err
			}
			return strconv.ParseFloat(strings.TrimSpace(res.Stdout), 64)
		}}
	}
	t := b.sample("the calls alone, on one kept connection", "ms", direct, through("http.client"), through("host"))
	b.atMost("the same client in a run, over directly", t.row("http.client, in a run").Ratio, 2.5)
	b.atMost("host in a run, over directly", t.row("host, in a run").Ratio, 2.5)
	return nil
}
