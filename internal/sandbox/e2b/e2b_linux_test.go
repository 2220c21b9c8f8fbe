package e2b_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/hostedtest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

func TestMain(m *testing.M) { hostedtest.Main(m) }

// selfHosted creates sandboxes only as E2B's open-source server does.
func selfHosted(service http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/sandboxes") {
			body, _ := io.ReadAll(r.Body)
			if r.Body = io.NopCloser(bytes.NewReader(body)); r.URL.Path != "/sandboxes" || !bytes.Contains(body, []byte(`"secure":true`)) {
				http.Error(w, `{"message": "only POST /sandboxes, with secure, makes a private sandbox"}`, http.StatusBadRequest)
				return
			}
		}
		service.ServeHTTP(w, r)
	})
}

func TestAgainstBrigsOwnE2BAPI(t *testing.T) {
	agent := hostedtest.Agent(t)
	d := daemontest.Start(t, daemontest.Options{
		Args:   []string{"--provider", "native", "--e2b-listen", "127.0.0.1:0", "--log-level", "error"},
		Config: fmt.Sprintf("[e2b_api]\nread_only = true\n[languages.bash]\nmounts = [%q]", filepath.Dir(agent)),
	})
	api, err := url.Parse(d.Announced["e2b_url"])
	testenv.Check(t, err)
	call := func(method, path string) (listed []struct{ SandboxID string }) {
		req, _ := http.NewRequest(method, api.String()+path, nil)
		req.Header.Set("X-API-Key", d.Token)
		resp, err := http.DefaultClient.Do(req)
		testenv.Check(t, err)
		defer resp.Body.Close()
		if method == http.MethodGet {
			testenv.Check(t, json.NewDecoder(resp.Body).Decode(&listed))
		}
		return listed
	}
	s := &hostedtest.Service{Provider: "e2b", Key: d.Token, Guest: agent, Rootless: true}
	s.Live = func() int { return len(call(http.MethodGet, "/sandboxes")) }
	s.EndAll = func() {
		for _, listed := range call(http.MethodGet, "/sandboxes") {
			call(http.MethodDelete, "/sandboxes/"+listed.SandboxID)
		}
	}
	front := httptest.NewServer(s.Faults.Before(selfHosted(&httputil.ReverseProxy{
		Transport: &http.Transport{MaxIdleConnsPerHost: 64}, ErrorLog: log.New(io.Discard, "", 0),
		// The service is made as awkward as it may be: a repeated creation makes another sandbox, and a page holds one.
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(api)
			r.Out.Header.Del("Idempotency-Key")
			r.Out.URL.RawQuery += "&limit=1"
		},
		ModifyResponse: func(resp *http.Response) error {
			if !s.Open.Load() || resp.Request.Method != http.MethodGet {
				return nil
			}
			defer resp.Body.Close()
			text, err := io.ReadAll(resp.Body)
			resp.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(text, []byte(`"allowInternetAccess":false`), []byte(`"allowInternetAccess": true`))))
			return err
		},
	})))
	defer front.Close()
	t.Setenv("BRIG_TEST_KEY", d.Token)
	s.Table = fmt.Sprintf("api_url = %q\nsandbox_url = %[1]q\napi_key_env = \"BRIG_TEST_KEY\"", front.URL)
	hostedtest.Run(t, s)
}

func TestARootThatCannotDropCapabilitiesIsNotUsed(t *testing.T) {
	testenv.Root(t)
	walltest.UseAgent(t)
	d := daemontest.Start(t, daemontest.Options{Args: []string{"--provider", "native", "--e2b-listen", "127.0.0.1:0"}})
	t.Setenv("BRIG_HOME", t.TempDir())
	t.Setenv("BRIG_TEST_KEY", d.Token)
	runner := walltest.Runner(t, fmt.Sprintf(
		"providers = [\"e2b\"]\n[e2b]\ndaily_budget = \"1h\"\napi_url = %q\nsandbox_url = %[1]q\napi_key_env = \"BRIG_TEST_KEY\"", d.Announced["e2b_url"]))
	walltest.Prints(t, runner, brig.Request{Argv: []string{"id", "-u"}}, "1000\n")
}
