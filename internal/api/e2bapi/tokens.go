package e2bapi

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/sandbox/e2b/envd"
	"github.com/brig-sandbox/brig/internal/store/keys"
)

// What a token is for.
const forAccess, forTraffic, forVariables = "access", "traffic", "variables"

// A pass is what a sandbox's token holds. Tokens are stored nowhere, and end with the API key in them.
type pass struct{ key, owner string }

// A sealer makes tokens that only it can read, the same each time for one sandbox and key.
type sealer struct {
	box      cipher.AEAD
	nonceKey []byte
}

func newSealer(h home.Home, file string) (*sealer, error) {
	secret, err := readSecret(h, file)
	if err != nil {
		return nil, fault.New(brig.ErrInvalidRequest, "reading the secret of E2B's tokens: %w", err)
	}
	block, err := aes.NewCipher(mac([]byte(secret), "cipher"))
	if err != nil {
		return nil, err
	}
	box, err := cipher.NewGCM(block)
	return &sealer{box, mac([]byte(secret), "nonce")}, err
}

// readSecret makes the home's own at first use. In a home that takes no writes, it lasts as long as the process.
func readSecret(h home.Home, file string) (string, error) {
	if file == "" {
		dir, err := h.State("e2b")
		if err != nil {
			return "", err
		}
		fresh := rand.Text() + rand.Text()
		file = filepath.Join(dir, "secret")
		if _, err := os.Stat(file); err != nil {
			if err := keys.CreateFile(file, []byte(fresh+"\n")); !errors.Is(err, fs.ErrExist) {
				return fresh, nil
			}
		}
	}
	data, err := os.ReadFile(file)
	secret := strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF"))
	if err == nil && len(secret) < 32 {
		err = errors.New(file + " must hold at least 32 random characters")
	}
	return secret, err
}

func mac(key []byte, text string) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}

func (s *sealer) seal(purpose, id string, p pass) string {
	return s.sealText(purpose+" "+id, p.key+"\n"+p.owner)
}

func (s *sealer) sealText(about, plain string) string {
	nonce := mac(s.nonceKey, about+"\n"+plain)[:s.box.NonceSize()]
	return base64.RawURLEncoding.EncodeToString(s.box.Seal(slices.Clone(nonce), nonce, []byte(plain), []byte(about)))
}

func (s *sealer) open(purpose, id, token string) (p pass, ok bool) {
	plain, ok := s.openText(purpose+" "+id, token)
	p.key, p.owner, _ = strings.Cut(string(plain), "\n")
	return p, ok
}

func (s *sealer) openText(about, token string) (plain []byte, ok bool) {
	data, err := base64.RawURLEncoding.Strict().DecodeString(token)
	n := s.box.NonceSize()
	if err != nil || len(data) < n {
		return nil, false
	}
	plain, err = s.box.Open(nil, data[:n], data[n:], []byte(about))
	return plain, err == nil
}

// opened returns the sandbox that a request holds a token or a signature for.
func (a *api) opened(r *http.Request) (id string, _ pass, _ error) {
	if port := r.Header.Get(envd.PortHeader); port != "" && port != envd.Port && port != envd.InterpreterPort {
		return "", pass{}, fault.Refuse(brig.ErrInvalidRequest, "the headers name no port of a sandbox")
	}
	access, traffic := r.Header.Get(envd.AccessHeader), r.Header.Get(envd.TrafficHeader)
	if query := r.URL.Query(); r.URL.Path == "/files" && query.Has("signature") {
		return a.signed(r.Method, query)
	}
	if access == "" && traffic == "" {
		return "", pass{}, fault.New(brig.ErrUnauthenticated, "the request has none of the sandbox's tokens")
	}
	id = r.Header.Get(envd.SandboxHeader)
	p, ok := a.sealer.open(forAccess, id, access)
	if !ok && strings.HasPrefix(r.URL.Path, "/contexts") { // the SDKs send only this token with such calls
		p, ok = a.sealer.open(forTraffic, id, traffic)
	}
	if !ok {
		return "", pass{}, errGone()
	}
	return id, p, nil
}

// signed tries every sandbox whose key this process has seen, because a signed URL names none.
func (a *api) signed(method string, query url.Values) (string, pass, error) {
	operation, suffix := "read", ""
	if method == http.MethodPost {
		operation = "write"
	}
	if query.Has("signature_expiration") {
		end, err := strconv.ParseInt(query.Get("signature_expiration"), 10, 64)
		if err != nil || time.Now().Unix() > end {
			return "", pass{}, fault.New(brig.ErrUnauthenticated, "signature is already expired")
		}
		suffix = ":" + strconv.FormatInt(end, 10)
	}
	if name, user := query.Get("path"), query.Get("username"); len(name)+len(user) <= 4096 {
		for _, s := range a.all() {
			p := s.pass()
			sum := sha256.Sum256([]byte(name + ":" + operation + ":" + user + ":" + a.sealer.seal(forAccess, s.ID(), p) + suffix))
			if p.key != "" && subtle.ConstantTimeCompare([]byte(query.Get("signature")), []byte("v1_"+base64.RawStdEncoding.EncodeToString(sum[:]))) == 1 {
				return s.ID(), p, nil
			}
		}
	}
	return "", pass{}, fault.New(brig.ErrUnauthenticated, "the URL's signature is not that of a running sandbox")
}
