package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
)

// roomy lets a benchmark's one caller use the whole daemon.
const roomy = "\n[sessions]\nper_caller = 128\ntotal = 128\n"

// post is a contender that sends a request as any HTTP client would, and looks for a success and a signature.
func (b *bench) post(name string, d *daemontest.Daemon, request brig.Request, pause time.Duration) contender {
	return b.postInTurn(name, d, pause, request)
}

// postInTurn is post for requests that take turns.
func (b *bench) postInTurn(name string, d *daemontest.Daemon, pause time.Duration, requests ...brig.Request) contender {
	var turn atomic.Int64
	bodies := make([][]byte, len(requests))
	for i, request := range requests {
		var err error
		bodies[i], err = json.Marshal(request)
		b.check(err)
	}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	b.cleanup(client.CloseIdleConnections)
	return spaced(pause, contender{name: name, run: func() error {
		req, _ := http.NewRequestWithContext(b.ctx, "POST", d.URL+"/v1/runs", bytes.NewReader(bodies[turn.Add(1)%int64(len(bodies))]))
		req.Header.Set("Authorization", "Bearer "+d.Token)
		reply, err := client.Do(req)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		got, err := io.ReadAll(reply.Body)
		if err == nil && (!bytes.Contains(got, []byte(`"status":"ok"`)) || !bytes.Contains(got, []byte(`"sig":`))) {
			err = fmt.Errorf("the reply is %.500s", got)
		}
		return err
	}})
}

// spaced lengthens the pause before each run to at least the given one.
func spaced(pause time.Duration, c contender) contender {
	c.before = func() error { time.Sleep(pause - *spacingFlag); return nil }
	return c
}

func (b *bench) metric(d *daemontest.Daemon, name string) (value float64) {
	req, _ := http.NewRequestWithContext(b.ctx, "GET", d.URL+"/metrics", nil)
	req.Header.Set("Authorization", "Bearer "+d.Token)
	reply, err := http.DefaultClient.Do(req)
	b.check(err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	b.check(err)
	_, rest, _ := strings.Cut(string(text), "\n"+name+" ")
	_, err = fmt.Sscan(rest, &value)
	b.check(err)
	return value
}

// prime repeats a request until the pool has a sandbox waiting for it.
func (b *bench) prime(d *daemontest.Daemon, c contender) {
	b.check(c.run())
	b.check(c.run())
	b.check(b.awaitPool(d))
}

func (b *bench) awaitPool(d *daemontest.Daemon) error {
	for deadline := time.Now().Add(2 * time.Minute); b.metric(d, "brig_pool_ready") == 0; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("the pool stays empty")
		}
	}
	return nil
}

// hits notes the pool's hit rate while a table is measured.
func (b *bench) hits(d *daemontest.Daemon, measure func() *table) *table {
	hits, misses := b.metric(d, "brig_pool_hits_total"), b.metric(d, "brig_pool_misses_total")
	t := measure()
	hits, misses = b.metric(d, "brig_pool_hits_total")-hits, b.metric(d, "brig_pool_misses_total")-misses
	b.note("%s: the pool had a sandbox for %.1f%% of %.0f requests", t.Title, 100*hits/(hits+misses), hits+misses)
	return t
}

func pooledEmpty(b *bench) error {
	program := b.emptyC()
	d, _ := b.daemon(installed(program))
	pooled := b.post("brig over HTTP", d, brig.Request{Language: "installed"}, 0)
	b.prime(d, pooled)
	all := slices.Concat([]contender{b.process("bare fork and exec", program), pooled}, b.peers(program))
	t := b.hits(d, func() *table { return b.compare("one at a time", all...) })
	b.atMost("brig over bare", t.row(pooled.name).Ratio, 2)
	if *goJudgeFlag != "" {
		b.atMost("brig over go-judge", t.row(pooled.name).Median/t.row("go-judge over HTTP").Median, 0.35)
	}
	t = b.hits(d, func() *table { return b.sustain("sustained on every core", runtime.NumCPU(), all...) })
	if *goJudgeFlag != "" {
		b.atLeast("sustained, brig over go-judge", t.row(pooled.name).Median/t.row("go-judge over HTTP").Median, 1.6)
	}
	return nil
}

func pooledPython(b *bench) error {
	const pause, config = 10 * time.Millisecond, "providers = ['native']\n" + systemPython
	bare := spaced(pause, b.process("bare python3", "/usr/bin/python3", "-c", "print(1)"))
	d, _ := b.daemon(config)
	pooled := b.post("brig over HTTP", d, printOne, pause)
	b.prime(d, pooled)
	all := []contender{bare, pooled}

	if os.Geteuid() == 0 {
		const nobody = 54321
		user := b.launch(daemontest.Options{Config: config, Start: daemontest.AsUser(nobody)})
		all = append(all, b.post("as an ordinary user", user, printOne, pause))
		b.prime(user, all[2])
	}
	b.check(exec.Command(b.binary("brig"), "image", "import", b.smallRoot()+".tar", "--name", "python").Run())
	withImage, onImage := b.launch(daemontest.Options{Config: config + "\n[images.python]\ncallers = ['*']", Home: os.Getenv("BRIG_HOME")}), printOne
	onImage.Image = "python"
	all = append(all, b.post("on an image", withImage, onImage, pause))
	b.prime(withImage, all[len(all)-1])

	t := b.hits(d, func() *table { return b.compare("10 ms apart", all...) })
	b.atMost("brig over bare", t.row(pooled.name).Ratio, 0.2)
	t = b.hits(d, func() *table { return b.sustain("sustained on every core", runtime.NumCPU(), all...) })
	b.atLeast("sustained, brig over bare", t.row(pooled.name).Ratio, 4)
	for _, c := range all[2:] {
		b.atLeast("sustained "+c.name+", over bare", t.row(c.name).Ratio, 3)
	}
	return nil
}

// launch starts a daemon until the scenario ends.
func (b *bench) launch(o daemontest.Options) *daemontest.Daemon {
	d, err := daemontest.Launch(b.binary("brig"), o)
	b.check(err)
	b.cleanup(func() { _ = d.Stop() })
	return d
}

func pooledPandas(b *bench) error {
	const code = "import pandas as pd\nprint(pd.DataFrame({'k': list('abab'), 'v': range(4)}).groupby('k').sum())"
	d, _ := b.daemon("providers = ['native']\n" + systemPython + "preload = ['numpy', 'pandas']")
	pooled := b.post("brig over HTTP", d, brig.Request{Language: "python", Code: code}, 50*time.Millisecond)
	b.prime(d, pooled)
	t := b.hits(d, func() *table {
		return b.compare("50 ms apart", b.process("bare python3", "/usr/bin/python3", "-c", code), pooled)
	})
	b.atMost("brig over bare", t.row(pooled.name).Ratio, 0.1)
	return nil
}

func pooledTiers(b *bench) error {
	measure := func(title, config string, cold contender) {
		// It shares the benchmark's home, where "brig setup" has put the machine.
		d, err := daemontest.Launch(b.binary("brig"), daemontest.Options{Config: config, Home: os.Getenv("BRIG_HOME")})
		b.check(err)
		defer func() { _ = d.Stop() }()
		pooled := b.post("brig over HTTP", d, printOne, 0)
		b.prime(d, pooled)
		// Neither contender should run beside the pool's refilling.
		pooled.before = func() error { defer time.Sleep(200 * time.Millisecond); return b.awaitPool(d) }
		cold.before = pooled.before
		t := b.hits(d, func() *table { return b.compare(title+", once the pool has refilled", cold, pooled) })
		b.atMost(title+": brig over "+cold.name, t.row(pooled.name).Ratio, 0.1)
	}
	if b.hasTools("runsc", "/usr/bin/python3") {
		measure("gvisor", "providers = ['gvisor']\n"+systemPython, b.runscRun("/usr/bin/python3", "-c", "print(1)"))
	}
	if b.hasTools("qemu-system-x86_64", "/usr/bin/python3") {
		config := b.qemuConfig()
		measure("qemu", config, b.bootAndRun(config))
	}
	return nil
}

func pooledAtScale(b *bench) error {
	program := b.emptyC()
	start := func(sessions int) *daemontest.Daemon {
		d, c := b.daemon(installed(program) + roomy)
		for range sessions {
			_, err := c.OpenSession(b.ctx, brig.SessionRequest{})
			b.check(err)
		}
		return d
	}
	request := func(size int) brig.Request {
		return brig.Request{Language: "installed", Code: strings.Repeat("x", size)}
	}
	d, runs := start(0), b.n
	usual := b.post("2 kB of code", d, request(2000), 0)
	b.n = max(3, runs/100)
	t := b.compare("the cost of a run", b.post("with 1 session open", start(1), request(2000), 0),
		b.post("with 100 sessions open", start(100), request(2000), 0), usual, b.post("20 kB of code", d, request(20_000), 0))
	b.atMost("100 sessions over 1", t.Rows[1].Ratio, 1.25)
	b.atMost("20 kB over 2 kB", t.Rows[3].Median/t.Rows[2].Median, 1.25)

	const parts = 5
	rates := b.table(fmt.Sprint(runs, " runs in a row"), "runs/s")
	for part := range parts {
		began := time.Now()
		for range runs / parts {
			b.check(usual.run())
		}
		rates.add(fmt.Sprint("fifth ", part+1), float64(runs/parts)/time.Since(began).Seconds())
	}
	b.atLeast("the last fifth over the first", rates.Rows[parts-1].Ratio, 0.9)

	time.Sleep(3 * time.Second) // until the spare namespaces and cgroups are gone
	before := b.cpuTicks(d.Process.Pid)
	time.Sleep(*durationFlag)
	b.atMost("the idle daemon's clock ticks of CPU", b.cpuTicks(d.Process.Pid)-before, 1)
	b.atMost("its peak MB, with what its pool counts now", b.peakMegabytes(d)+b.metric(d, "brig_pool_memory_bytes")/1e6, 60)
	return nil
}

func (b *bench) cpuTicks(pid int) float64 {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	b.check(err)
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	var user, system float64
	_, err = fmt.Sscan(fields[11]+" "+fields[12], &user, &system)
	b.check(err)
	return user + system
}
