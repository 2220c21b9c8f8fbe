package server

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"testing"

	"github.com/brig-sandbox/brig/internal/api/portproxy"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestALinkOfVersion1OpensWithItsStoredKeyAlone(t *testing.T) {
	stored := t.TempDir()
	testenv.Check(t, os.CopyFS(stored, os.DirFS("testdata/v1")))
	link, err := os.ReadFile("testdata/v1/link")
	testenv.Check(t, err)
	for _, dir := range []string{stored, t.TempDir()} {
		key, err := linkKey(home.Home(dir))
		testenv.Check(t, err)
		links, err := portproxy.NewLinks(key, &url.URL{Scheme: "https", Host: "ports.example.com"})
		testenv.Check(t, err)
		address, entered := portproxy.Address{Session: "abcdefgh", Port: 8000}, httptest.NewRecorder()
		if err := links.Enter(entered, httptest.NewRequest("GET", string(link), nil), address); (err == nil) != (dir == stored) {
			t.Fatalf("with the stored key: %t, got %v", dir == stored, err)
		} else if err != nil {
			continue
		}
		visit := &http.Request{Method: "GET", URL: &url.URL{Path: "/"}, Header: http.Header{}}
		visit.AddCookie(entered.Result().Cookies()[0])
		if pass, err := links.Check(visit, address); err != nil || pass.Caller.Name != "ada" || pass.Caller.ID != "id" || pass.Owner != "acme" {
			t.Errorf("got %+v, %v", pass, err)
		}
	}
}
