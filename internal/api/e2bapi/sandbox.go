package e2bapi

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/e2b/envd"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// A sandbox is a session, with what E2B's API keeps beside it.
type sandbox struct {
	brig.Session
	// own is a context in its caller's name that never ends, and forget takes it off the list.
	own      context.Context
	forget   func()
	template string
	labels   map[string]string
	env      map[string]string
	// commandLimits are the times that the metadata asked for.
	commandLimits brig.Limits

	mu               sync.Mutex
	tokens           tokens
	processes, ended []*process
	// info is what the session last said of itself.
	info     brig.SessionInfo
	contexts []*codeContext
	// preset is set once the default contexts have the sandbox's variables.
	preset bool
}

// tokens open one sandbox, in the name of an API key.
type tokens struct{ key, access, traffic string }

// issue returns the sandbox's tokens. A caller with a new key gets new ones, which ends the old.
func (s *sandbox) issue(key string) tokens {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tokens.key != key {
		s.tokens = tokens{key, rand.Text(), rand.Text()}
	}
	return s.tokens
}

func (s *sandbox) issued() tokens {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tokens
}

// keep lists a sandbox until it is known to have ended. A repeated creation finds the first.
func (a *api) keep(s *sandbox) *sandbox {
	a.mu.Lock()
	defer a.mu.Unlock()
	if first := a.sandboxes[s.ID()]; first != nil {
		return first
	}
	a.sandboxes[s.ID()], s.forget = s, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.sandboxes, s.ID())
	}
	var look func()
	look = func() {
		if s.alive() {
			time.AfterFunc(time.Minute, look)
		}
	}
	time.AfterFunc(time.Minute, look)
	return s
}

func (s *sandbox) belongsTo(ctx context.Context) bool { return caller.Who(ctx) == caller.Who(s.own) }

// alive asks the session. One that cannot be reached just now has not ended.
func (s *sandbox) alive() bool {
	info, err := s.Info(s.own)
	if errors.Is(err, brig.ErrNotFound) || err == nil && info.State == brig.Ended {
		s.forget()
		return false
	}
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.info = *info
	}
	return true
}

func (s *sandbox) described() brig.SessionInfo {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.info
}

func (a *api) find(id string) *sandbox {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.sandboxes[id]
}

func (a *api) all() []*sandbox {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Values(a.sandboxes))
}

// blame tells a sandbox that has ended from a file or a process that is missing.
func (s *sandbox) blame(err error) error {
	if err != nil && !s.alive() {
		return errGone()
	}
	return err
}

func matches(offered, secret string) bool {
	return secret != "" && subtle.ConstantTimeCompare([]byte(offered), []byte(secret)) == 1
}

// opened returns the sandbox that a request holds a token or a signature for, and its API key.
func (a *api) opened(r *http.Request) (*sandbox, string, error) {
	if port := r.Header.Get(envd.PortHeader); port != "" && port != envd.Port && port != envd.InterpreterPort {
		return nil, "", lacks(ports)
	}
	access, traffic := r.Header.Get(envd.AccessHeader), r.Header.Get(envd.TrafficHeader)
	if query := r.URL.Query(); r.URL.Path == "/files" && query.Has("signature") {
		return a.signed(r.Method, query)
	}
	if access == "" && traffic == "" {
		return nil, "", fault.New(brig.ErrUnauthenticated, "the request has none of the sandbox's tokens")
	}
	if s := a.find(r.Header.Get(envd.SandboxHeader)); s != nil {
		// The SDKs send only the traffic token with calls about contexts.
		t := s.issued()
		if matches(access, t.access) || strings.HasPrefix(r.URL.Path, "/contexts") && matches(traffic, t.traffic) {
			return s, t.key, nil
		}
	}
	return nil, "", errGone()
}

// signed tries every sandbox, because a signed URL names none.
func (a *api) signed(method string, query url.Values) (*sandbox, string, error) {
	operation, suffix := "read", ""
	if method == http.MethodPost {
		operation = "write"
	}
	if query.Has("signature_expiration") {
		end, err := strconv.ParseInt(query.Get("signature_expiration"), 10, 64)
		if err != nil || time.Now().Unix() > end {
			return nil, "", fault.New(brig.ErrUnauthenticated, "the URL has expired")
		}
		suffix = ":" + strconv.FormatInt(end, 10)
	}
	if name, user := query.Get("path"), query.Get("username"); len(name)+len(user) <= 4096 {
		for _, s := range a.all() {
			t := s.issued()
			sum := sha256.Sum256([]byte(name + ":" + operation + ":" + user + ":" + t.access + suffix))
			if t.access != "" && matches(query.Get("signature"), "v1_"+base64.RawStdEncoding.EncodeToString(sum[:])) {
				return s, t.key, nil
			}
		}
	}
	return nil, "", fault.New(brig.ErrUnauthenticated, "the URL's signature is not that of a running sandbox")
}

func checkUser(r *http.Request) error {
	name, _, _ := r.BasicAuth()
	for _, name := range []string{name, r.URL.Query().Get("username")} {
		if name != "" && name != "user" {
			return lacks(`running as %.40q: a sandbox has only the unprivileged "user"`, name)
		}
	}
	return nil
}

// environment returns the variables of a command or a cell.
func (s *sandbox) environment(own map[string]string) map[string]string {
	env := map[string]string{"HOME": provider.WorkDir, "USER": "user", "LOGNAME": "user", "E2B_SANDBOX": "true", "E2B_SANDBOX_ID": s.ID()}
	maps.Copy(env, s.env)
	maps.Copy(env, own)
	return env
}
