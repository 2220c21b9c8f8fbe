package mirror

import (
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/indextest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	os.Setenv("GOSUMDB", indextest.GoSumDB())
	testenv.Main(m)
}

// A served mirror has a server for each ecosystem, as in a sandbox, and keeps its notes.
type served struct {
	*Mirror
	t    *testing.T
	urls map[string]string

	mu    sync.Mutex
	notes []brig.Package
}

func serve(t *testing.T, c Config) *served {
	t.Helper()
	if c.CacheDir == "" {
		c.CacheDir = t.TempDir()
	}
	m, err := New(c)
	testenv.Check(t, err)
	s := &served{Mirror: m, t: t, urls: map[string]string{}}
	for _, ecosystem := range Ecosystems {
		server := httptest.NewServer(m.Handler(ecosystem, func(p brig.Package, why string) {
			if (why == "") != (p.Refused == "") || strings.Contains(why, "127.0.0.1") {
				t.Errorf("%+v has the reason %q", p, why)
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			s.notes = append(s.notes, p)
		}))
		t.Cleanup(server.Close)
		s.urls[ecosystem] = server.URL
	}
	t.Cleanup(m.Close)
	return s
}

// noted returns the notes since the last call.
func (s *served) noted() []brig.Package {
	s.mu.Lock()
	defer s.mu.Unlock()
	notes := s.notes
	s.notes = nil
	return notes
}

func (s *served) do(r *http.Request) (status int, body string) {
	s.t.Helper()
	res, err := http.DefaultClient.Do(r)
	testenv.Check(s.t, err)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	testenv.Check(s.t, err)
	return res.StatusCode, string(text)
}

func (s *served) request(method, ecosystem, path string) *http.Request {
	s.t.Helper()
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.urls[ecosystem]+path, nil)
	testenv.Check(s.t, err)
	return r
}

func (s *served) get(ecosystem, path string) string {
	s.t.Helper()
	status, body := s.do(s.request(http.MethodGet, ecosystem, path))
	if status != http.StatusOK {
		s.t.Fatalf("%s %s: %d %s", ecosystem, path, status, body)
	}
	return body
}

// wantRefused wants one note of a reason, and a status that no client tries again after.
func (s *served) wantRefused(reason, method, ecosystem, path string) {
	s.t.Helper()
	s.noted()
	status, body := s.do(s.request(method, ecosystem, path))
	notes := s.noted()
	if status/100 != 4 || len(notes) != 1 || notes[0].Refused != reason || notes[0].SHA256 != "" || len(body) < 20 || strings.Contains(body, "127.0.0.1") {
		s.t.Errorf("%s %s %s: want %q, got %d %.200q, %+v", method, ecosystem, path, reason, status, body, notes)
	}
}

// files lists the cache's files in one directory.
func (s *served) files(dir string) (names []string, bytes int64) {
	_ = filepath.WalkDir(s.cache.path(dir), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				names, bytes = append(names, filepath.Base(name)), bytes+info.Size()
			}
		}
		return nil
	})
	return names, bytes
}

// emptyIndex is an upstream of one ecosystem that a test fills.
func emptyIndex(t *testing.T, ecosystem string) (*indextest.Index, Config) {
	x := indextest.New("/index")
	t.Cleanup(x.Close)
	return x, Config{Upstreams: map[string]string{ecosystem: x.URL}}
}

// putProject lists one file of a Python project, and returns the mirror's path for it.
func putProject(x *indextest.Index, name, url, sha256 string) string {
	x.Put("/index/"+name+"/", simpleJSON, []byte(`{"files": [{"filename": "`+name+`-1.0.tar.gz", "url": "`+url+`", "hashes": {"sha256": "`+sha256+`"}}]}`))
	return "/files/" + name + "/" + name + "-1.0.tar.gz"
}

func putSdist(x *indextest.Index, name, content string) string {
	x.Put("/"+name, "application/gzip", []byte(content))
	return putProject(x, name, "/"+name, indextest.Digest([]byte(content)))
}
