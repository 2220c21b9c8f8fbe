package network

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/egress/mirror"
)

// Load checks every network in a file, and adds the built-in one. Its error gives the line at fault.
func Load(f *config.File, h home.Home) (s Set, err error) {
	if s.Way, err = loadWay(f); err != nil {
		return s, blame(f, err, "egress", nil, "egress")
	}
	tables := map[string]config.Network{Packages: {}}
	maps.Copy(tables, f.Networks)
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		t := tables[name]
		d, err := s.define(name, t, h)
		if err == nil {
			err = s.Add(d)
		}
		if err != nil {
			lists := map[string][]string{"allow": t.Allow, "only": *cmp.Or(t.Only, new([]string))}
			return s, blame(f, err, fmt.Sprintf("network %q", name), lists, "networks", name)
		}
	}
	return s, nil
}

func blame(f *config.File, err error, what string, lists map[string][]string, key ...string) error {
	if m, ok := errors.AsType[*Mistake](err); ok {
		if i := slices.Index(lists[m.Key], m.Value); i >= 0 {
			key = append(key, m.Key, strconv.Itoa(i))
		} else {
			key = append(key, m.Key, m.Value)
		}
	}
	return fault.Refuse(brig.ErrInvalidRequest, "%s:%d: %s: %w", f.Path, f.Line(key...), what, err)
}

func mistake(key, format string, args ...any) error {
	return &Mistake{Key: key, Err: fmt.Errorf(format, args...)}
}

func (s *Set) define(name string, t config.Network, h home.Home) (d Definition, err error) {
	const positive = "give more than zero, or leave it out for the default"
	d = Definition{Name: name, Description: t.Description, Allow: t.Allow, Addresses: t.Addresses, Callers: t.Callers}
	if t.MaxConnections != nil {
		if d.MaxConnections = *t.MaxConnections; d.MaxConnections <= 0 {
			return d, mistake("max_connections", positive)
		}
	}
	if t.MaxBytes != nil {
		if d.MaxBytes = int64(*t.MaxBytes); d.MaxBytes <= 0 {
			return d, mistake("max_bytes", positive)
		}
	}
	switch {
	case t.Callers != nil && len(t.Callers) == 0:
		return d, mistake("callers", `name a caller, or leave it out for "local"`)
	case name != Packages && strings.EqualFold(name, Packages):
		return d, fmt.Errorf("write the built-in network's name as %q", Packages)
	case name != Packages && t.Mirror != (config.Mirror{}):
		return d, errors.New("the mirror's keys belong under [networks.packages]")
	case name != Packages:
		return d, nil
	case t.Allow != nil || t.Addresses != nil:
		return d, mistake("allow", "the mirror has no hosts: list them in a network of another name")
	case t.Only != nil && len(*t.Only) == 0:
		return d, mistake("only", "name a package, or leave it out for all")
	case t.MaxCache != nil && *t.MaxCache <= 0:
		return d, mistake("max_cache", positive)
	}
	c := mirror.Config{
		Upstreams: map[string]string{"pypi": t.PyPI, "npm": t.NPM, "go": t.Go, "crates": t.Crates, "apt": t.Apt},
		Only:      *cmp.Or(t.Only, new([]string)), Offline: t.Offline, Proxy: s.Way.Proxy, RootCAs: s.Way.Roots,
	}
	maps.DeleteFunc(c.Upstreams, func(_, address string) bool { return address == "" })
	if t.MaxCache != nil {
		c.MaxCache = int64(*t.MaxCache)
	}
	c.CacheDir, _ = h.Cache("packages") // without a home, the mirror says so when it is used
	d.Mirror, err = mirror.New(c)
	if m, ok := errors.AsType[*mirror.Mistake](err); ok {
		err = &Mistake{m.Key, m.Value, m.Err}
	}
	return d, err
}

func loadWay(f *config.File) (w Way, err error) {
	t, key := f.Egress, "proxy"
	if t.ProxyEnv != "" {
		if t.Proxy != "" {
			return w, mistake("proxy_env", "give proxy or proxy_env, and not both")
		}
		if key, t.Proxy = "proxy_env", os.Getenv(t.ProxyEnv); t.Proxy == "" {
			return w, mistake(key, "%s is not set", t.ProxyEnv)
		}
	}
	if t.Proxy != "" {
		// The URL may hold a password, so no message repeats it.
		if w.Proxy, err = url.Parse(strings.TrimSpace(t.Proxy)); err != nil || w.Proxy.Host == "" || w.Proxy.Scheme != "http" && w.Proxy.Scheme != "https" {
			return w, mistake(key, `write a URL, like "http://proxy.example.com:3128"`)
		}
	}
	if t.CAFile == "" {
		return w, nil
	}
	text, err := os.ReadFile(f.Resolve(t.CAFile))
	if err != nil {
		return w, mistake("ca_file", "%w", err)
	}
	// The file may hold a key too, which must not reach a sandbox.
	for block, rest := pem.Decode([]byte(strings.TrimPrefix(string(text), "\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			w.Authorities += string(pem.EncodeToMemory(block))
		}
	}
	if w.Roots, err = x509.SystemCertPool(); err != nil {
		w.Roots = x509.NewCertPool()
	}
	if !w.Roots.AppendCertsFromPEM([]byte(w.Authorities)) {
		return w, mistake("ca_file", "it holds no certificate in PEM")
	}
	return w, nil
}
