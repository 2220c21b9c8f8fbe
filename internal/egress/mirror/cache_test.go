package mirror

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/brig-sandbox/brig/internal/testing/indextest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func paths(x *indextest.Index) (paths []string) {
	for _, r := range x.Requests() {
		paths = append(paths, r.URL.Path)
	}
	return paths
}

// Two mirrors share nothing but the directory, as two processes do.
func TestConcurrentRequestsDownloadOnce(t *testing.T) {
	x, c := emptyIndex(t, "pypi")
	c.CacheDir = t.TempDir()
	mirrors, content := []*served{serve(t, c), serve(t, c)}, strings.Repeat("x", 1<<20)
	path := putSdist(x, "a", content)
	var all sync.WaitGroup
	for i := range 16 {
		all.Go(func() {
			if _, body := mirrors[i%2].do(mirrors[i%2].request("GET", "pypi", path)); body != content {
				t.Errorf("got %.100q", body)
			}
		})
	}
	all.Wait()
	if got := paths(x); !slices.Equal(got, []string{"/index/a/", "/a"}) {
		t.Errorf("the index was asked for %q", got)
	}
}

func TestAnIndexIsAskedAgainWhenItIsOld(t *testing.T) {
	x, c := emptyIndex(t, "pypi")
	s := serve(t, c)
	path := putSdist(x, "a", "old")
	s.get("pypi", path)
	x.Requests()
	s.freshFor = 0
	if got, asked := s.get("pypi", path), x.Requests(); got != "old" || len(asked) != 1 || asked[0].Header.Get("If-None-Match") == "" {
		t.Errorf("got %q after %v", got, asked)
	}
	if got := s.get("pypi", putSdist(x, "a", "new")); got != "new" {
		t.Error(got)
	}
}

func TestOneUpstreamsAnswerDoesNotServeForAnothers(t *testing.T) {
	dir := t.TempDir()
	for _, content := range []string{"public", "private"} {
		x, c := emptyIndex(t, "pypi")
		c.CacheDir = dir
		if got := serve(t, c).get("pypi", putSdist(x, "a", content)); got != content {
			t.Errorf("got %q, want %q", got, content)
		}
	}
}

func TestTheCacheDropsWhatWasUsedLongestAgo(t *testing.T) {
	x, c := emptyIndex(t, "pypi")
	c.MaxCache = 1 << 20
	s := serve(t, c)
	file := map[string]string{}
	for _, name := range []string{"a", "b", "c", "d"} {
		file[name] = putSdist(x, name, strings.Repeat(name, 280<<10))
	}
	for _, name := range []string{"a", "b", "c", "a", "d"} {
		s.get("pypi", file[name])
		if _, size := s.files(""); size > c.MaxCache {
			t.Errorf("the cache has %d bytes", size)
		}
	}
	s.wantRefused("cache_full", "GET", "pypi", putSdist(x, "large", strings.Repeat("x", 2<<20)))
	s.offline = true
	for _, name := range []string{"a", "c", "d"} {
		s.get("pypi", file[name])
	}
	s.wantRefused("offline", "GET", "pypi", file["b"])
}

func TestAFailedDownloadLeavesNothing(t *testing.T) {
	x, c := emptyIndex(t, "pypi")
	c.MaxCache = 1 << 20
	s, path := serve(t, c), putProject(x, "a", "/a", "")
	for reason, handler := range map[string]http.HandlerFunc{
		"upstream": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "500000")
			_, _ = w.Write(make([]byte, 200000))
		},
		"cache_full": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 2<<20)) }, // of no stated length
	} {
		x.Handle("/a", handler)
		s.wantRefused(reason, "GET", "pypi", path)
		drafts, _ := s.files("tmp")
		if _, size := s.files(""); len(drafts) > 0 || size > 10000 {
			t.Errorf("%s: %d bytes and %q are left", reason, size, drafts)
		}
	}
	x.Put("/a", "", []byte("whole"))
	if got := s.get("pypi", path); got != "whole" {
		t.Error(got)
	}
}

func TestADamagedCacheMendsItself(t *testing.T) {
	x, c := emptyIndex(t, "pypi")
	s, path := serve(t, c), putSdist(x, "a", "content")
	abandoned := s.cache.path("tmp", "abandoned")
	for _, damage := range []func() error{
		func() error { return nil },
		func() error { return os.Truncate(s.cache.path("blobs", indextest.Digest([]byte("content"))), 3) },
		func() error { return os.RemoveAll(s.cache.dir) },
		func() error {
			testenv.Check(t, os.WriteFile(abandoned, nil, 0o600))
			testenv.Check(t, os.Chtimes(abandoned, time.Time{}, time.Now().Add(-time.Hour)))
			testenv.Check(t, os.RemoveAll(s.cache.path("keys")))
			return os.WriteFile(s.cache.path("used"), nil, 0o600)
		},
	} {
		testenv.Check(t, damage())
		if got := s.get("pypi", path); got != "content" {
			t.Error(got)
		}
	}
	if drafts, _ := s.files("tmp"); len(drafts) > 0 {
		t.Errorf("%q are left", drafts)
	}
}

func TestACacheOfTheFirstFormatServesOffline(t *testing.T) {
	dir := t.TempDir()
	testenv.Check(t, os.CopyFS(dir, os.DirFS("testdata/cache")))
	s := serve(t, Config{Upstreams: map[string]string{"pypi": "http://index.invalid/index"}, CacheDir: dir, Offline: true})
	if got := s.get("pypi", "/files/a/a-1.0.tar.gz"); got != "content" || !strings.Contains(s.get("pypi", "/simple/a/"), ">a-1.0.tar.gz</a>") {
		t.Error(got)
	}
}

func TestMemoryDoesNotGrowWithAFileOrAnIndex(t *testing.T) {
	const megabytes = 48
	x, c := emptyIndex(t, "npm")
	s, filler := serve(t, c), strings.Repeat("x", 1<<16)
	var most uint64
	var measuring sync.Mutex
	live := func() uint64 {
		runtime.GC()
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	measure := func() {
		measuring.Lock()
		defer measuring.Unlock()
		most = max(most, live())
	}
	repeat := func(write func(i int)) {
		for i := range megabytes << 4 {
			write(i)
		}
		measure()
	}
	before, sum := live(), sha256.New()
	repeat(func(int) { fmt.Fprint(sum, filler) })
	x.Handle("/file", func(w http.ResponseWriter, _ *http.Request) { repeat(func(int) { fmt.Fprint(w, filler) }) })
	x.Handle("/index/a", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"versions": {`)
		repeat(func(i int) {
			fmt.Fprintf(w, `"1.0.%d": {"description": "%s", "dist": {"tarball": "/file", "integrity": "sha256-%s"}},`,
				i, filler, base64.StdEncoding.EncodeToString(sum.Sum(nil)))
		})
		fmt.Fprint(w, `"2.0.0": {}}}`)
	})
	for _, path := range []string{"/a", "/a/-/a-1.0.7.tgz"} {
		res, err := http.DefaultClient.Do(s.request("GET", "npm", path))
		testenv.Check(t, err)
		measure()
		if n, err := io.Copy(io.Discard, res.Body); err != nil || n < megabytes<<20 {
			t.Errorf("%s: %d bytes, %v", path, n, err)
		}
		res.Body.Close()
	}
	if notes := s.noted(); most > before+8<<20 || len(notes) != 1 || notes[0].SHA256 != hex.EncodeToString(sum.Sum(nil)) {
		t.Errorf("the heap grew from %d to %d bytes; noted %+v", before, most, notes)
	}
}
