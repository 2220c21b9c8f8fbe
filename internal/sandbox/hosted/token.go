package hosted

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"
)

// A Token is a short-lived credential. It is fetched when it is first needed, near its end, or once refused.
type Token struct {
	// Fetch returns the zero time where the end is not known.
	Fetch func(context.Context) (value string, end time.Time, err error)

	mu      sync.Mutex
	value   string
	renewAt time.Time
}

func (t *Token) get(ctx context.Context) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.value != "" && (t.renewAt.IsZero() || time.Now().Before(t.renewAt)) {
		return t.value, nil
	}
	value, end, err := t.Fetch(ctx)
	if err != nil {
		return "", err
	}
	if value == "" {
		return "", errors.New("the service sent an empty token")
	}
	if t.value, t.renewAt = value, end; !end.IsZero() {
		t.renewAt = end.Add(-time.Until(end) / 5)
	}
	return value, nil
}

func (t *Token) drop(value string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.value == value {
		t.value = ""
	}
}

// BaseURL checks an address that credentials will be sent to. Its error repeats none of it.
func BaseURL(what, text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return "", fmt.Errorf("%s must be a URL with a host, and no user, query or fragment", what)
	}
	address, _ := netip.ParseAddr(u.Hostname())
	if local := address.IsLoopback() || u.Hostname() == "localhost"; u.Scheme != "https" && (u.Scheme != "http" || !local) {
		return "", fmt.Errorf("%s must use https, or http on loopback: a key is sent there", what)
	}
	return strings.TrimRight(u.String(), "/"), nil
}

// CheckID refuses a name from a service that could change the meaning of a path or a host name.
func CheckID(id string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	if id == "" || len(id) > 253 || id[0] == '.' || strings.Trim(id, allowed) != "" {
		return fmt.Errorf("the service sent the malformed name %.80q", id)
	}
	return nil
}
