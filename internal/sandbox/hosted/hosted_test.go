package hosted

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
)

func TestBudgetChargesAheadAndRefunds(t *testing.T) {
	b := budget{file: filepath.Join(t.TempDir(), "budget.json"), daily: time.Hour}
	fixture, err := os.ReadFile("testdata/budget-v1.json")
	if err = errors.Join(err, os.WriteFile(b.file, fixture, 0o600)); err != nil {
		t.Fatal(err)
	}
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	want := func(now time.Time, lifetime time.Duration) charge {
		t.Helper()
		c, err := b.reserve(now, time.Minute, time.Hour)
		if c.lifetime != lifetime || errors.Is(err, brig.ErrAtCapacity) != (lifetime == 0) {
			t.Fatalf("want %s, got %s, %v", lifetime, c.lifetime, err)
		}
		return c
	}
	first := want(noon, 10*time.Minute)
	want(noon, 0)
	_ = b.refund(first, noon.Add(3*time.Minute))
	second := want(noon, 7*time.Minute)
	want(noon.Add(12*time.Hour), time.Hour)
	_ = b.refund(second, noon) // yesterday's
	want(noon.Add(12*time.Hour), 0)

	_ = os.WriteFile(b.file, []byte(`{"version":2}`), 0o600)
	if _, err := b.reserve(noon, 0, 0); err == nil {
		t.Error("a ledger of another version was taken")
	}
}

func TestASpentBudgetSaysWhenItRenews(t *testing.T) {
	b := budget{file: filepath.Join(t.TempDir(), "budget.json"), daily: time.Hour}
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	want := func(now time.Time, wait time.Duration) {
		t.Helper()
		_, err := b.reserve(now, time.Hour, time.Hour)
		if e, ok := errors.AsType[*brig.Error](err); !ok || e.RetryAfter != wait {
			t.Errorf("want a wait of %s, got %#v", wait, err)
		}
	}
	c, _ := b.reserve(noon, time.Hour, time.Hour)
	want(noon, 0) // time may come back at any moment
	want(noon.Add(2*time.Hour), 10*time.Hour)
	_ = b.refund(c, noon.Add(time.Minute))
	want(noon.Add(time.Hour/2), 23*time.Hour/2)
}

func TestClientRepeatsOnlyWhatIsSafe(t *testing.T) {
	for _, c := range []struct {
		status int
		once   bool
		after  string
		calls  int32
	}{
		{status: 503, calls: 2}, {status: 503, once: true, calls: 1}, {status: 429, once: true, after: "1", calls: 2},
		{status: 429, after: "3600", calls: 1}, {status: 400, calls: 1}, {status: 307, calls: 1}, {status: 401, calls: 2},
	} {
		var calls atomic.Int32
		service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if calls.Add(1) == 1 {
				w.Header().Set("Retry-After", c.after)
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(c.status)
				fmt.Fprintf(w, `{"message": "key-1 and %s"}`, r.Header.Get("Authorization"))
			}
		}))
		fetched := 0
		client := &Client{HTTP: newHTTP(), Base: service.URL, Secrets: []string{"key-1"}, Bearer: &Token{
			Fetch: func(context.Context) (string, time.Time, error) { fetched++; return "token-1", time.Time{}, nil },
		}}
		began := time.Now()
		_, err := client.JSON(t.Context(), Call{Route: "POST /", Once: c.once}, nil)
		service.Close()
		switch {
		case calls.Load() != c.calls || (err == nil) != (c.calls == 2) || (fetched == 2) != (c.status == 401):
			t.Errorf("%+v: %d calls, %d tokens, %v", c, calls.Load(), fetched, err)
		case c.after == "1" && time.Since(began) < time.Second:
			t.Error("the second call came before Retry-After")
		case err != nil && strings.Contains(err.Error(), "-1"):
			t.Errorf("the error repeats a secret: %v", err)
		}
	}
}

func TestKeysGoOnlyOverTLSOrLoopback(t *testing.T) {
	for url, allowed := range map[string]bool{
		"https://example.test/a/": true, "http://127.0.0.1:1": true, "http://[::1]": true, "http://localhost": true,
		"http://example.test": false, "http://localhost.example.test": false, "https://u:p@example.test": false, "example.test": false,
	} {
		if _, err := BaseURL("api_url", url); (err == nil) != allowed {
			t.Errorf("%s: %v", url, err)
		}
	}
	for id, allowed := range map[string]bool{"i3x-9": true, "": false, "..": false, "a/b": false, "a@b": false, "a?b": false} {
		if err := CheckID(id); (err == nil) != allowed {
			t.Errorf("%q: %v", id, err)
		}
	}
}
