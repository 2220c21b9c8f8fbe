// Package mirror is a read-only, caching mirror of package indexes, for clients that are not trusted.
//
// Nothing of a client's request is passed on. A path is parsed into a name, the mirror asks its upstream for
// that name's index, and a file is fetched only from where the index says. It is served once it is whole and
// has the digest that the index gave.
package mirror

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Ecosystems are the kinds of package that a Mirror serves.
var Ecosystems = []string{"pypi", "npm", "go", "crates", "apt"}

// DefaultMaxCache bounds the cache where Config does not.
const DefaultMaxCache = 10 << 30

// Config describes a Mirror.
type Config struct {
	// Upstreams has the addresses of each ecosystem's indexes, separated by spaces. The first index that has a
	// package serves it. For an ecosystem that is absent, the host's own client is asked on first use.
	Upstreams map[string]string
	// Only, if not empty, lists the packages that are served, such as "numpy", "pypi:numpy" or "npm:@types/*".
	Only []string
	// CacheDir may be shared by several processes.
	CacheDir string
	MaxCache int64
	// Offline serves from the cache alone.
	Offline bool
	Proxy   *url.URL
	RootCAs *x509.CertPool
}

// A Mistake is what is wrong with a Config.
type Mistake struct {
	// Key is the setting's name, and Value the item at fault if the setting is a list.
	Key, Value string
	Err        error
}

func (m *Mistake) Error() string {
	if m.Value != "" {
		return fmt.Sprintf("%s: %q: %v", m.Key, m.Value, m.Err)
	}
	return fmt.Sprintf("%s: %v", m.Key, m.Err)
}

func (m *Mistake) Unwrap() error { return m.Err }

// A Mirror serves any number of sandboxes from one cache.
type Mirror struct {
	only      patterns
	offline   bool
	cache     *cache
	upstreams map[string]*upstream
	// freshFor is how long an index is served without asking the upstream again.
	freshFor time.Duration
	closed   context.Context
	close    context.CancelFunc
}

// New checks a Config, and touches neither disk nor network. Its error is a *Mistake.
func New(c Config) (*Mirror, error) {
	for _, key := range slices.Sorted(maps.Keys(c.Upstreams)) {
		if !slices.Contains(Ecosystems, key) {
			return nil, &Mistake{Key: key, Err: errNoEcosystem()}
		}
	}
	if c.MaxCache < 0 {
		return nil, &Mistake{Key: "max_cache", Err: errors.New("it must not be negative")}
	}
	if c.MaxCache == 0 {
		c.MaxCache = DefaultMaxCache
	}
	m := &Mirror{offline: c.Offline, cache: newCache(c.CacheDir, c.MaxCache), upstreams: map[string]*upstream{}, freshFor: 5 * time.Minute}
	for _, item := range c.Only {
		p, err := parsePattern(item)
		if err != nil {
			return nil, &Mistake{Key: "only", Value: item, Err: err}
		}
		m.only = append(m.only, p)
	}
	for _, ecosystem := range Ecosystems {
		u := &upstream{ecosystem: ecosystem, proxy: c.Proxy, roots: c.RootCAs}
		for address := range strings.FieldsSeq(c.Upstreams[ecosystem]) {
			s, err := parseSource(address)
			if err != nil {
				return nil, &Mistake{Key: ecosystem, Err: err} // without the address, which may hold a password
			}
			u.configured = append(u.configured, s)
		}
		m.upstreams[ecosystem] = u
	}
	m.closed, m.close = context.WithCancel(context.Background())
	return m, nil
}

func errNoEcosystem() error {
	return fmt.Errorf("there is no such ecosystem: use one of %s", strings.Join(Ecosystems, ", "))
}

// Close ends the downloads that are under way.
func (m *Mirror) Close() {
	m.close()
	for _, u := range m.upstreams {
		u.close()
	}
}

// Describe tells a model what it may install, and how.
func (m *Mirror) Describe() string {
	text := "You may install packages with the ordinary commands and no flags: pip install, npm install, go get, cargo add, " +
		"uv (in a project or a virtual environment), and apt-get where the root is writable. " +
		"They come from a read-only mirror, so installing from a URL or a git repository does not work."
	if len(m.only) > 0 {
		text += " Only these packages are allowed: " + m.only.String() + "."
	}
	if m.offline {
		text += " The mirror is offline, and has only the packages that were fetched before."
	}
	return text
}
