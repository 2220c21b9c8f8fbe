package judge0

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/fleettest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

var native = []string{"--provider", "native"}

type client struct {
	*testing.T
	url, token string
}

// want makes a request, and returns the reply.
func (c client) want(route string, body any, status int, parts ...string) []byte {
	c.Helper()
	method, path, _ := strings.Cut(route, " ")
	var data []byte
	if body != nil {
		data, _ = json.Marshal(body)
	}
	req, err := http.NewRequestWithContext(c.Context(), method, c.url+base+path, bytes.NewReader(data))
	testenv.Check(c, err)
	req.Header.Set("Authorization", "Bearer "+c.token)
	reply, err := http.DefaultClient.Do(req)
	testenv.Check(c, err)
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	for _, part := range append(parts, "") {
		if reply.StatusCode != status || !strings.Contains(string(text), part) {
			c.Fatalf("%s %.300s\nwant %d and %s, got %d and %.900s", route, data, status, part, reply.StatusCode, text)
		}
	}
	return text
}

// run waits for one submission, and returns its token.
func (c client) run(id int, source string, more object, parts ...string) string {
	c.Helper()
	body := object{"language_id": id, "source_code": source}
	for name, value := range more {
		body[name] = value
	}
	var out struct{ Token string }
	testenv.Check(c, json.Unmarshal(c.want("POST /submissions/?wait=true", body, 201, parts...), &out))
	return out.Token
}

func (c client) submit(list ...object) (tokens []string) {
	c.Helper()
	var out []struct{ Token string }
	testenv.Check(c, json.Unmarshal(c.want("POST /submissions/batch", batch[object]{list}, 201), &out))
	for _, one := range out {
		tokens = append(tokens, one.Token)
	}
	return tokens
}

// outputs polls until all have run, and wants each accepted.
func (c client) outputs(tokens []string) (list []string) {
	c.Helper()
	var out batch[struct {
		Status          status `json:"status_id"`
		Stdout, Message string
	}]
	testenv.Eventually(c, "all have run", func() bool {
		text := c.want("GET /submissions/batch?fields=status_id,stdout,message&tokens="+strings.Join(tokens, ","), nil, 200)
		testenv.Check(c, json.Unmarshal(text, &out))
		return !bytes.Contains(text, []byte(`"status_id":1,`)) && !bytes.Contains(text, []byte(`"status_id":2,`))
	})
	for _, s := range out.Submissions {
		if list = append(list, s.Stdout); s.Status != accepted {
			c.Fatalf("got %+v", s)
		}
	}
	return list
}

// stamping makes each compilation of C++ differ from every other.
const stamping = `
[languages.cpp]
compile = ["sh", "-c", "exec g++ -DSTAMP=$(od -An -N8 -tu8 /dev/urandom | tr -d ' ')u -o main main.cpp"]
`

func TestJudge0OnADaemon(t *testing.T) {
	testenv.Root(t)
	var strays atomic.Int32
	unlisted := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strays.Add(1) }))
	defer unlisted.Close()
	called := make(chan string, callbackTries)
	listed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		called <- fmt.Sprint(r.Method, " ", r.URL, " ", string(body))
		http.Redirect(w, r, unlisted.URL, http.StatusTemporaryRedirect)
	}))
	defer listed.Close()
	d := daemontest.Start(t, daemontest.Options{Args: native, Config: stamping + fmt.Sprintf(
		"[judge0]\ncallbacks = [%[1]q]\nnetwork = \"site\"\n[networks.site]\nallow = [%[1]q]\ncallers = [\"*\"]\n", listed.Listener.Addr())})

	t.Run("the SDK", func(t *testing.T) { d.RunJudgeClient(t, "testdata/sdk.py") })
	t.Run("options", func(t *testing.T) { checkOptions(client{t, d.URL, d.Token}) })
	t.Run("statuses", func(t *testing.T) {
		c := client{t, d.URL, d.Token}
		c.run(46, "echo 'a  '", object{"expected_output": "a\r\n\r\n"}, `"id":3`, `"stderr":null`)
		c.run(46, "echo a", object{"expected_output": ""}, `"id":4`)
		c.run(46, "while :; do :; done", object{"cpu_time_limit": 0.05, "cpu_extra_time": 0}, `"id":5`)
		c.run(50, "a=b", nil, `"id":6`, `"compile_output":"main.c`, `"time":null`)
		c.run(46, "kill -SEGV $$", nil, `"id":7`)
		c.run(46, "yes", nil, `"id":8`)
		c.run(46, "exit 3", nil, `"id":11`, "Exited with error status 3")
		c.run(71, "x = b'x' * (100 << 20)", object{"memory_limit": 64000}, `"id":12`, "Memory limit exceeded")
		c.run(89, "", object{"additional_files": zipped("run", "true", "compile.sh", "echo broken >&2; false")}, `"id":6`, `"compile_output":"broken\n"`)
		binary := c.run(46, `printf '\xff'`, nil, "use base64_encoded=true")
		c.want("GET /submissions/"+binary, nil, 400, "use base64_encoded=true")
		c.want("GET /submissions/"+binary+"?base64_encoded=true&fields=stdout", nil, 200, `{"stdout":"/w=="}`)
		c.want("GET /submissions/"+binary+"?fields=colour", nil, 400, "invalid fields: [colour]")
		c.want("POST /submissions/batch", batch[any]{[]any{object{"language_id": 46}, 7, object{"language_id": 46, "source_code": "true"}}},
			201, `[{"source_code":["can't be blank"]},{"base":`, `},{"token":`)
	})
	t.Run("a batch compiles once", func(t *testing.T) {
		c := client{t, d.URL, d.Token}
		const source = "#include <cstdio>\nint main() { int n; scanf(\"%d\", &n); printf(\"%d %lu\", n, STAMP); }"
		list := []object{{"language_id": 54, "source_code": source + " // another", "stdin": "0"}}
		for i := 1; i <= 50; i++ {
			list = append(list, object{"language_id": 54, "source_code": source, "stdin": fmt.Sprint(i)})
		}
		outputs := c.outputs(c.submit(list...))
		_, stamp, _ := strings.Cut(outputs[1], " ")
		for i, out := range outputs {
			if (out == fmt.Sprint(i, " ", stamp)) != (i > 0) {
				t.Errorf("submission %d printed %q, and the first of the 50 has the stamp %s", i, out, stamp)
			}
		}
	})
	t.Run("a submission is its caller's", func(t *testing.T) {
		token, err := d.AddToken("other")
		testenv.Check(t, err)
		c, other := client{t, d.URL, d.Token}, client{t, d.URL, token}
		mine := c.run(46, "echo mine", nil)
		other.want("GET /submissions/"+mine, nil, 404)
		other.want("DELETE /submissions/"+mine, nil, 404)
		other.want("GET /submissions/batch?tokens="+mine+",../pending", nil, 200, `{"submissions":[null,null]}`)
		other.want("GET /submissions", nil, 200, `"submissions":[]`)
		client{t, d.URL, "wrong"}.want("GET /submissions/"+mine, nil, 401)
		c.want("GET /submissions?per_page=1", nil, 200, mine, `"next_page":2`)
		c.want("DELETE /submissions/"+mine, nil, 200, `"stdout":"bWluZQo="`)
		c.want("GET /submissions/"+mine, nil, 404)
	})
	t.Run("callbacks and the network", func(t *testing.T) {
		c := client{t, d.URL, d.Token}
		c.want("POST /submissions", object{"language_id": 46, "source_code": "true", "callback_url": unlisted.URL}, 422, "is not allowed")
		token := c.run(46, "echo hi", object{"callback_url": listed.URL + "/done?a=b"})
		if got := <-called; !strings.HasPrefix(got, "PUT /done?a=b {") || !strings.Contains(got, token) || !strings.Contains(got, `"stdout":"aGkK"`) {
			t.Errorf("the callback was %s", got)
		}
		testenv.Eventually(t, "the redirect is logged", func() bool { return strings.Contains(d.Log(), `"callback failed"`) })
		if strays.Load() > 0 {
			t.Error("a host that is not listed was called")
		}
		proxied := object{"expected_output": "yes"}
		c.run(46, "echo ${http_proxy:+yes}", proxied, `"id":4`)
		proxied["enable_network"] = true
		c.run(46, "echo ${http_proxy:+yes}", proxied, `"id":3`)
	})
}

// checkOptions covers what a gateway must pass to its worker.
func checkOptions(c client) {
	c.run(46, "sleep 100", object{"wall_time_limit": "0.2"}, `"id":5`, "wall clock")
	c.run(46, `echo a; echo b >&2; printf '[%s]' "$@"`, object{"redirect_stderr_to_stdout": true, "command_line_arguments": `x "y z" $HOME`, "number_of_runs": 2},
		`"stdout":"a\nb\n[x][y z][$HOME]"`, `"stderr":null`)
	latin1 := base64.StdEncoding.EncodeToString([]byte("#include <stdio.h>\nint main(void) { printf(\"\xe9%d\", N); }"))
	c.want("POST /submissions?wait=true&base64_encoded=true", object{"language_id": 50, "source_code": latin1, "compiler_options": "-DN=7"}, 201, `"stdout":"6Tc="`)
	c.run(89, "", object{"stdin": "in", "additional_files": zipped(
		"compile", "\ufeffcp lib/a made\r\nchmod +x made\r\n", "run", "./made\r\n", `lib\a`, "#!/bin/sh\ncat\n")}, `"id":3`, `"stdout":"in"`)
}

func TestSubmissionsOutliveTheirDaemon(t *testing.T) {
	testenv.Root(t)
	first := daemontest.Start(t, daemontest.Options{Args: native, Home: t.TempDir(),
		Config: "[server]\ndrain = \"100ms\"\n[judge0]\njobs = 1\nmax_queue = 3\n[languages.bash]\nenv = {HOLD = \"1000\"}\n"})
	c := client{t, first.URL, first.Token}
	held := func(text string) object {
		return object{"language_id": 46, "source_code": "sleep ${HOLD:-0}; cat", "stdin": text, "wall_time_limit": 1000}
	}
	done := c.run(46, "echo done", nil)
	tokens := c.submit(held("running"), held("waiting"))
	testenv.Eventually(t, "one runs", func() bool {
		return bytes.Contains(c.want("GET /submissions/"+tokens[0], nil, 200), []byte("Processing"))
	})
	c.want("DELETE /submissions/"+tokens[1], nil, 400, "In Queue")
	c.want("POST /submissions/batch", batch[object]{[]object{held(""), held(""), held("")}}, 503, "queue is full")
	testenv.Check(t, first.Process.Signal(syscall.SIGTERM))
	testenv.Check(t, first.Wait())

	c.url = daemontest.Start(t, daemontest.Options{Args: native, Home: first.Home, Token: first.Token, Config: "[judge0]\njobs = 1\nmax_stored = \"64KiB\"\n"}).URL
	if got := strings.Join(c.outputs(append(tokens, done)), " "); got != "running waiting done\n" {
		t.Errorf("got %q", got)
	}

	loud := object{"language_id": 46, "source_code": "head -c 200000 /dev/zero"}
	tokens = c.submit(loud, loud)
	c.outputs(tokens[:1])
	testenv.Eventually(t, "the second has no room", func() bool {
		return bytes.Contains(c.want("GET /submissions/"+tokens[1], nil, 200), []byte("max_stored"))
	})
	c.want("POST /submissions", loud, 503, "max_stored")
}

func TestJudge0OnGateways(t *testing.T) {
	testenv.Root(t)
	testenv.Tool(t, "nats-server", "nats-server")
	f, err := fleettest.Launch(testenv.Binary(t, "brig"), "")
	testenv.Check(t, err)
	t.Cleanup(f.Stop)
	_, err = f.Worker(daemontest.Options{Args: native})
	testenv.Check(t, err)
	one, err := f.Gateway(daemontest.Options{})
	testenv.Check(t, err)
	two, err := f.Gateway(daemontest.Options{})
	testenv.Check(t, err)
	first, second := client{t, one.URL, one.Token}, client{t, two.URL, two.Token}
	checkOptions(first)

	tokens := first.submit(object{"language_id": 46, "source_code": "sleep 0.5; echo adopted"})
	_ = one.Process.Kill()
	_ = one.Wait()
	if got := second.outputs(tokens); got[0] != "adopted\n" {
		t.Errorf("got %q", got)
	}
}
