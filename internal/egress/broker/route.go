package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const ownerMark = "{owner}"

// verbMarks turn a resource's name into an operation on it: /items/7:delete, /items/$batch.
const verbMarks = ":$"

var methods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}

// A route is one method and the paths that it may be used on.
type route struct {
	text   string
	method string
	parts  []part
	keys   []string // of the query, with any value
	pinned query    // always sent, with these values
}

// A part matches one segment, or with a tail all that are left.
type part struct {
	hole           hole
	prefix, suffix string
}

type hole int

const (
	noHole hole = iota
	ownerHole
	starHole
	tailHole
)

// CheckRoute reports what is wrong with a route.
func CheckRoute(text string) error {
	_, err := parseRoute(text)
	return err
}

func parseRoute(text string) (*route, error) {
	words := strings.Fields(text)
	if len(words) != 2 {
		return nil, errors.New(`write a method and a path, like "GET /customers/*"`)
	}
	r := &route{method: strings.ToUpper(words[0])}
	if !slices.Contains(methods, r.method) {
		return nil, fmt.Errorf("the method must be one of %s", strings.Join(methods, ", "))
	}
	r.text = r.method + " " + words[1]
	rawPath, rawQuery, _ := strings.Cut(words[1], "?")
	path, err := parsePath(rawPath)
	if err != nil {
		return nil, fmt.Errorf("it can match nothing: %w", err)
	}
	for i, segment := range path {
		p, err := parsePart(segment)
		if err != nil {
			return nil, err
		}
		if p.hole == tailHole && i < len(path)-1 {
			return nil, errors.New("** must be the last segment")
		}
		r.parts = append(r.parts, p)
	}
	if strings.Contains(strings.ToLower(rawPath), "%2a") {
		return nil, errors.New(`a literal "*" cannot be told from the wildcard`)
	}
	return r, r.parseKeys(rawQuery)
}

func parsePart(segment string) (part, error) {
	if segment == "**" {
		return part{hole: tailHole}, nil
	}
	p := part{prefix: segment}
	if prefix, suffix, ok := strings.Cut(segment, ownerMark); ok {
		p = part{ownerHole, prefix, suffix}
	} else if prefix, suffix, ok := strings.Cut(segment, "*"); ok {
		p = part{starHole, prefix, suffix}
	}
	switch fixed := p.prefix + p.suffix; {
	case strings.Contains(fixed, "*") || strings.Contains(fixed, ownerMark):
		return p, errors.New("a segment may hold one * or one {owner}, and ** stands alone")
	case strings.ContainsAny(fixed, "{}") || p.hole == noHole && strings.HasPrefix(segment, ":"):
		return p, fmt.Errorf("%q would match only itself: write * for any segment, or {owner}", segment)
	}
	return p, nil
}

func (r *route) parseKeys(rawQuery string) error {
	for pair := range strings.SplitSeq(rawQuery, "&") {
		q, err := parseQuery(pair)
		if err != nil {
			return err
		}
		if len(q) == 0 {
			continue
		}
		p := q[0]
		if err := checkKey(p.key); err != nil {
			return err
		}
		switch {
		case !strings.Contains(pair, "="):
			r.keys = append(r.keys, p.key)
		case strings.ContainsAny(strings.ReplaceAll(p.value, ownerMark, ""), "{}*"):
			return fmt.Errorf("the value of %q would match only itself: write the key alone to allow any value", p.key)
		default:
			r.pinned = append(r.pinned, p)
		}
	}
	return nil
}

func checkKey(key string) error {
	switch {
	case key == "" || strings.ContainsAny(key, "*=&"):
		return fmt.Errorf("%q is not a query key: list each by its name", key)
	case overridesMethod(key):
		return fmt.Errorf("the query key %q would let the code choose another method", key)
	}
	return nil
}

func (r *route) ownerInPath() bool {
	return slices.ContainsFunc(r.parts, func(p part) bool { return p.hole == ownerHole })
}

func (r *route) needsOwner() bool {
	return r.ownerInPath() || slices.ContainsFunc(r.pinned, func(p param) bool { return strings.Contains(p.value, ownerMark) })
}

// matches reports whether the route covers a path. No wildcard stands for a character of barred.
func (r *route) matches(path segments, owner, barred string) bool {
	for i, p := range r.parts {
		if i == len(path) {
			return false
		}
		if p.hole == tailHole {
			return !slices.ContainsFunc(path[i:], func(s string) bool { return strings.ContainsAny(s, barred) })
		}
		if !p.matches(path[i], owner, barred) {
			return false
		}
	}
	return len(path) == len(r.parts)
}

func (p part) matches(segment, owner, barred string) bool {
	rest, hasPrefix := strings.CutPrefix(segment, p.prefix)
	filling, hasSuffix := strings.CutSuffix(rest, p.suffix)
	switch {
	case !hasPrefix || !hasSuffix:
		return false
	case p.hole == noHole:
		return filling == ""
	case p.hole == ownerHole:
		return filling != "" && filling == owner
	}
	return filling != "" && !strings.ContainsAny(filling, barred)
}

// admit returns the query to send: the given one, with the route's pinned values. shared holds the keys
// that the whole grant allows.
func (r *route) admit(given query, shared []string, owner string) (query, error) {
	sent := make(query, 0, len(r.pinned)+len(given))
	for _, p := range r.pinned {
		sent = append(sent, param{p.key, strings.ReplaceAll(p.value, ownerMark, owner)})
	}
	pinned := sent
	for _, p := range given {
		i := slices.IndexFunc(pinned, func(pin param) bool { return pin.key == p.key })
		switch {
		case slices.Contains(pinned, p):
		case i >= 0:
			return nil, fmt.Errorf("the query key %q is fixed at %q: leave it out", p.key, pinned[i].value)
		case slices.Contains(r.keys, p.key) || slices.Contains(shared, p.key):
			sent = append(sent, p)
		default:
			return nil, fmt.Errorf("the query key %.80q is not allowed on this route", p.key)
		}
	}
	return sent, nil
}
