package portproxy

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

const (
	// EntryPath, followed by a link's secret, trades that for a cookie which the page cannot read.
	EntryPath = "/.brig/link/"
	// KeyBytes is the size of the key that seals links.
	KeyBytes = 32

	plainCookie = "brig-link"
	// Browsers let no other host name set a cookie with this prefix.
	secureCookie = "__Host-" + plainCookie
)

// A Pass is what a link's secret holds.
type Pass struct {
	Caller  caller.Identity `json:"c"`
	Owner   string          `json:"o,omitempty"`
	Expires time.Time       `json:"e"`
}

// Links makes and checks links. It stores none: a secret is its Pass, sealed for one address.
type Links struct {
	seal cipher.AEAD
	// base has the scheme, the domain and the port that browsers use.
	base *url.URL
}

// NewLinks takes the URL beneath whose host name each address has its own.
func NewLinks(key []byte, base *url.URL) (*Links, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	seal, err := cipher.NewGCMWithRandomNonce(block)
	return &Links{seal, base}, err
}

func (l *Links) origin(a Address) string {
	return l.base.Scheme + "://" + a.Label() + "." + l.base.Host
}

func (l *Links) cookie() string {
	if l.base.Scheme == "https" {
		return secureCookie
	}
	return plainCookie
}

// purpose holds the version of a secret's format.
func purpose(a Address) []byte { return []byte("link 1 " + a.Label()) }

// Make returns a link.
func (l *Links) Make(a Address, pass Pass) *brig.PortLink {
	plain, _ := json.Marshal(pass) // it holds only text and a time of our own
	secret := base64.RawURLEncoding.EncodeToString(l.seal.Seal(nil, nil, plain, purpose(a)))
	return &brig.PortLink{URL: l.origin(a) + EntryPath + secret, Expires: pass.Expires, Origin: l.origin(a)}
}

func (l *Links) open(a Address, secret string) (pass Pass, ok bool) {
	sealed, err := base64.RawURLEncoding.DecodeString(secret)
	if err == nil {
		sealed, err = l.seal.Open(nil, nil, sealed, purpose(a))
	}
	return pass, err == nil && json.Unmarshal(sealed, &pass) == nil && time.Now().Before(pass.Expires)
}

// Enter answers a request for EntryPath.
func (l *Links) Enter(w http.ResponseWriter, r *http.Request, a Address) error {
	secret := strings.TrimPrefix(r.URL.Path, EntryPath)
	pass, ok := l.open(a, secret)
	if !ok {
		return fault.Hint(fault.Refuse(brig.ErrUnauthenticated, "the link has expired, or is not whole"), "ask for another")
	}
	http.SetCookie(w, &http.Cookie{
		Name: l.cookie(), Value: secret, Path: "/", MaxAge: int(time.Until(pass.Expires)/time.Second) + 1,
		HttpOnly: true, Secure: l.base.Scheme == "https", SameSite: http.SameSiteLaxMode,
	})
	h := w.Header()
	h.Set("Cache-Control", "no-store")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Location", "/")
	w.WriteHeader(http.StatusSeeOther)
	return nil
}

// Check returns the Pass in a request's cookie. A browser sends that also for the pages of other sandboxes,
// which may only lead it to the front page, as a link does.
func (l *Links) Check(r *http.Request, a Address) (Pass, error) {
	origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
	arriving := r.Method == "GET" && r.URL.RequestURI() == "/" && r.Header.Get("Sec-Fetch-Mode") == "navigate"
	// A page that sends no referrer has the origin "null", and then only Sec-Fetch-Site tells.
	own := site == "same-origin" || (site == "" || site == "none") && (origin == "" || strings.EqualFold(origin, l.origin(a)))
	switch {
	case !own && !arriving:
		return Pass{}, fault.Refuse(brig.ErrForbidden, "this port is private, and the request came from another site's page")
	case r.Header.Get("Service-Worker") != "":
		return Pass{}, fault.Refuse(brig.ErrForbidden, "a private port has no service workers, which would see the secrets of its links")
	}
	for _, cookie := range r.CookiesNamed(l.cookie()) {
		if pass, ok := l.open(a, cookie.Value); ok {
			return pass, nil
		}
	}
	return Pass{}, fault.Hint(fault.Refuse(brig.ErrUnauthenticated, "this port is private, or its link has expired"),
		`open a link from "brig forward --link", or send the session's caller's token as Brig-Token`)
}

func isLinkCookie(pair string) bool {
	name := nameOf(pair)
	return name == plainCookie || name == secureCookie
}

func dropLinkCookies(h http.Header) {
	kept := slices.DeleteFunc(strings.Split(strings.Join(h["Cookie"], "; "), ";"), isLinkCookie)
	if h.Del("Cookie"); strings.TrimSpace(strings.Join(kept, "")) != "" {
		h.Set("Cookie", strings.TrimSpace(strings.Join(kept, ";")))
	}
}
