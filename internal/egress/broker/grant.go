// Package broker lets sandboxed code call listed routes of an API without its address or credential.
//
// A Set holds the operator's grants. A Box joins some of them to one sandbox and answers HTTP on the
// connections that the sandbox hands over. It answers only during a Lease, which holds one run's
// credentials, budgets and list of calls. Everything that arrives on a connection is hostile.
package broker

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brig-sandbox/brig/internal/base/caller"
)

// AnyCaller, among a grant's callers, stands for all.
const AnyCaller = "*"

// A Definition is a grant as the operator writes it. docs/how-to/grants.md describes the fields.
type Definition struct {
	Name, Description string
	BaseURL           string
	AllowHTTP         bool
	RootCAs           *x509.CertPool
	// Callers, if nil, is the local caller alone.
	Callers          []string
	Routes           []string
	AllowInWildcards string
	Query            []string
	Headers          []string
	ReplyHeaders     []string
	SetHeaders       map[string]string
	Budget           Budget
	Credential       Credential
}

// A Budget bounds what one run does with one grant. A zero field takes the default.
type Budget struct {
	Calls, Concurrent                    int
	RequestBytes, ReplyBytes, TotalBytes int64
	// Timeout bounds the wait for a reply, and for each piece of one that streams.
	Timeout time.Duration
}

// A Mistake is a fault in a Definition.
type Mistake struct {
	// Key leads to the fault from the grant's table in the configuration file, such as {"routes", "1"}.
	Key []string
	Err error
}

func (m *Mistake) Error() string { return m.Err.Error() }

func mistake(key, format string, args ...any) error {
	return &Mistake{strings.Split(key, "."), fmt.Errorf(format, args...)}
}

func item(list string, i int) string { return list + "." + strconv.Itoa(i) }

// A grant is a Definition that has been checked.
type grant struct {
	name, description string
	base              *url.URL // its path is canonical, and has no trailing slash
	callers           []string
	routes            []*route
	barred            string // from wildcards and owners
	query             []string
	headers           headerPolicy
	budget            Budget
	credential        Credential
	transport         *http.Transport
}

func compile(d Definition) (*grant, error) {
	if err := CheckName(d.Name); err != nil {
		return nil, err
	}
	g := &grant{name: d.Name, description: strings.TrimSpace(d.Description), credential: d.Credential}
	for _, step := range []func(Definition) error{g.setBase, g.setCallers, g.setRoutes, g.headers.set, g.setBudget} {
		if err := step(d); err != nil {
			return nil, err
		}
	}
	// A Transport follows no redirect and keeps no cookie, and without a Proxy it reads no proxy variable.
	g.transport = &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: d.RootCAs}, ForceAttemptHTTP2: true, TLSHandshakeTimeout: g.budget.Timeout,
		DisableCompression: true, MaxResponseHeaderBytes: 2 * maxHeadBytes,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: 30 * time.Second,
	}
	return g, nil
}

// CheckName reports why a grant cannot have a name.
func CheckName(name string) error {
	if name == "" || len(name) > 64 || strings.Trim(name, alphanumerics+"-_") != "" {
		return errors.New(`a grant's name has 1 to 64 letters, digits, "-" and "_"`)
	}
	return nil
}

// URLVariable returns the name of the environment variable that holds a grant's loopback URL.
func URLVariable(grant string) string {
	return "BRIG_GRANT_" + strings.ToUpper(strings.ReplaceAll(grant, "-", "_")) + "_URL"
}

// ParseURL reads the address of a server that will be sent a secret. Its errors do not repeat it.
func ParseURL(text string, allowHTTP bool) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case text == "":
		return nil, errors.New(`is missing: write it like "https://api.example.com"`)
	case err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http":
		return nil, errors.New(`is not an HTTP address: write it like "https://api.example.com"`)
	case u.User != nil:
		return nil, errors.New("holds a user name: give the grant a credential instead")
	case u.Scheme == "http" && !allowHTTP && !isLoopback(u.Hostname()):
		return nil, errors.New("would cross the network unencrypted: use https, or set allow_http")
	}
	if port, err := strconv.ParseUint(cmp.Or(u.Port(), "1"), 10, 16); err != nil || port == 0 {
		return nil, errors.New("has a port outside 1 to 65535")
	}
	return u, nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func (g *grant) setBase(d Definition) error {
	u, err := ParseURL(d.BaseURL, d.AllowHTTP)
	if err != nil {
		return mistake("base_url", "base_url %w", err)
	}
	if strings.ContainsAny(d.BaseURL, "?#{}*") {
		return mistake("base_url", "base_url has a query, a fragment or a placeholder: those belong in the routes")
	}
	path, err := parsePath(cmp.Or(u.EscapedPath(), "/"))
	if err != nil {
		return mistake("base_url", "base_url: %w", err)
	}
	u.Path, u.RawPath = strings.TrimSuffix(u.Path, "/"), strings.TrimSuffix(path.String(), "/")
	g.base = u
	return nil
}

func (g *grant) setCallers(d Definition) error {
	switch g.callers = slices.Clone(d.Callers); {
	case d.Callers == nil:
		g.callers = []string{caller.Local}
	case len(d.Callers) == 0 || slices.Contains(d.Callers, ""):
		return mistake("callers", "callers matches nobody: list the daemon's token names, %q or %q", caller.Local, AnyCaller)
	}
	return nil
}

func (g *grant) setRoutes(d Definition) error {
	if len(d.Routes) == 0 {
		return mistake("routes", `it has no routes, so it matches nothing: list them like routes = ["GET /customers/*"]`)
	}
	for i, text := range d.Routes {
		r, err := parseRoute(text)
		if err != nil {
			return mistake(item("routes", i), "route %q: %w", text, err)
		}
		g.routes = append(g.routes, r)
	}
	for i, key := range d.Query {
		if err := checkKey(key); err != nil {
			return mistake(item("query", i), "%w", err)
		}
	}
	g.query = slices.Clone(d.Query)
	if strings.Trim(d.AllowInWildcards, verbMarks) != "" {
		return mistake("allow_in_wildcards", `allow_in_wildcards may hold only ":" and "$"`)
	}
	for _, mark := range verbMarks {
		if !strings.ContainsRune(d.AllowInWildcards, mark) {
			g.barred += string(mark)
		}
	}
	return nil
}

func (g *grant) setBudget(d Definition) error {
	b := d.Budget
	for key, value := range map[string]int64{
		"max_calls": int64(b.Calls), "max_concurrent": int64(b.Concurrent), "timeout": int64(b.Timeout),
		"max_request": b.RequestBytes, "max_reply": b.ReplyBytes, "max_total": b.TotalBytes,
	} {
		if value < 0 {
			return mistake(key, "%s is negative: leave it out for the default", key)
		}
	}
	g.budget = Budget{
		Calls: cmp.Or(b.Calls, 1000), Concurrent: cmp.Or(b.Concurrent, 8), Timeout: cmp.Or(b.Timeout, 20*time.Second),
		RequestBytes: cmp.Or(b.RequestBytes, 8<<20), ReplyBytes: cmp.Or(b.ReplyBytes, 16<<20), TotalBytes: cmp.Or(b.TotalBytes, 256<<20),
	}
	return nil
}

func (g *grant) admits(caller string) bool {
	return slices.Contains(g.callers, caller) || slices.Contains(g.callers, AnyCaller)
}

// checkOwner reports why the routes cannot be filled in with this owner.
func (g *grant) checkOwner(owner string) error {
	if owner == "" && slices.ContainsFunc(g.routes, (*route).needsOwner) {
		return errors.New("has {owner} in its routes: set the request's owner")
	}
	if !slices.ContainsFunc(g.routes, (*route).ownerInPath) {
		return nil
	}
	if err := checkSegment(owner); err != nil {
		return fmt.Errorf("puts the owner in a path, and %.80q %w", owner, err)
	}
	if strings.ContainsAny(owner, g.barred) {
		return fmt.Errorf("puts the owner in a path, where %.80q could name an operation: see allow_in_wildcards", owner)
	}
	return nil
}

// resolve finds the route that allows a request, and returns the URL to send it to. A refusal for the
// query comes with the route whose path matched.
func (g *grant) resolve(method, target, owner string) (*route, *url.URL, *refusal) {
	rawPath, rawQuery, _ := strings.Cut(target, "?")
	path, err := parsePath(rawPath)
	if err != nil {
		return nil, nil, refuse("path", "%v", err)
	}
	given, err := parseQuery(rawQuery)
	if err != nil {
		return nil, nil, refuse("query", "%v", err)
	}
	var nearest *route
	var why error
	for _, r := range g.routes {
		if r.method != method || !r.matches(path, owner, g.barred) {
			continue
		}
		sent, err := r.admit(given, g.query, owner)
		if err != nil {
			nearest, why = r, err
			continue
		}
		u := *g.base
		u.Path, u.RawPath, u.RawQuery = u.Path+"/"+strings.Join(path, "/"), u.RawPath+path.String(), sent.String()
		return r, &u, nil
	}
	if nearest != nil {
		return nearest, nil, refuse("query", "%v", why)
	}
	return nil, nil, refuse("route", "no route allows %.16s %.200s", method, rawPath)
}
