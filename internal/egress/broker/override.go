package broker

import (
	"bytes"
	"encoding/json"
	"errors"
	"mime"
	"net/url"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig/internal/base/lazy"
)

// maxPartHeaders is below the 5 KiB at which PHP cuts a line, and takes the rest for another header.
const maxPartHeaders = 4 << 10

var (
	errOverride    = errors.New("the body has a field that chooses another method")
	errBoundary    = errors.New("a multipart Content-Type needs one plain boundary, and the word nowhere else")
	errDelimiters  = errors.New("a multipart body starts and ends with its boundary, which stands on lines of its own")
	errPartHeaders = errors.New("each part needs well-formed headers, one to a line and 4 KiB in all")

	plainBoundary = lazy.Regexp(`; ?boundary=(?:"([\w'()+./:=? -]{0,199}[\w'()+./:=?-])"|([\w'+.-]{1,200}))(?:;|$)`)
	plainHeader   = lazy.Regexp(`^([\w-]+):([^\x00-\x08\n-\x1f]*)$`)
)

// checkBody refuses the field by which Rails, Laravel and others turn a POST into a DELETE.
func checkBody(contentType string, body []byte) error {
	kind := strings.ToLower(contentType)
	if (kind == "" || strings.Contains(kind, "x-www-form-urlencoded")) && formOverridesMethod(body) ||
		strings.Contains(kind, "json") && jsonOverridesMethod(body) {
		return errOverride
	}
	if strings.HasPrefix(kind, "multipart/") {
		return checkParts(contentType, body)
	}
	return nil
}

func overridesMethod(key string) bool {
	// PHP ends a key at a NUL, drops its leading spaces, and reads a dot as an underscore. Rack drops brackets.
	key, _, _ = strings.Cut(key, "\x00")
	switch strings.ToLower(strings.Trim(key, " []")) {
	case "_method", ".method", "$httpmethod", "x-http-method", "x-http-method-override", "x-method-override":
		return true
	}
	return false
}

// checkParts accepts only a body that can be split in one way. mime/multipart is too forgiving for this: PHP
// and Rack find fields in what it takes for an epilogue, a part's content or another header.
func checkParts(contentType string, body []byte) error {
	boundary, ok := soleBoundary(contentType)
	if !ok {
		return errBoundary
	}
	delimiter := []byte("--" + boundary)
	rest, ok := bytes.CutPrefix(bytes.Trim(body, "\r\n"), delimiter)
	for ok && string(rest) != "--" {
		var part []byte
		if part, rest, ok = bytes.Cut(rest, delimiter); ok {
			if err := checkPart(part); err != nil {
				return err
			}
		}
	}
	if !ok {
		return errDelimiters
	}
	return nil
}

// soleBoundary allows for servers that search the header for the word, and do not parse it.
func soleBoundary(contentType string) (string, bool) {
	_, params, err := mime.ParseMediaType(contentType)
	found := plainBoundary().FindStringSubmatch(contentType)
	if err != nil || found == nil {
		return "", false
	}
	boundary, elsewhere := found[1]+found[2], strings.Replace(contentType, found[0], ";", 1)
	_, afterWord, _ := strings.Cut(strings.ToLower(boundary), "boundary")
	return boundary, boundary == params["boundary"] &&
		!strings.Contains(strings.ToLower(elsewhere), "boundary") && !strings.Contains(afterWord, "=")
}

// checkPart takes all that lies between two delimiters. Some SDKs end their lines with a bare LF.
func checkPart(part []byte) error {
	newline := "\r\n"
	if bytes.HasPrefix(part, []byte("\n")) {
		newline = "\n"
	}
	part, ok := bytes.CutPrefix(part, []byte(newline))
	if !ok || !bytes.HasSuffix(part, []byte(newline)) {
		return errDelimiters
	}
	headers, _, ok := bytes.Cut(part, []byte(newline+newline))
	if !ok || len(headers) > maxPartHeaders {
		return errPartHeaders
	}
	for line := range strings.SplitSeq(string(headers), newline) {
		if err := checkPartHeader(line); err != nil {
			return err
		}
	}
	return nil
}

func checkPartHeader(line string) error {
	header := plainHeader().FindStringSubmatch(line)
	if header == nil {
		return errPartHeaders
	}
	// Servers disagree about quotes, escapes and which header names a part, so every word counts.
	words := strings.FieldsFunc(strings.ReplaceAll(header[2], `\`, ""), func(r rune) bool {
		return strings.ContainsRune(" \t\"'()<>@,;:/[]?=", r)
	})
	if strings.EqualFold(header[1], "Content-Disposition") {
		_, params, err := mime.ParseMediaType(header[2])
		if err != nil {
			return errPartHeaders
		}
		words = append(words, params["name"]) // which may have been encoded
	}
	if slices.ContainsFunc(words, overridesMethod) {
		return errOverride
	}
	return nil
}

func formOverridesMethod(body []byte) bool {
	for pair := range bytes.FieldsFuncSeq(body, func(r rune) bool { return r == '&' || r == ';' }) {
		raw, _, _ := bytes.Cut(pair, []byte("="))
		raw, _, _ = bytes.Cut(raw, []byte("%00")) // before a bad escape can hide what precedes it
		if key, _ := url.QueryUnescape(string(raw)); overridesMethod(key) {
			return true
		}
	}
	return false
}

// jsonOverridesMethod looks at an object's own members, which Laravel takes for a form's fields.
func jsonOverridesMethod(body []byte) bool {
	in := json.NewDecoder(bytes.NewReader(body))
	if first, _ := in.Token(); first != json.Delim('{') {
		return false
	}
	var value json.RawMessage
	for {
		token, _ := in.Token()
		name, ok := token.(string)
		if name == "_method" {
			return true
		}
		if !ok || in.Decode(&value) != nil {
			return false
		}
	}
}
