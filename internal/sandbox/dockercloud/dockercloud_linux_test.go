package dockercloud_test

import (
	"crypto/rand"
	"fmt"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/hostedtest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

func TestMain(m *testing.M) { hostedtest.Main(m) }

func TestAgainstAStandIn(t *testing.T) {
	hostedtest.Agent(t)
	testenv.Tool(t, "ip", "apt install iproute2")
	s := &hostedtest.Service{Provider: "dockercloud", Key: rand.Text(), Guest: "/opt/brig-guest"}
	c := &cloud{
		secret: s.Key, dir: walltest.Shared("cloud"), open: s.Open.Load,
		sandboxes: map[string]*machine{}, replays: map[string]*machine{}, tokens: map[string]token{},
	}
	testenv.Check(t, os.MkdirAll(c.dir, 0o755))
	front := httptest.NewUnstartedServer(s.Faults.Before(c.handler()))
	c.url = "http://" + front.Listener.Addr().String()
	front.Start()
	defer front.Close()
	s.Live = func() int {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.sandboxes)
	}
	s.EndAll = func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, m := range c.sandboxes {
			m.destroy()
		}
		clear(c.sandboxes)
	}
	t.Setenv("BRIG_TEST_KEY", s.Key)
	s.Table = fmt.Sprintf("api_url = \"%s/sandboxes\"\nhub_url = %[1]q\nusername = \"someone\"\ntoken_env = \"BRIG_TEST_KEY\"", c.url)
	hostedtest.Run(t, s)

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.expired == 0 {
		t.Error("no token expired")
	}
}
