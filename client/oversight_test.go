//go:build linux

package client_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/judge"
	"github.com/brig-sandbox/brig/receipt"
)

const burn = "while :; do :; done"

func as(d *daemontest.Daemon, token string) *client.Client {
	return must(d.Client(client.WithToken(token), client.WithRetries(0)))
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > 2*time.Minute {
			t.Fatal("it never happened that " + what)
		}
	}
}

// logs waits for a line of the log that has each of the pairs of a key and a value.
func logs(t *testing.T, d *daemontest.Daemon, pairs ...string) {
	t.Helper()
	eventually(t, "the log had "+strings.Join(pairs, " "), func() bool {
		return slices.ContainsFunc(strings.Split(d.Log(), "\n"), func(line string) bool {
			var got map[string]any
			_ = json.Unmarshal([]byte(line), &got)
			for pair := range slices.Chunk(pairs, 2) {
				if got[pair[0]] != pair[1] {
					return false
				}
			}
			return true
		})
	})
}

func ownUsage(t *testing.T, c *client.Client) brig.CallerUsage {
	return must(c.Activity(t.Context())).Callers[0]
}

func TestAnAdminSeesAndEndsSessionsButCannotEnterThem(t *testing.T) {
	t.Parallel()
	d, c := native(t, "")
	ctx, token := t.Context(), must(d.AddAdmin("ops"))
	admin, stranger := as(d, token), as(d, must(d.AddToken("stranger")))
	req := brig.SessionRequest{Owner: "ada", Key: "hush-key", Labels: map[string]string{"a": "hush-label"}}
	live := must(c.OpenSession(ctx, req))
	must(live.Run(ctx, shell("echo hush-output")))
	snapshot := must(live.Snapshot(ctx, brig.SnapshotRequest{Name: "hush-name"}))
	req.Key = ""
	paused := must(c.OpenSession(ctx, req))
	check(t, paused.Pause(ctx))

	all, own := must(admin.Sessions(ctx)), must(c.Sessions(ctx))
	if len(all) != 2 || all[0].ID != live.ID() || all[0].Caller != daemontest.Caller || all[0].Owner != "ada" || all[0].Usage == nil || all[0].Tier < brig.TierContainer ||
		all[1].State != brig.Paused || all[1].Reason != "requested" || all[1].Usage != nil {
		t.Errorf("the admin got %+v", all)
	}
	if len(own) != 2 || own[0].Labels["a"] == "" || own[1].Labels["a"] == "" {
		t.Errorf("their caller got %+v", own)
	}
	if a := must(stranger.Activity(ctx)); len(must(stranger.Sessions(ctx)))+len(a.Sessions)+len(a.Results) > 0 || len(a.Callers) != 1 || a.Admin {
		t.Errorf("a stranger got %+v", a)
	}
	if a := must(admin.Activity(ctx)); len(a.Sessions) != 2 || len(a.Results) != 1 || a.Results[0].Session != live.ID() || a.Results[0].Status != brig.OK {
		t.Errorf("the admin got %+v", a)
	}
	for _, path := range []string{"/v1/sessions", "/v1/activity", "/v1/snapshots", "/metrics"} {
		if got := raw(t, d, "GET", path, token, "ada", ""); strings.Contains(got, "hush") {
			t.Errorf("%s gave the admin %s", path, got)
		}
	}

	var document struct{ Paths map[string]map[string]any }
	check(t, json.Unmarshal([]byte(raw(t, d, "GET", "/openapi.json", "", "", "")), &document))
	tried := 0
	for path, methods := range document.Paths {
		for _, s := range []brig.Session{live, paused} {
			filled := strings.NewReplacer("/v1/snapshots/{id}", "/v1/snapshots/"+snapshot.ID, "{id}", s.ID(), "{path}", "a", "{process}", "1").Replace(path)
			for method := range methods {
				if !strings.HasPrefix(path, "/v1/snapshots/{id}") && !strings.HasPrefix(path, "/v1/sessions/{id}") || method == "delete" && path == "/v1/sessions/{id}" {
					continue
				}
				if tried++; !strings.Contains(raw(t, d, strings.ToUpper(method), filled, token, "ada", "{}"), `"not_found"`) {
					t.Errorf("the admin could %s %s", method, path)
				}
			}
		}
	}
	if twin := must(admin.OpenSession(ctx, brig.SessionRequest{Owner: "ada", Key: "hush-key"})); tried < 40 || twin.ID() == live.ID() || must(twin.Close(ctx)) == nil {
		t.Errorf("after %d routes, the admin's key found %s", tried, twin.ID())
	}
	_, err := admin.OpenSession(ctx, brig.SessionRequest{Owner: "ada", Snapshot: snapshot.ID})
	wantError(t, err, brig.ErrNotFound, "snapshot", true)

	running := make(chan error, 1)
	go func() {
		_, err := live.Run(ctx, brig.Request{Argv: []string{"sh", "-c", ": >begun; sleep 999"}, Limits: brig.Limits{Wall: 5 * time.Minute}})
		running <- err
	}()
	eventually(t, "the run began", func() bool { _, err := live.Stat(ctx, "begun"); return err == nil })
	for _, s := range []brig.Session{live, paused} {
		wantError(t, stranger.KillSession(ctx, s.ID(), "ada"), brig.ErrNotFound, "no session", true)
		if got := raw(t, d, "DELETE", "/v1/sessions/"+s.ID(), token, "", ""); got != "{}\n" {
			t.Errorf("the admin got %s", got)
		}
		_, err := s.Run(ctx, shell("true"))
		wantError(t, err, brig.ErrNotFound, `the admin "ops" ended it`, true)
		records := must(must(receipt.ParseKeys([]byte(d.PublicKey))).VerifyChain(must(s.Receipts(ctx))))
		if info := must(s.Info(ctx)); info.State != brig.Ended || info.Reason != "killed" || records[len(records)-1].Reason != "killed" {
			t.Errorf("got %+v, and the reason %q in the chain", info, records[len(records)-1].Reason)
		}
		logs(t, d, "msg", "session ended", "session", s.ID(), "caller", daemontest.Caller, "reason", "killed", "admin", "ops")
	}
	wantError(t, <-running, brig.ErrNotFound, `the admin "ops" ended it`, false)
	if a := must(admin.Activity(ctx)); len(a.Sessions) > 0 || len(a.Ended) != 3 || a.Ended[0].ID != paused.ID() {
		t.Errorf("the admin got %+v", a)
	}
}

func TestAnAdminEndsARunawayRun(t *testing.T) {
	t.Parallel()
	d, c := native(t, "")
	ctx, admin, stranger := t.Context(), as(d, must(d.AddAdmin("ops"))), as(d, must(d.AddToken("stranger")))
	running := begin(ctx, c, "sleep 999")
	runs := must(admin.Activity(ctx)).Runs
	if len(runs) != 1 || runs[0].Caller != daemontest.Caller || runs[0].Usage.MemoryBytes == 0 || len(must(stranger.Activity(ctx)).Runs) > 0 {
		t.Fatalf("the admin got %+v", runs)
	}
	wantError(t, stranger.KillRun(ctx, runs[0].ID), brig.ErrNotFound, "no run", true)
	check(t, admin.KillRun(ctx, runs[0].ID))
	wantError(t, <-running, brig.ErrForbidden, `the admin "ops" ended the run`, false)
	logs(t, d, "msg", "run killed", "run", runs[0].ID, "admin", "ops")
	if a := must(c.Activity(ctx)); len(a.Runs) > 0 || a.Results[0].Error != "forbidden" || a.Callers[0].MemoryBytes != 0 {
		t.Errorf("its caller got %+v", a)
	}
}

type tracing string

func (parent tracing) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("traceparent", string(parent))
	return http.DefaultTransport.RoundTrip(r)
}

func TestTheLogSaysWhatBecameOfEachSession(t *testing.T) {
	t.Parallel()
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	d, c := native(t, "")
	ctx, traced := t.Context(), must(d.Client(client.WithHTTPClient(&http.Client{Transport: tracing(parent)})))
	s := must(traced.OpenSession(ctx, brig.SessionRequest{Owner: "hush"}))
	check(t, s.Pause(ctx))
	must(s.List(ctx, "."))
	must(s.Close(ctx))
	for _, line := range [][2]string{{"started", "opened"}, {"paused", "requested"}, {"started", "resumed"}, {"ended", "closed"}} {
		logs(t, d, "msg", "session "+line[0], "reason", line[1], "session", s.ID(), "traceparent", parent)
	}
	logs(t, d, "msg", "request", "route", "POST /v1/sessions", "trace_id", parent[3:35])
	must(must(d.Client(client.WithHTTPClient(&http.Client{Transport: tracing(parent + "-hush")}))).Sessions(ctx))

	open := func(req brig.SessionRequest) string { return must(c.OpenSession(ctx, req)).ID() }
	idle, old := open(brig.SessionRequest{Idle: time.Millisecond}), open(brig.SessionRequest{Lifetime: time.Millisecond})
	resting, last := open(brig.SessionRequest{Idle: time.Millisecond, Persist: true}), open(brig.SessionRequest{})
	logs(t, d, "msg", "session ended", "session", idle, "reason", "idle")
	logs(t, d, "msg", "session ended", "session", old, "reason", "lifetime")
	logs(t, d, "msg", "session paused", "session", resting, "reason", "idle")

	gone := must(as(d, must(d.AddToken("gone"))).OpenSession(ctx, brig.SessionRequest{}))
	check(t, gone.Pause(ctx))
	must(d.AddToken("gone"))
	logs(t, d, "msg", "session ended", "session", gone.ID(), "reason", "revoked")
	check(t, d.Process.Signal(syscall.SIGTERM))
	check(t, d.Wait())
	if logs(t, d, "msg", "session paused", "session", last, "reason", "shutdown"); strings.Contains(d.Log(), "hush") {
		t.Error("the log has a caller's text")
	}
}

func TestACPUQuotaStopsWhatRunsAndOutlastsARestart(t *testing.T) {
	t.Parallel()
	options := daemontest.Options{Home: t.TempDir(), Config: "providers = ['native']\n[quotas.'*']\ncpu = '300ms'\nperiod = '87600h'\n[quotas.rich]\ncpu = '1h'"}
	d := daemontest.Start(t, options)
	ctx, c := t.Context(), as(d, d.Token)
	s := must(c.OpenSession(ctx, brig.SessionRequest{}))
	check(t, s.WriteFile(ctx, "kept", strings.NewReader("work")))
	burner := must(s.Start(ctx, shell(burn)))
	_, err := s.Attach(ctx, burner.ID).Wait(nil, nil)
	wantError(t, err, brig.ErrOverQuota, "cpu quota of 300ms", false)
	// Calls in quick succession do not wake it.
	eventually(t, "the command stood still", func() bool {
		before := ownUsage(t, c).CPUMillis
		for start := time.Now(); time.Since(start) < 300*time.Millisecond; time.Sleep(5 * time.Millisecond) {
			must(s.Processes(ctx))
		}
		return ownUsage(t, c).CPUMillis-before < 30 && strings.Contains(raw(t, d, "GET", "/v1/sessions/"+s.ID()+"/processes", d.Token, "", ""), `"running":true`)
	})
	if got := string(must(io.ReadAll(must(s.ReadFile(ctx, "kept"))))); got != "work" {
		t.Errorf("the file holds %q", got)
	}
	refused := func(_ any, err error) {
		t.Helper()
		wantError(t, err, brig.ErrOverQuota, "cpu quota", true)
	}
	problem := must(judge.New(judge.Inline{Cases: []judge.Case{{Answer: "1"}}}))
	refused(s.Run(ctx, shell("true")))
	refused(s.Start(ctx, shell("true")))
	refused(c.Run(ctx, shell("true")))
	refused(c.OpenSession(ctx, brig.SessionRequest{}))
	if _, err := judge.Run(ctx, c, problem, judge.Submission{Language: "bash", Code: "echo 1"}); err == nil || !strings.Contains(err.Error(), "cpu quota") {
		t.Errorf("a judgement got %v", err)
	}
	for path, body := range map[string]string{
		"/run_code":                     `{"language": "bash", "code": "true"}`,
		"/judge0/submissions?wait=true": `{"language_id": 46, "source_code": "true"}`,
		"/api/v2/execute":               `{"language": "bash", "version": "*", "files": [{"content": "true"}]}`,
	} {
		if got := raw(t, d, "POST", path, d.Token, "", body); !strings.Contains(got, "cpu quota") || !strings.Contains(got, "raise cpu") {
			t.Errorf("%s got %s", path, got)
		}
	}
	must(judge.Run(ctx, as(d, must(d.AddToken("rich"))), problem, judge.Submission{Language: "bash", Code: "echo 1"}))

	long := shell(burn)
	long.Limits = brig.Limits{CPU: time.Minute, Wall: 5 * time.Minute}
	_, err = as(d, must(d.AddToken("once"))).Run(ctx, long)
	wantError(t, err, brig.ErrOverQuota, `"once" has used up`, false)

	before := ownUsage(t, c)
	check(t, d.Process.Signal(syscall.SIGTERM))
	check(t, d.Wait())
	options.Token = d.Token
	d = daemontest.Start(t, options)
	c = as(d, d.Token)
	refused(c.Run(ctx, shell("true")))
	if after := ownUsage(t, c); after.CPUMillis < max(300, before.CPUMillis) || after.Sessions != 1 || after.MemoryByteSeconds == 0 || after.Snapshots != 1 {
		t.Errorf("%+v became %+v", before, after)
	}
}

func TestASessionGoesOnWhenItsCPUQuotaIsRenewed(t *testing.T) {
	t.Parallel()
	_, c := native(t, "[quotas.test]\ncpu = '5ms'\nperiod = '1s'")
	var s brig.Session
	eventually(t, "a command started", func() bool {
		var err error
		if s == nil {
			s, err = c.OpenSession(t.Context(), brig.SessionRequest{})
		}
		if err == nil {
			_, err = s.Start(t.Context(), shell("while :; do echo >>count; done"))
		}
		return err == nil
	})
	count := func() int64 {
		if info, err := s.Stat(t.Context(), "count"); err == nil {
			return info.Size
		}
		return 0
	}
	for range 2 {
		var still int64
		eventually(t, "it stood still", func() bool {
			still = count()
			time.Sleep(100 * time.Millisecond)
			return still > 0 && count() == still
		})
		eventually(t, "it went on", func() bool { return count() > still })
	}
}

func TestQuotasOfMemoryDiskAndSnapshots(t *testing.T) {
	t.Parallel()
	d, _ := native(t, "[quotas.test]\nmemory = '200MiB'\ndisk = '100MiB'\nsnapshots = '1MiB'")
	ctx, c := t.Context(), as(d, d.Token)
	small := brig.Limits{MemoryBytes: 128 << 20, DiskBytes: 8 << 20}
	run := func(limits brig.Limits) error {
		_, err := c.Run(ctx, brig.Request{Argv: []string{"true"}, Limits: limits})
		return err
	}
	wantError(t, run(brig.Limits{MemoryBytes: 201 << 20, DiskBytes: 1 << 20}), brig.ErrOverQuota, "memory quota of 200 MiB", true)
	wantError(t, run(brig.Limits{MemoryBytes: 64 << 20, DiskBytes: 101 << 20}), brig.ErrOverQuota, "disk quota of 100 MiB", true)
	s := must(c.OpenSession(ctx, brig.SessionRequest{Limits: small}))
	wantError(t, run(small), brig.ErrOverQuota, "hold 128 MiB", true)
	if u := ownUsage(t, c); u.MemoryBytes != 128<<20 || u.DiskBytes != 8<<20 || u.ResidentBytes == 0 || u.Quota.SnapshotBytes != 1<<20 {
		t.Errorf("got %+v", u)
	}
	check(t, s.Pause(ctx))
	check(t, run(small))
	check(t, s.WriteFile(ctx, "large", strings.NewReader(strings.Repeat("a", 2<<20))))
	_, err := s.Snapshot(ctx, brig.SnapshotRequest{})
	wantError(t, err, brig.ErrTooLarge, "quota of 1.0 MiB", true)

	other := as(d, must(d.AddToken("other")))
	s = must(other.OpenSession(ctx, brig.SessionRequest{Writable: true, Limits: brig.Limits{MemoryBytes: 201 << 20, DiskBytes: 101 << 20}}))
	must(s.Run(ctx, shell("head -c 8M /dev/zero >a")))
	if u := ownUsage(t, other); u.WrittenBytes < 8<<20 || u.WrittenBytes > 10<<20 || must(s.Info(ctx)).Usage.WrittenBytes < 8<<20 {
		t.Errorf("got %+v", u)
	}
}

func TestATrafficQuotaCutsNetworksGrantsAndPorts(t *testing.T) {
	t.Parallel()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 60_000)) }))
	defer site.Close()
	port := site.URL[strings.LastIndexByte(site.URL, ':'):]
	d, _ := native(t, "grants.crm = {base_url = '"+site.URL+"', routes = ['GET /a'], callers = ['*']}\n"+
		"networks.site = {allow = ['site.test"+port+"'], addresses = {'site.test' = '127.0.0.1'}, callers = ['*']}\n"+
		"[quotas.'*']\ntraffic = '100kB'\nperiod = '87600h'")
	ctx := t.Context()
	for name, url := range map[string]string{"network": "'http://site.test" + port + "/a'", "grant": "os.environ['BRIG_GRANT_CRM_URL'] + '/a'"} {
		c := as(d, must(d.AddToken(name)))
		s := must(c.OpenSession(ctx, brig.SessionRequest{Networks: []string{"site"}, Grants: []string{"crm"}}))
		fetch := brig.Request{Language: "python", Code: "import os, urllib.request as r; len(r.urlopen(" + url + ").read())", Limits: brig.Limits{Wall: time.Minute}}
		if res := must(s.Run(ctx, fetch)); res.Value != "60000" {
			t.Fatalf("%s: got %+v", name, res)
		}
		res := must(s.Run(ctx, fetch))
		if listed := string(must(json.Marshal([]any{res.Connections, res.Calls}))); res.Status == brig.OK || !strings.Contains(listed, `"refused":"quota"`) || ownUsage(t, c).TrafficBytes != 100_000 {
			t.Errorf("%s: got %s and %s, with %+v", name, res.Status, listed, ownUsage(t, c))
		}
		_, err := c.Run(ctx, brig.Request{Argv: []string{"true"}, Networks: []string{"site"}})
		wantError(t, err, brig.ErrOverQuota, "traffic quota", true)
		must(c.Run(ctx, shell("true")))
	}
	s := must(as(d, d.Token).OpenSession(ctx, brig.SessionRequest{}))
	must(s.Run(ctx, brig.Request{Language: "python", Limits: brig.Limits{Wall: time.Minute}, Code: "import socket, threading; l = socket.create_server(('127.0.0.1', 8000))\n" +
		"threading.Thread(target=lambda: l.accept()[0].sendall(bytes(200_000))).start()"}))
	if got, err := io.ReadAll(must(s.Dial(ctx, 8000))); err == nil || len(got) == 0 || len(got) > 100_000 {
		t.Errorf("a port gave %d bytes and %v", len(got), err)
	}
	_, err := s.Dial(ctx, 8000)
	wantError(t, err, brig.ErrOverQuota, "traffic quota", true)
}

func TestMetricsNameCallersOnlyForTheirOwnTokenOrAnAdmins(t *testing.T) {
	t.Parallel()
	d, c := native(t, "")
	must(must(c.OpenSession(t.Context(), brig.SessionRequest{})).Start(t.Context(), shell(burn)))
	cpu := func(token string) (seconds float64) {
		parser := expfmt.NewTextParser(model.LegacyValidation)
		families := must(parser.TextToMetricFamilies(strings.NewReader(raw(t, d, "GET", "/metrics", token, "", ""))))
		for _, m := range families["brig_caller_cpu_seconds_total"].GetMetric() {
			if m.Label[0].GetValue() == daemontest.Caller {
				return m.Counter.GetValue()
			}
		}
		return -1
	}
	admin := must(d.AddAdmin("ops"))
	eventually(t, "CPU time between calls was counted", func() bool { return cpu(admin) > 0.1 && cpu(d.Token) > 0.1 })
	for _, token := range []string{"", "wrong", must(d.AddToken("stranger"))} {
		if cpu(token) >= 0 {
			t.Errorf("the token %q saw the caller", token)
		}
	}
}
