// Package indextest serves real packages on loopback, in the protocol of each ecosystem's index.
package indextest

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

const (
	// Dir holds the packages that .ci/setup/packages.sh downloads.
	Dir = "/var/cache/brig-test/packages"
	// UV is that program.
	UV = Dir + "/tools/bin/uv"
	// Rustc is a compiler that every user can run, with cargo beside it.
	Rustc = Dir + "/rust/bin/rustc"
	// AptKey verifies the apt index, which has the suite "test" and the component "main".
	AptKey = Dir + "/apt/key.gpg"
)

// An Index is one ecosystem's server.
type Index struct {
	// URL is the index's address, and Origin the server's.
	URL, Origin string
	// SHA256 has the digest of each package's file, by "name version".
	SHA256 map[string]string

	server   *httptest.Server
	mu       sync.Mutex
	handlers map[string]http.Handler
	requests []*http.Request
}

// New starts an index with nothing in it, at a path of its server.
func New(path string) *Index {
	x := &Index{SHA256: map[string]string{}, handlers: map[string]http.Handler{}}
	x.server = httptest.NewServer(x)
	x.Origin, x.URL = x.server.URL, x.server.URL+path
	return x
}

// Close stops the server.
func (x *Index) Close() {
	x.server.CloseClientConnections()
	x.server.Close()
}

func (x *Index) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x.mu.Lock()
	x.requests = append(x.requests, r.Clone(r.Context()))
	handler := x.handlers[r.URL.Path]
	if handler == nil && strings.HasPrefix(r.URL.Path, sumDBPath+"/") {
		handler = x.handlers[sumDBPath]
	}
	x.mu.Unlock()
	if handler == nil {
		handler = http.NotFoundHandler()
	}
	handler.ServeHTTP(w, r)
}

// Handle sets what answers a path of the server, and returns what answered it before.
func (x *Index) Handle(path string, handler http.HandlerFunc) (old http.Handler) {
	x.mu.Lock()
	defer x.mu.Unlock()
	old, x.handlers[path] = x.handlers[path], handler
	return old
}

// Put serves content at a path of the server.
func (x *Index) Put(path, contentType string, content []byte) {
	tag := `"` + Digest(content) + `"`
	x.Handle(path, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("ETag", tag)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	})
}

func (x *Index) putPackage(path, name, version string, content []byte) {
	x.Put(path, "application/octet-stream", content)
	x.SHA256[name+" "+version] = Digest(content)
}

// Requests returns those that have arrived since the last call.
func (x *Index) Requests() []*http.Request {
	x.mu.Lock()
	defer x.mu.Unlock()
	requests := x.requests
	x.requests = nil
	return requests
}

// Digest returns a SHA-256 in hex.
func Digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// Indexes has a server for each ecosystem.
type Indexes map[string]*Index

var ecosystems = []struct {
	name, path string
	fill       func(*Index) error
}{
	{"pypi", "/simple", fillPyPI}, {"npm", "/registry", fillNPM}, {"go", "/proxy", fillGo},
	{"crates", "/sparse", fillCrates}, {"apt", "/debian", fillApt},
}

// Launch starts the indexes of some ecosystems, or of all.
func Launch(only ...string) (Indexes, error) {
	if _, err := os.Stat(filepath.Join(Dir, "ready")); err != nil {
		return nil, fmt.Errorf("the packages are missing, which .ci/setup/packages.sh downloads: %w", err)
	}
	all := Indexes{}
	for _, e := range ecosystems {
		if len(only) > 0 && !slices.Contains(only, e.name) {
			continue
		}
		all[e.name] = New(e.path)
		if err := e.fill(all[e.name]); err != nil {
			all.Close()
			return nil, err
		}
	}
	return all, nil
}

// Start launches all the indexes for the length of a test.
func Start(t testing.TB) Indexes {
	t.Helper()
	all, err := Launch()
	if err != nil {
		testenv.Missing(t, "%v", err)
	}
	t.Cleanup(all.Close)
	return all
}

// Close stops the servers.
func (all Indexes) Close() {
	for _, x := range all {
		x.Close()
	}
}

// Upstreams returns each index's address.
func (all Indexes) Upstreams() map[string]string {
	urls := map[string]string{}
	for name, x := range all {
		urls[name] = x.URL
	}
	return urls
}

// Config returns the table [networks.packages] that uses these indexes. More keys may follow it.
func (all Indexes) Config() string {
	text := "[networks.packages]\n"
	for name, x := range all {
		text += fmt.Sprintf("%s = %q\n", name, x.URL)
	}
	return text
}
