package broker

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// tokenAlphabet holds all that the forms of an ordinary token are written in.
const tokenAlphabet = alphanumerics + `-._~+/=%\`

// A scanner finds credentials in replies.
type scanner struct {
	needles [][]byte
	longest int
	// wide is set where a needle has a character outside tokenAlphabet.
	wide bool
}

func newScanner(tokens []string) *scanner {
	var all []string
	for _, token := range tokens {
		all = append(all, forms(secretPart(token))...)
	}
	slices.Sort(all)
	s := &scanner{}
	for _, form := range slices.Compact(all) {
		s.needles = append(s.needles, []byte(form))
		s.longest = max(s.longest, len(form))
		s.wide = s.wide || strings.Trim(form, tokenAlphabet) != ""
	}
	return s
}

// secretPart leaves out what an API may echo a credential without: a scheme, and a JWT's claims.
func secretPart(token string) string {
	const enough = 16
	if scheme, rest, ok := strings.Cut(token, " "); ok && len(rest) >= enough && len(scheme) < enough {
		token = rest
	}
	if parts := strings.Split(token, "."); len(parts) == 3 && strings.HasPrefix(token, "eyJ") && len(parts[2]) >= enough {
		return parts[2]
	}
	return token
}

// forms returns the ways in which an API is likely to write a secret.
func forms(secret string) []string {
	quoted, _ := json.Marshal(secret)
	all := []string{
		secret, url.QueryEscape(secret), url.PathEscape(secret),
		string(quoted[1 : len(quoted)-1]), strings.ReplaceAll(secret, "/", `\/`),
	}
	// Inside longer base64, one of these three runs of whole groups appears, wherever the secret starts.
	for skip := 0; skip < 3 && len(secret)-skip >= 9; skip++ {
		groups := []byte(secret[skip : len(secret)-(len(secret)-skip)%3])
		all = append(all, base64.StdEncoding.EncodeToString(groups), base64.URLEncoding.EncodeToString(groups))
	}
	return all
}

func (s *scanner) finds(data []byte) bool {
	return slices.ContainsFunc(s.needles, func(needle []byte) bool { return bytes.Contains(data, needle) })
}

func (s *scanner) findsInHeader(h http.Header) bool {
	all := make([]byte, 0, 512)
	for name, values := range h {
		for _, value := range values {
			all = append(append(append(all, name...), ':'), value...)
		}
	}
	return s.finds(all)
}

// unsure returns how many bytes at the end of data could be the start of a credential. It goes by their
// kind alone: were they compared with the credential, the delay would confirm a guess a byte at a time.
func (s *scanner) unsure(data []byte) int {
	n := 0
	for n < min(len(data), s.longest-1) {
		c := data[len(data)-1-n]
		if c < ' ' || c > '~' || !s.wide && strings.IndexByte(tokenAlphabet, c) < 0 {
			break
		}
		n++
	}
	return n
}
