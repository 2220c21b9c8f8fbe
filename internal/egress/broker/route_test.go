package broker

import (
	"errors"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
)

func TestOnlyTheCanonicalPathIsSent(t *testing.T) {
	r := newRig(t, Definition{BaseURL: "/v1/", Routes: []string{"GET /files/**"}}, nil)
	for given, sent := range map[string]string{
		"/files/a.txt": "/v1/files/a.txt", "/fil%65s/%41": "/v1/files/A", "/files/a%20b/": "/v1/files/a%20b/",
		"/files/é": "/v1/files/%C3%A9", "/files/%c3%a9": "/v1/files/%C3%A9", "/files/a?": "/v1/files/a",
	} {
		r.want("", "GET "+given)
		r.equal(given, r.last().RequestURI, sent)
	}
	for _, tail := range []string{
		"..", "../admin", "./a", "a/..", "/a", "a//b", "a;x=1", "a%3Bx", `a\b`, "a%5cb", "a%2fb", "a%2Fb", "%2e%2e", ".%2E",
		"a%2etxt", "%252e", "a%00", "a%0d%0a", "..%20", "%20", "a%3Fb", "a#b", "%c0%ae", "．．", "a／b",
	} {
		r.want("path", "GET /files/"+tail)
	}
	r.want("malformed", "GET /files/%zz")
}

func TestWildcards(t *testing.T) {
	routes := []string{"GET /items/*", "POST /items/*:check", "get /docs/*.json", "GET /tree/**", "GET /list/"}
	r := newRig(t, Definition{Routes: routes}, nil)
	for _, line := range []string{"GET /items/7", "POST /items/7:check", "GET /docs/a.json", "GET /tree/a/b", "GET /tree/", "GET /list/"} {
		r.want("", line)
	}
	for _, line := range []string{
		"GET /items", "GET /items/", "GET /items/7/", "GET /items/7/x", "GET /Items/7", "GET /items/7:delete", "GET /items/7%3Adelete",
		"GET /items/$batch", "POST /items/7", "POST /items/7:delete:check", "DELETE /items/7", "HEAD /items/7", "get /items/7",
		"GET /docs/.json", "GET /tree", "GET /tree/a/b:delete", "GET /list",
	} {
		r.want("route", line)
	}
	r = newRig(t, Definition{Routes: routes, AllowInWildcards: ":"}, nil)
	r.want("", "GET /items/urn:7")
	r.want("route", "GET /items/$batch")
}

func TestOwnerKeepsCustomersApart(t *testing.T) {
	r := newRig(t, Definition{Routes: []string{"GET /accounts/{owner}/notes", "GET /orders?account={owner}"}}, nil)
	r.want("", "GET /accounts/ann/notes")
	for _, other := range []string{"bob", "Ann", "anna", "{owner}", "*"} {
		res := r.want("route", "GET /accounts/"+other+"/notes")
		r.equal("the refusal lists the routes", strings.Contains(res.text, `["GET /accounts/ann/notes","GET /orders?account=ann"]`), true)
	}
	for _, target := range []string{"/orders", "/orders?account=ann"} {
		r.want("", "GET "+target)
		r.equal(target, r.last().RequestURI, "/orders?account=ann")
	}
	r.want("query", "GET /orders?account=bob")
	r.want("query", "GET /orders?account=ann&account=bob")
}

func TestCallersAndOwnersAreCheckedBeforeTheRun(t *testing.T) {
	var set Set
	for name, callers := range map[string][]string{"bots": {"bot"}, "all": {"*"}, "plain": nil} {
		if err := set.Add(Definition{Name: name, BaseURL: "https://a.test", Routes: []string{"GET /{owner}"}, Callers: callers}); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		caller, owner, grant string
		want                 error
	}{
		{"bot", "ann", "bots", nil}, {"local", "ann", "bots", brig.ErrForbidden}, {"any", "auth0|7", "all", nil},
		{"local", "*", "plain", nil}, {"bot", "ann", "plain", brig.ErrForbidden}, {"bot", "ann", "none", brig.ErrInvalidRequest},
		{"bot", "", "all", brig.ErrInvalidRequest}, {"bot", "..", "all", brig.ErrInvalidRequest},
		{"bot", "a/b", "all", brig.ErrInvalidRequest}, {"bot", "bob:delete", "all", brig.ErrInvalidRequest},
	} {
		if err := set.Check(c.caller, c.owner, []string{c.grant}); !errors.Is(err, c.want) || err != nil && !brig.NothingRan(err) {
			t.Errorf("%+v: %v", c, err)
		}
	}
	if shown := set.For("stranger"); len(shown) != 1 || shown[0].Name != "all" {
		t.Errorf("a stranger is shown %v", shown)
	}
}

func TestQueryKeysAreAllowedByName(t *testing.T) {
	r := newRig(t, Definition{Routes: []string{"GET /a?limit&v=2", "GET /b"}, Query: []string{"page"}}, nil)
	for given, sent := range map[string]string{
		"/a?page=1&limit=2&limit=3": "/a?v=2&page=1&limit=2&limit=3", "/b?p%61ge=a+b%2B": "/b?page=a%20b%2B",
		"/b?page=1;_method=DELETE": "/b?page=1%3B_method%3DDELETE", "/b?page=1#x": "/b?page=1%23x",
	} {
		r.want("", "GET "+given)
		r.equal(given, r.last().RequestURI, sent)
	}
	for _, target := range []string{"/b?limit=1", "/b?_method=DELETE", "/b?Page=1", "/b?page[]=1", "/b?=1", "/b?page=%zz", "/a?v=3"} {
		r.want("query", "GET "+target)
	}
}

// Whatever is allowed reads the same to a server that decodes and cleans it, and to the broker again.
func FuzzRoute(f *testing.F) {
	f.Add("GET /a/*/b?k", "/a/x%20y/b?k=1;j=2", "ann")
	f.Add("GET /u-{owner}/**", "/u-ann/x/../y", "ann")
	f.Add("GET /*.json?o={owner}", "/%61.json?o=b", "b")
	f.Fuzz(func(t *testing.T, text, target, owner string) {
		g, err := compile(Definition{Name: "g", BaseURL: "https://api.test/v1", Routes: []string{text}})
		if err != nil || g.checkOwner(owner) != nil {
			return
		}
		r, u, why := g.resolve(g.routes[0].method, target, owner)
		if why != nil {
			return
		}
		seen, err := url.Parse(u.String())
		if err != nil || seen.Host != "api.test" || seen.Fragment != "" || seen.Path != u.Path {
			t.Fatalf("%q became %q (%v)", target, u, err)
		}
		rest, inside := strings.CutPrefix(seen.Path, "/v1/")
		if !inside || path.Clean(seen.Path) != strings.TrimSuffix(seen.Path, "/") || strings.ContainsAny(rest, `%;\`) {
			t.Fatalf("%q is not canonical", seen.Path)
		}
		parts := strings.Split(rest, "/")
		if r.parts[len(r.parts)-1].hole != tailHole && len(parts) != len(r.parts) {
			t.Fatalf("%q has other segments than %q", seen.Path, text)
		}
		for i, p := range r.parts {
			if p.hole == noHole && parts[i] != p.prefix || p.hole == ownerHole && parts[i] != p.prefix+owner+p.suffix {
				t.Fatalf("%q is outside %q", seen.Path, text)
			}
		}
		for key := range seen.Query() {
			if !slices.Contains(r.keys, key) && !slices.ContainsFunc(r.pinned, func(p param) bool { return p.key == key }) {
				t.Fatalf("the key %q is outside %q", key, text)
			}
		}
		if _, again, why := g.resolve(r.method, strings.TrimPrefix(u.RequestURI(), "/v1"), owner); why != nil || *again != *u {
			t.Fatalf("%q is not a fixed point: %v, %v", u, again, why)
		}
	})
}
