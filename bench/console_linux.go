package main

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"time"

	"github.com/brig-sandbox/brig"
)

// openConsole makes the page's requests without a browser, whose own work is on the operator's machine.
func openConsole(b *bench) error {
	const sessions = 32
	d, c := b.daemon(`providers = ["native"]`)
	admin, err := d.AddAdmin("ops")
	b.check(err)
	for range sessions {
		_, err := c.OpenSession(b.ctx, brig.SessionRequest{})
		b.check(err)
	}
	get := func(path string) error {
		req, _ := http.NewRequestWithContext(b.ctx, "GET", d.URL+path, nil)
		req.Header.Set("Authorization", "Bearer "+admin)
		reply, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if _, err = io.Copy(io.Discard, reply.Body); reply.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answered %s", path, reply.Status)
		}
		return err
	}
	req := b.programRequest(b.emptyProgram())
	runs := contender{run: func() error {
		_, err := b.expect(c, req, brig.OK)
		return err
	}}
	// The page asks once a second, and for /v1/info at every thirtieth time. So each turn of a second has one poll.
	rate := func(polls int, open bool) float64 {
		polled := make(chan error, 1)
		go func() {
			var err error
			if time.Sleep(time.Second / 4); open {
				if err = get("/v1/activity"); err == nil && polls%30 == 0 {
					err = get("/v1/info")
				}
			}
			polled <- err
		}()
		perSecond, err := b.rate(runs, runtime.NumCPU(), time.Second)
		b.check(err)
		b.check(<-polled)
		return perSecond
	}
	rate(0, true)
	samples := map[bool][]float64{}
	for i := range b.n {
		for _, open := range []bool{i%2 == 0, i%2 != 0} {
			samples[open] = append(samples[open], rate(i, open))
		}
	}
	t := b.table(fmt.Sprintf("empty runs over HTTP, beside %d sessions", sessions), "runs/s")
	t.add("no console", samples[false]...)
	t.add("an admin's console", samples[true]...)
	b.atMost("the share of the rate that a console costs", 1-t.Rows[1].Median/t.Rows[0].Median, 0.03)
	return nil
}
