package mirror

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/indextest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// samples has the path of a package's file in each ecosystem, with that of its index, and its path upstream.
var samples = map[string]struct{ index, file, upstream, pkg string }{
	"pypi":   {"/simple/six/", "/files/six/six-1.16.0-py2.py3-none-any.whl", "/wheels/six-1.16.0-py2.py3-none-any.whl", "six 1.16.0"},
	"npm":    {"/is-odd", "/is-odd/-/is-odd-3.0.1.tgz", "/registry/is-odd/-/is-odd-3.0.1.tgz", "is-odd 3.0.1"},
	"go":     {"/github.com/!burnt!sushi/toml/@v/list", "/github.com/!burnt!sushi/toml/@v/v1.4.0.zip", "", "github.com/BurntSushi/toml v1.4.0"},
	"crates": {"/index/it/oa/itoa", "/files/itoa/1.0.11/download", "/crates/itoa-1.0.11.crate", "itoa 1.0.11"},
	"apt": {"/debian/dists/test/InRelease", "/debian/pool/main/python3-py_1.11.0-1_all.deb",
		"/debian/pool/main/python3-py_1.11.0-1_all.deb", "python3-py 1.11.0-1"},
}

func TestUploadsAndMadeUpPathsNeverReachTheIndex(t *testing.T) {
	indexes := indextest.Start(t)
	s := serve(t, Config{Upstreams: indexes.Upstreams()})
	for ecosystem, madeUp := range map[string][]string{
		"pypi": {"/simple/", "/simple/six/secret", "/simple/../secret/", "/files/six/secret.whl", "/files/six/..%2fsecret", "/simple/a%3fb/"},
		"npm":  {"/-/whoami", "/-/v1/search", "/is-odd/secret", "/is-odd/-/is-odd-9.9.9.tgz", "/is-odd/-/secret.tgz", "/..", "/@a/.."},
		"go": {"/secret", "/a.com/../b/@v/list", "/a.com/b/@v/secret", "/a.com/b/@v/secret.zip", "/a.com/B/@latest",
			"/sumdb/a.com/secret", "/sumdb/a.com/tile/8/0/secret", "/sumdb/a.com/lookup/a.com/b@secret"},
		"crates": {"/api/v1/crates/new", "/index/se/cr/itoa", "/index/../secret", "/files/itoa/9.9.9/download"},
		"apt": {"/secret", "/debian/dists/test/secret", "/debian/dists/test/../../secret", "/debian/pool/main/secret_1_all.deb",
			"/debian/dists/test/main/binary-amd64/by-hash/SHA256/00"},
	} {
		x, sample := indexes[ecosystem], samples[ecosystem]
		if page := s.get(ecosystem, sample.index); strings.Contains(page, x.Origin) {
			t.Errorf("the upstream's address is in %s", page)
		}
		r := s.request(http.MethodGet, ecosystem, sample.file+"?q=secret")
		r.Header = http.Header{"User-Agent": {"secret"}, "Accept": {"secret"}, "Authorization": {"secret"}, "If-None-Match": {"secret"}}
		r.Body = io.NopCloser(strings.NewReader("secret"))
		if _, body := s.do(r); indextest.Digest([]byte(body)) != x.SHA256[sample.pkg] {
			t.Errorf("%s: got %.200q", ecosystem, body)
		}
		asked := x.Requests()
		if len(asked) == 0 || slices.ContainsFunc(asked, func(r *http.Request) bool {
			return r.Method != http.MethodGet || r.ContentLength != 0 || strings.Contains(fmt.Sprint(r.URL, r.Header), "secret")
		}) {
			t.Errorf("%s: the index got %+v", ecosystem, asked)
		}

		for _, method := range []string{"POST", "PUT", "DELETE", "PATCH"} {
			s.wantRefused("method", method, ecosystem, sample.index)
		}
		for _, path := range madeUp {
			s.wantRefused("path", "GET", ecosystem, path)
		}
		s.get(ecosystem, sample.file)
		if asked := x.Requests(); len(asked) > 0 {
			t.Errorf("%s: the index was asked for %s", ecosystem, asked[0].URL)
		}
	}
}

func TestAFileThatDiffersFromItsDigestIsRefusedAndNotCached(t *testing.T) {
	indexes := indextest.Start(t)
	s := serve(t, Config{Upstreams: indexes.Upstreams()})
	for ecosystem, sample := range samples {
		if sample.upstream == "" {
			continue // Go's protocol lists none
		}
		x := indexes[ecosystem]
		right := x.Handle(sample.upstream, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "poison") })
		s.get(ecosystem, sample.index)
		s.wantRefused("digest", "GET", ecosystem, sample.file)
		blobs, _ := s.files("blobs")
		if drafts, _ := s.files("tmp"); len(drafts) > 0 || slices.Contains(blobs, indextest.Digest([]byte("poison"))) {
			t.Errorf("%s: it was kept", ecosystem)
		}
		x.Handle(sample.upstream, right.ServeHTTP)
		if indextest.Digest([]byte(s.get(ecosystem, sample.file))) != x.SHA256[sample.pkg] {
			t.Errorf("%s: the right file was not served", ecosystem)
		}
	}
}

func TestAnIndexCannotSteerTheMirrorOrItsCredentials(t *testing.T) {
	x, c := emptyIndex(t, "pypi")
	neighbour, _ := emptyIndex(t, "pypi")
	c.Upstreams["pypi"] = strings.Replace(x.URL, "//", "//user:hunter2@", 1)
	s, digest := serve(t, c), indextest.Digest([]byte("content"))
	redirect := func(name, to string) string {
		x.Handle("/to-"+name, http.RedirectHandler(to, http.StatusFound).ServeHTTP)
		return putProject(x, name, "/to-"+name, digest)
	}
	x.Put("/file", "", []byte("content"))
	neighbour.Put("/file", "", []byte("content"))

	s.wantRefused("address", "GET", "pypi", putProject(x, "listed", neighbour.Origin+"/file", digest))
	s.wantRefused("address", "GET", "pypi", redirect("redirected", neighbour.Origin+"/file"))
	s.wantRefused("upstream", "GET", "pypi", putProject(x, "local", "file:///"+t.TempDir(), digest))
	if len(neighbour.Requests()) > 0 {
		t.Error("the neighbour was reached")
	}

	// Under another name the same server is another origin.
	alias := strings.Replace(x.Origin, "127.0.0.1", "localhost", 1)
	for path, wanted := range map[string]bool{
		redirect("own", "/file"): true, redirect("other", alias+"/file"): false, putProject(x, "alias", alias+"/file", digest): false,
	} {
		s.get("pypi", path)
		asked := x.Requests()
		last := asked[len(asked)-1]
		if _, password, _ := last.BasicAuth(); (password == "hunter2") != wanted || last.Referer() != "" {
			t.Errorf("%s: the file's request had %v", path, last.Header)
		}
	}
}

func TestAnUpstreamsFailureIsToldWithoutItsAddress(t *testing.T) {
	x, c := emptyIndex(t, "pypi")
	s := serve(t, c)
	x.Handle("/index/failing/", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, x.URL, http.StatusServiceUnavailable) })
	x.Put("/index/malformed/", simpleJSON, []byte(`{"files": [`))
	s.wantRefused("upstream", "GET", "pypi", "/simple/failing/")
	s.wantRefused("upstream", "GET", "pypi", "/simple/malformed/")
	if status, _ := s.do(s.request("GET", "pypi", "/simple/absent/")); status != http.StatusNotFound || len(s.noted()) > 0 {
		t.Errorf("a package that does not exist got %d, or a note", status)
	}
	x.Close()
	s.wantRefused("upstream", "GET", "pypi", "/simple/gone/")
}

func TestTheFirstIndexThatHasAPackageServesIt(t *testing.T) {
	first, c := emptyIndex(t, "pypi")
	second, _ := emptyIndex(t, "pypi")
	c.Upstreams["pypi"] += " " + second.URL
	s := serve(t, c)
	putSdist(second, "both", "second")
	if got := s.get("pypi", putSdist(first, "both", "first")) + " " + s.get("pypi", putSdist(second, "one", "second")); got != "first second" {
		t.Error(got)
	}
}

func TestACompanysProxyCarriesRequestsButNoneToAPrivateAddress(t *testing.T) {
	proxy, _ := emptyIndex(t, "pypi")
	neighbour, _ := emptyIndex(t, "pypi")
	address, _ := url.Parse(proxy.Origin)
	s := serve(t, Config{Upstreams: map[string]string{"pypi": "http://index.invalid/index"}, Proxy: address})
	if got := s.get("pypi", putSdist(proxy, "a", "content")); got != "content" || proxy.Requests()[0].Host != "index.invalid" {
		t.Error(got)
	}
	s.wantRefused("address", "GET", "pypi", putProject(proxy, "b", neighbour.Origin+"/a", ""))
}

func TestAnUpstreamsCertificateIsChecked(t *testing.T) {
	x, _ := emptyIndex(t, "pypi")
	server := httptest.NewUnstartedServer(x)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	c, path := Config{Upstreams: map[string]string{"pypi": server.URL + "/index"}}, putSdist(x, "a", "content")
	serve(t, c).wantRefused("upstream", "GET", "pypi", path)
	c.RootCAs = x509.NewCertPool()
	c.RootCAs.AddCert(server.Certificate())
	serve(t, c).get("pypi", path)
}

func TestBothFormsOfAProjectsPageKeepItsFacts(t *testing.T) {
	x, c := emptyIndex(t, "pypi")
	s, digest := serve(t, c), indextest.Digest([]byte("Name: a"))
	x.Put("/a-1+x-py3-none-any.whl.metadata", "", []byte("Name: a"))
	x.Put("/index/a/", "text/html", []byte("\ufeff<html>\r\n"+strings.Repeat("<br>", 50000)+`<A data-requires-python=">=3,&lt;4" data-yanked
		HREF='/a-1%2Bx-py3-none-any.whl#sha256=ab' data-dist-info-metadata=sha256=`+digest+`>a</A><a href="../">up</a>`))
	r := s.request("GET", "pypi", "/simple/A/")
	r.Header.Set("Accept", simpleJSON)
	_, asJSON := s.do(r)
	asHTML := s.get("pypi", "/simple/a")
	var got []distribution
	add := func(d distribution) { d.URL, _, _ = strings.Cut(d.URL, "#"); got = append(got, d) }
	testenv.Check(t, errors.Join(readJSONProject(strings.NewReader(asJSON), add), readHTMLProject(strings.NewReader(asHTML), add)))
	want := distribution{Filename: "a-1+x-py3-none-any.whl", URL: "../../files/a/a-1+x-py3-none-any.whl", Hashes: map[string]string{"sha256": "ab"},
		RequiresPython: ">=3,<4", Metadata: map[string]any{"sha256": digest}, Yanked: true}
	if !reflect.DeepEqual(got, []distribution{want, want}) {
		t.Errorf("got %+v", got)
	}
	if s.get("pypi", "/files/a/"+want.Filename+".metadata") != "Name: a" || len(s.noted()) > 0 {
		t.Error("the metadata is wrong, or was noted as a package")
	}
}

func TestGosGuessesAtAModulesNameAreNoRefusals(t *testing.T) {
	x, c := emptyIndex(t, "go")
	s := serve(t, c)
	for _, path := range []string{"/a.com/@v/list", "/a.com/@v/v1.0.0.mod"} {
		x.Handle("/index"+path, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	}
	if status, _ := s.do(s.request("GET", "go", "/a.com/@v/list")); status != http.StatusNotFound || len(s.noted()) > 0 {
		t.Errorf("got %d, or a note", status)
	}
	s.wantRefused("upstream", "GET", "go", "/a.com/@v/v1.0.0.mod")
}

func TestOnlyMatchesNamesAsEachIndexDoes(t *testing.T) {
	m, err := New(Config{Only: []string{"NumPy", "PyPI:python_dateutil", "npm:@types/*", "crates:serde-json", "go:example.com/a/*"}})
	testenv.Check(t, err)
	for item, want := range map[string]bool{
		"pypi numpy": true, "apt numpy": true, "npm numpy": false, "pypi numpy2": false, "pypi Python.Dateutil": true, "npm python_dateutil": false,
		"npm @types/node": true, "npm @typesx/node": false, "crates serde_json": true, "go example.com/a/b/v2": true, "go example.com/ab": false,
	} {
		if ecosystem, name, _ := strings.Cut(item, " "); m.only.allow(ecosystem, name) != want {
			t.Errorf("%s: want %v", item, want)
		}
	}
	if !strings.Contains(m.Describe(), "npm:@types/*") {
		t.Error(m.Describe())
	}
}

func TestNewNamesEachMistakeAndTouchesNothing(t *testing.T) {
	for want, c := range map[[2]string]Config{
		{"pypi", ""}:           {Upstreams: map[string]string{"pypi": "ftp://user:hunter2@example.com"}},
		{"npm", ""}:            {Upstreams: map[string]string{"npm": "https://example.com/?hunter2"}},
		{"gems", ""}:           {Upstreams: map[string]string{"gems": "https://example.com"}},
		{"only", "pip:numpy"}:  {Only: []string{"six", "pip:numpy"}},
		{"only", "numpy==2"}:   {Only: []string{"numpy==2"}},
		{"only", "left-pad@1"}: {Only: []string{"left-pad@1"}},
		{"max_cache", ""}:      {MaxCache: -1},
	} {
		_, err := New(c)
		if m, ok := errors.AsType[*Mistake](err); !ok || [2]string{m.Key, m.Value} != want || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	dir := filepath.Join(t.TempDir(), "cache")
	m, err := New(Config{CacheDir: dir})
	testenv.Check(t, err)
	m.Close()
	if _, err := os.Stat(dir); err == nil {
		t.Error("the cache was made")
	}
}
