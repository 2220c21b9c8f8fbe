package broker

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"
)

// ambiguous holds what some servers read as structure, even after decoding it. Those beyond ASCII become
// a dot, a slash, a backslash, a semicolon or a percent sign under Unicode normalisation.
const ambiguous = `/\;%?#` + "\u2024\u2025\u2026\ufe52\uff0e\uff0f\u2215\uff3c\ufe68\uff1b\u037e\uff05"

// segments is a path in its one canonical form: decoded, and free of anything that two servers could
// read differently. Only the last may be empty, for a trailing slash.
type segments []string

func parsePath(raw string) (segments, error) {
	rest, ok := strings.CutPrefix(raw, "/")
	if !ok {
		return nil, errors.New(`the path must start with "/", and name no host`)
	}
	if strings.Contains(raw, "//") {
		return nil, errors.New("the path has a doubled slash")
	}
	parts := strings.Split(rest, "/")
	for i, part := range parts {
		text, err := url.PathUnescape(part)
		if err != nil {
			return nil, errors.New(`the path has a "%" that starts no escape`)
		}
		if strings.Count(text, ".") != strings.Count(part, ".") {
			return nil, errors.New("the path has an encoded dot")
		}
		if err := checkSegment(text); err != nil {
			return nil, fmt.Errorf("a segment of the path %w", err)
		}
		parts[i] = text
	}
	return parts, nil
}

func checkSegment(text string) error {
	if i := strings.IndexAny(text, ambiguous); i >= 0 {
		r, _ := utf8.DecodeRuneInString(text[i:])
		return fmt.Errorf("holds %q, which servers read in different ways", r)
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return errors.New("holds a control character, or is not UTF-8")
	}
	// Some servers trim spaces, which makes ".. " a dot segment and " " a doubled slash.
	if text != "" && strings.TrimFunc(text, func(r rune) bool { return r == '.' || unicode.IsSpace(r) }) == "" {
		return errors.New("is only dots or spaces")
	}
	return nil
}

// String returns the form that is sent to the API.
func (s segments) String() string {
	var b strings.Builder
	for _, text := range s {
		b.WriteByte('/')
		b.WriteString(url.PathEscape(text))
	}
	return b.String()
}

// A param is one decoded key and value of a query.
type param struct{ key, value string }

type query []param

func parseQuery(raw string) (query, error) {
	var q query
	for pair := range strings.SplitSeq(raw, "&") {
		if pair == "" {
			continue
		}
		key, value, _ := strings.Cut(pair, "=")
		key, keyErr := url.QueryUnescape(key)
		value, valueErr := url.QueryUnescape(value)
		if keyErr != nil || valueErr != nil {
			return nil, errors.New(`the query has a "%" that starts no escape`)
		}
		q = append(q, param{key, value})
	}
	return q, nil
}

// String encodes every separator in a key or value, ";" included, so the API finds the same pairs.
func (q query) String() string {
	pairs := make([]string, len(q))
	for i, p := range q {
		pairs[i] = url.QueryEscape(p.key) + "=" + url.QueryEscape(p.value)
	}
	return strings.ReplaceAll(strings.Join(pairs, "&"), "+", "%20")
}
