package main

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/brig-sandbox/brig"
)

func listSessions(b *bench) error {
	many := min(256, 2*b.n)
	var routes, commands []contender
	for _, count := range []int{1, many} {
		d, c := b.daemon("providers = ['native']\nsessions.per_caller = 256")
		for range count {
			_, err := c.OpenSession(b.ctx, brig.SessionRequest{Owner: "customer"})
			b.check(err)
		}
		token, err := d.AddAdmin("ops")
		b.check(err)
		name := fmt.Sprintf("%d live", count)
		var body bytes.Buffer
		routes = append(routes, contender{name: name, run: func() error {
			req, _ := http.NewRequestWithContext(b.ctx, "GET", d.URL+"/v1/sessions", nil)
			req.Header.Set("Authorization", "Bearer "+token)
			reply, err := http.DefaultClient.Do(req)
			if err != nil {
				return err
			}
			defer reply.Body.Close()
			body.Reset()
			if _, err = body.ReadFrom(reply.Body); err == nil && bytes.Count(body.Bytes(), []byte(`"usage"`)) != count {
				err = fmt.Errorf("not every session is listed with its usage: %.300s", body.Bytes())
			}
			return err
		}})
		os.Setenv("BRIG_TOKEN", token)
		commands = append(commands, b.process(name, b.binary("brig"), "ps", "--url", d.URL))
		b.cleanup(func() { os.Unsetenv("BRIG_TOKEN") })
	}
	time.Sleep(2 * time.Second) // until the sandboxes have started up, and are idle
	route, command := b.compare("an admin's GET /v1/sessions, to the last byte", routes...), b.compare("the whole brig ps command", commands...)
	b.note("the sessions are idle; a listing measures anew each one that is busy")
	b.atMost(fmt.Sprintf("times one session, for %d over HTTP", many), route.Rows[1].Ratio, 10)
	b.atMost(fmt.Sprintf("times one session, for %d in brig ps", many), command.Rows[1].Ratio, 10)
	return nil
}
