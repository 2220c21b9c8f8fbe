//go:build linux

package client_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/cli/audit"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/receipt"
)

func readiness(d *daemontest.Daemon) int {
	reply := must(http.Get(d.URL + "/readyz"))
	defer reply.Body.Close()
	return reply.StatusCode
}

func TestWithNoProviderNothingRuns(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Options{})
	c := must(d.Client())
	_, err := c.Run(t.Context(), shell("true"))
	wantError(t, err, brig.ErrDisabled, "no provider", true)
	_, err = c.OpenSession(t.Context(), brig.SessionRequest{})
	wantError(t, err, brig.ErrDisabled, "no provider", true)
	if readiness(d) != 503 {
		t.Error("it is ready")
	}
}

func TestARequestGetsTheFirstProviderThatMeetsItsFloor(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, daemontest.Options{
		Args:   []string{"--provider", "quickjs,native"},
		Config: "languages.javascript.command = 'builtin'\nsessions.per_caller = 1",
	})
	req := brig.Request{Language: "javascript", Code: "0"}
	for floor, want := range map[brig.Tier]string{brig.TierNone: "quickjs", brig.TierContainer: "native"} {
		if res := must(must(d.Client(client.WithMinimumIsolation(floor))).Run(t.Context(), req)); res.Provider != want {
			t.Errorf("with the floor %s, %s ran it", floor, res.Provider)
		}
	}
	_, err := must(d.Client(client.WithMinimumIsolation(brig.TierKernel))).Run(t.Context(), req)
	wantError(t, err, brig.ErrInsufficientIsolation, `"container"`, true)

	c := must(d.Client(client.WithRetries(0)))
	must(c.OpenSession(t.Context(), brig.SessionRequest{}))
	_, err = c.OpenSession(t.Context(), brig.SessionRequest{})
	wantError(t, err, brig.ErrAtCapacity, "ceiling", true)
	must(must(d.Client(client.WithToken(must(d.AddToken("other"))))).OpenSession(t.Context(), brig.SessionRequest{}))
}

func TestTokensChangeWithoutARestart(t *testing.T) {
	t.Parallel()
	d, _ := native(t, "")
	token := func(args ...string) string {
		cmd := exec.Command(testenv.Binary(t, "brig"), append([]string{"token"}, args...)...)
		cmd.Env = []string{"BRIG_HOME=" + d.Home}
		return string(must(cmd.Output()))
	}
	c := must(d.Client(client.WithToken(token("add", "late"))))
	res := must(c.Run(t.Context(), shell("true")))
	if record := must(must(receipt.ParseKeys([]byte(d.PublicKey))).VerifyResult(res)); record.Caller != "late" {
		t.Errorf("the caller is %q", record.Caller)
	}
	token("revoke", "late")
	_, err := c.Run(t.Context(), shell("true"))
	wantError(t, err, brig.ErrUnauthenticated, "revoked", true)
}

func TestSIGTERMDrainsAndASecondOneStops(t *testing.T) {
	t.Parallel()
	d, c := native(t, "")
	short, endless := begin(t.Context(), c, "sleep 0.3"), begin(t.Context(), c, "sleep 999")
	check(t, d.Process.Signal(syscall.SIGTERM))
	for readiness(d) == 200 {
		time.Sleep(5 * time.Millisecond)
	}
	_, err := must(d.Client(client.WithRetries(0))).Run(t.Context(), shell("true"))
	wantError(t, err, brig.ErrDisabled, "shutting down", true)
	check(t, <-short)
	check(t, d.Process.Signal(syscall.SIGTERM))
	wantError(t, <-endless, brig.ErrDisabled, "during the call", false)
	check(t, d.Wait())
}

func TestAPrivateDaemonServesItsParentAndEndsWithIt(t *testing.T) {
	t.Parallel()
	d, _ := native(t, "") // for a home that has another token
	cmd := exec.Command(testenv.Binary(t, "brig"), "serve", "--private", "--provider", "native")
	cmd.Env = append(os.Environ(), "BRIG_HOME="+d.Home)
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	check(t, cmd.Start())
	defer stdin.Close()
	var told map[string]string
	check(t, json.Unmarshal(must(bufio.NewReader(stdout).ReadBytes('\n')), &told))
	_, err := must(client.New(told["url"], client.WithToken(d.Token))).Info(t.Context())
	wantError(t, err, brig.ErrUnauthenticated, "", true)
	running := begin(t.Context(), must(client.New(told["url"], client.WithToken(told["token"]), client.WithPublicKey(told["public_key"]))), "sleep 999")
	stdin.Close()
	wantError(t, <-running, brig.ErrDisabled, "during the call", false)
	check(t, cmd.Wait())
}

func TestASessionIsItsCallersAndOwners(t *testing.T) {
	t.Parallel()
	d, c := native(t, "")
	ctx := t.Context()
	const owner = " 客户 17%41\n"
	s := must(c.OpenSession(ctx, brig.SessionRequest{Owner: owner}))
	stranger := must(d.AddToken("stranger"))
	var document struct{ Paths map[string]map[string]any }
	check(t, json.Unmarshal([]byte(raw(t, d, "GET", "/openapi.json", "", "", "")), &document))
	const header = "UTF-8''%20客户%2017%2541%0A"
	tried := 0
	for path, methods := range document.Paths {
		for method := range methods {
			if !strings.HasPrefix(path, "/v1/sessions/{id}") {
				continue
			}
			path := strings.NewReplacer("{id}", s.ID(), "{path}", "a", "{process}", "1").Replace(path)
			for _, who := range [][2]string{{stranger, header}, {d.Token, ""}, {d.Token, "客户 17A"}} {
				if got := raw(t, d, strings.ToUpper(method), path, who[0], who[1], "{}"); !strings.Contains(got, `"not_found"`) || !strings.Contains(got, "no session") {
					t.Errorf("%s %s as %q: %s", method, path, who[1], got)
				}
				tried++
			}
		}
	}
	if got := raw(t, d, "GET", "/v1/sessions/"+s.ID(), d.Token, header, ""); tried < 30 || !strings.Contains(got, `"container"`) {
		t.Errorf("after %d tries its owner got %s", tried, got)
	}
	must(must(c.Session(ctx, s.ID(), owner)).Run(ctx, shell("true")))
}

func TestASnapshotIsItsCallersAndOwners(t *testing.T) {
	t.Parallel()
	d, c := native(t, "")
	ctx := t.Context()
	s := must(c.OpenSession(ctx, brig.SessionRequest{Owner: "ada"}))
	id := must(s.Snapshot(ctx, brig.SnapshotRequest{})).ID
	check(t, s.Pause(ctx))
	stranger := must(d.AddToken("stranger"))
	var document struct{ Paths map[string]map[string]any }
	check(t, json.Unmarshal([]byte(raw(t, d, "GET", "/openapi.json", "", "", "")), &document))
	tried := 0
	for path, methods := range document.Paths {
		filled := strings.NewReplacer("/v1/snapshots/{id}", "/v1/snapshots/"+id, "{id}", s.ID(), "{path}", "a", "{process}", "1").Replace(path)
		for method := range methods {
			if !strings.HasPrefix(path, "/v1/") {
				continue
			}
			if got := raw(t, d, strings.ToUpper(method), filled, "", "ada", "{}"); !strings.Contains(got, `"unauthenticated"`) {
				t.Errorf("%s %s with no token: %s", method, path, got)
			}
			if !strings.HasPrefix(path, "/v1/snapshots/{id}") && !strings.HasPrefix(path, "/v1/sessions/{id}") {
				continue
			}
			for _, who := range [][2]string{{stranger, "ada"}, {d.Token, ""}} {
				if got := raw(t, d, strings.ToUpper(method), filled, who[0], who[1], "{}"); !strings.Contains(got, `"not_found"`) {
					t.Errorf("%s %s as %q: %s", method, path, who[1], got)
				}
				tried++
			}
		}
	}
	for who, allowed := range map[[2]string]bool{{stranger, "ada"}: false, {d.Token, ""}: false, {d.Token, "ada"}: true} {
		list := raw(t, d, "GET", "/v1/snapshots", who[0], who[1], "")
		run := raw(t, d, "POST", "/v1/runs", who[0], "", `{"argv":["true"],"snapshot":"`+id+`","owner":"`+who[1]+`"}`)
		if strings.Contains(list, id) != allowed || strings.Contains(run, `"not_found"`) == allowed {
			t.Errorf("as %q: %s and %.200s", who[1], list, run)
		}
	}
	if must(s.Run(ctx, shell("true"))); tried < 30 {
		t.Errorf("only %d tries", tried)
	}
}

func raw(t *testing.T, d *daemontest.Daemon, method, path, token, owner, body string) string {
	req := must(http.NewRequestWithContext(t.Context(), method, d.URL+path, strings.NewReader(body)))
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Brig-Owner", owner)
	reply := must(http.DefaultClient.Do(req))
	defer reply.Body.Close()
	return string(must(io.ReadAll(reply.Body)))
}

func TestARunWithNoAnswerIsInTheChainWithItsCalls(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	api := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { cancel() }))
	defer api.Close()
	d, c := native(t, "grants.crm = {base_url = '"+api.URL+"', routes = ['GET /a'], callers = ['*']}")
	s := must(c.OpenSession(t.Context(), brig.SessionRequest{Grants: []string{"crm"}}))
	_, err := s.Run(ctx, brig.Request{Language: "python", Code: "import host, time; host.get('crm', '/a'); time.sleep(999)"})
	wantError(t, err, context.Canceled, "", false)
	if metrics := raw(t, d, "GET", "/metrics", "", "", ""); !strings.Contains(metrics, "\nbrig_sessions_active 1\n") || !strings.Contains(metrics, "\nbrig_pool_ready ") {
		t.Error(metrics)
	}
	must(s.Close(t.Context()))
	records := must(must(receipt.ParseKeys([]byte(d.PublicKey))).VerifyChain(must(s.Receipts(t.Context()))))
	if r := records[0]; r.Kind != receipt.Unanswered || r.Calls.Count != 1 || r.Calls.Items[0].Route != "GET /a" {
		t.Errorf("got %+v", r)
	}
}

func TestFileNamesSurviveTheURL(t *testing.T) {
	t.Parallel()
	d, c := native(t, "")
	ctx := t.Context()
	s := must(c.OpenSession(ctx, brig.SessionRequest{}))
	if got := raw(t, d, "GET", "/v1/sessions/"+s.ID()+"/files", d.Token, "", ""); got != `{"entries":[]}`+"\n" {
		t.Errorf("an empty /box lists as %s", got)
	}
	for _, name := range []string{"数据/表 1.csv", "a%2Fb", "q?x=1#y", "...", "./dotted//name", "line\nbreak", `back\slash`} {
		check(t, s.WriteFile(ctx, name, strings.NewReader(name)))
		content := must(s.ReadFile(ctx, name))
		seen := must(s.Run(ctx, brig.Request{Argv: []string{"cat", name}})).Stdout
		if got := string(must(io.ReadAll(content))); got != name || seen != name {
			t.Errorf("%q: read %q, and the sandbox saw %q", name, got, seen)
		}
		check(t, errors.Join(content.Close(), s.Remove(ctx, name)))
	}
	for _, name := range []string{"..", "../x", "a/../..", "/etc/passwd"} {
		if err := s.Remove(ctx, name); !errors.Is(err, brig.ErrInvalidRequest) {
			t.Errorf("removing %q: %v", name, err)
		}
	}
	if entries := must(s.List(ctx, ".")); len(entries) != 2 {
		t.Errorf("want the two directories, got %+v", entries)
	}
}

// The replies of a session, one to a line, are what "brig verify" takes. So is the log.
func TestASessionsRepliesAndTheLogVerify(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "receipts.jsonl")
	d, c := native(t, "[receipts]\nlog = '"+log+"'")
	path := "/v1/sessions/" + must(c.OpenSession(t.Context(), brig.SessionRequest{})).ID()
	var replies string
	for _, call := range [][3]string{
		{"PUT", "/files/a", "42"},
		{"POST", "/runs", `{"argv":["cat","a"]}`},
		{"POST", "/processes", `{"argv":["sleep","999"]}`},
		{"POST", "/processes/1/signal", `{"signal":9}`},
		{"POST", "/runs", `{"language":"python","code":"1 + 1"}`},
		{"DELETE", "/files/a", ""},
		{"DELETE", "", ""},
	} {
		replies += raw(t, d, call[0], path+call[1], d.Token, "", call[2])
	}
	for _, file := range []string{replies, string(must(os.ReadFile(log))), raw(t, d, "GET", path+"/receipts", d.Token, "", "")} {
		found, err := audit.Verify(must(receipt.ParseKeys([]byte(d.PublicKey))), []audit.File{{Reader: strings.NewReader(file)}}, audit.Options{})
		if err != nil || found.Closed != 1 || len(found.Records) != 7 {
			t.Errorf("got %+v, %v from\n%s", found, err, file)
		}
	}
}
