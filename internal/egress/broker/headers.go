package broker

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

// What passes without being listed in a grant. Every other header is dropped.
var (
	usualHeaders      = []string{"Accept", "Content-Type", "If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since"}
	usualReplyHeaders = []string{
		"Content-Type", "Content-Language", "Content-Disposition", "Content-Range", "Cache-Control", "Date", "Etag",
		"Last-Modified", "Retry-After", "Location", "Link", "Request-Id", "X-Request-Id", "X-Total-Count",
		"Ratelimit", "X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset",
	}
)

// A ban is a kind of header that no grant may list. A name that ends in "-" is a prefix.
type ban struct{ names, why string }

var (
	framing = ban{
		"host connection keep-alive upgrade te trailer transfer-encoding content-length content-encoding accept-encoding expect",
		"belongs to the connection",
	}
	identity = ban{
		"authorization proxy- cookie cookie2 set-cookie set-cookie2 api-key apikey x-api-key x-goog-api-key x-auth- remote-user x-remote-user",
		"carries an identity",
	}
	forwarding = ban{
		"forwarded via x-forwarded- x-real-ip x-client-ip true-client-ip cf-connecting-ip x-host x-original- x-rewrite-url",
		"tells the API whose request it is, or for which path",
	}
	override = ban{"x-http-method x-http-method-override x-method-override", "chooses another method"}
)

// CheckHeader reports why the code may not be allowed to send a header.
func CheckHeader(name string) error {
	return checkHeaderName(name, framing, identity, forwarding, override)
}

func checkHeaderName(name string, bans ...ban) error {
	if name == "" || strings.Trim(name, alphanumerics+"-_.") != "" {
		return fmt.Errorf("%q is not a header's name", name)
	}
	folded := foldHeader(name)
	for _, b := range bans {
		for banned := range strings.FieldsSeq(b.names) {
			if folded == banned || strings.HasSuffix(banned, "-") && strings.HasPrefix(folded, banned) {
				return fmt.Errorf("the header %s %s, so it cannot be listed here", name, b.why)
			}
		}
	}
	return nil
}

// foldHeader joins the names that CGI and its heirs cannot tell apart.
func foldHeader(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "_", "-"), ".", "-"))
}

func isPrintable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// headerPolicy says which headers cross the broker. Its names are canonical.
type headerPolicy struct {
	outward, inward []string
	fixed           http.Header
	credential      string
}

func (p *headerPolicy) set(d Definition) error {
	p.credential = http.CanonicalHeaderKey(cmp.Or(d.Credential.Header, "Authorization"))
	if err := checkHeaderName(p.credential, framing); err != nil {
		return mistake("credential.header", "%w", err)
	}
	if !isPrintable(d.Credential.Prefix) {
		return mistake("credential.prefix", "the credential's prefix must be printable ASCII")
	}
	p.fixed = http.Header{"User-Agent": {"brig"}, "Accept-Encoding": {"gzip"}}
	for name, value := range d.SetHeaders {
		if err := checkHeaderName(name, framing, identity); err != nil {
			return mistake("set_headers."+name, "%w", err)
		}
		if !isPrintable(value) {
			return mistake("set_headers."+name, "the value of %s must be printable ASCII", name)
		}
		p.fixed.Set(name, value)
	}
	p.outward, p.inward = slices.Clone(usualHeaders), slices.Clone(usualReplyHeaders)
	ours := append(slices.Collect(maps.Keys(d.SetHeaders)), p.credential)
	for i, name := range d.Headers {
		if err := CheckHeader(name); err != nil {
			return mistake(item("headers", i), "%w", err)
		}
		if slices.ContainsFunc(ours, func(our string) bool { return foldHeader(our) == foldHeader(name) }) {
			return mistake(item("headers", i), "the grant sets %s itself, so the code cannot", name)
		}
		p.outward = append(p.outward, http.CanonicalHeaderKey(name))
	}
	for i, name := range d.ReplyHeaders {
		if err := checkHeaderName(name, framing, identity); err != nil {
			return mistake(item("reply_headers", i), "%w", err)
		}
		p.inward = append(p.inward, http.CanonicalHeaderKey(name))
	}
	return nil
}

// outwardHeaders builds a request's headers from nothing, all but the credential.
func (p *headerPolicy) outwardHeaders(given http.Header) http.Header {
	h := make(http.Header, 8)
	for _, name := range p.outward {
		if values, ok := given[name]; ok {
			h[name] = values
		}
	}
	maps.Copy(h, p.fixed)
	return h
}

// inwardHeaders picks a reply's headers, none of which names the API's host. Links into the API are
// pointed at loopback, which is where the code reaches this grant.
func (g *grant) inwardHeaders(given http.Header, asked *url.URL, loopback string) http.Header {
	h := make(http.Header, 8)
	for _, name := range g.headers.inward {
		var kept []string
		for _, value := range given[name] {
			switch name {
			case "Location", "Content-Location":
				value = g.relative(value, asked)
			case "Link":
				value = g.relink(value, asked, loopback)
			default:
				if g.namesHost(value) {
					value = ""
				}
			}
			if value != "" {
				kept = append(kept, value)
			}
		}
		if kept != nil {
			h[name] = kept
		}
	}
	return h
}

// relative returns the path and query by which the code can ask for a link, or "" if it leads elsewhere.
func (g *grant) relative(link string, asked *url.URL) string {
	u, err := asked.Parse(link)
	if err != nil || origin(u) != origin(g.base) {
		return ""
	}
	target, ok := strings.CutPrefix(u.RequestURI(), g.base.RawPath+"/")
	if !ok || strings.HasPrefix(target, "/") || g.namesHost(target) {
		return ""
	}
	return "/" + target
}

func origin(u *url.URL) string {
	port := "443"
	if u.Scheme == "http" {
		port = "80"
	}
	return u.Scheme + "://" + strings.ToLower(u.Hostname()) + ":" + cmp.Or(u.Port(), port)
}

// relink rewrites a Link header, such as `<https://host/items?page=2>; rel="next", <...>`.
func (g *grant) relink(value string, asked *url.URL, loopback string) string {
	var links []string
	for _, link := range strings.Split(value, "<")[1:] {
		target, params, _ := strings.Cut(link, ">")
		if target = g.relative(target, asked); target != "" && !g.namesHost(params) {
			links = append(links, "<"+loopback+target+">"+strings.TrimRight(params, ", "))
		}
	}
	return strings.Join(links, ", ")
}

func (g *grant) namesHost(value string) bool {
	host, value := strings.ToLower(g.base.Hostname()), strings.ToLower(value)
	if strings.ContainsAny(host, ".:") {
		return strings.Contains(value, host)
	}
	// A host such as "api" is also a word, as in application/vnd.api+json.
	return value == host || slices.ContainsFunc([]string{"//" + host, "%2f" + host, host + ":", host + "%3a"},
		func(form string) bool { return strings.Contains(value, form) })
}
