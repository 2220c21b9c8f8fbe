package remote

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/change"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/sealed"
	"github.com/brig-sandbox/brig/receipt"
)

type session struct {
	sealed.Type
	change.Short
	runner *Runner
	keys   *receipt.Keys // nil in a fleet
	info   brig.SessionInfo
	owner  string

	mu sync.Mutex
	// known is how long the chain is known to be. A receipt from before that is a replay.
	known int
}

// OpenSession starts a session in the daemon, or finds it by its key.
func (r *Runner) OpenSession(ctx context.Context, req brig.SessionRequest) (brig.Session, error) {
	req.MinimumIsolation = max(req.MinimumIsolation, r.Floor)
	if err := req.Validate(); err != nil {
		return nil, err
	}
	if !utf8.ValidString(req.Key) {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "a session's key must be UTF-8")
	}
	return r.session(ctx, Call{
		Method: "POST", Path: sessionsPath, In: req, Needs: Needs{Floor: req.MinimumIsolation, Session: true, Key: req.Key},
	}, req.Owner, req.MinimumIsolation)
}

// Session finds a session of this caller and owner.
func (r *Runner) Session(ctx context.Context, id, owner string) (brig.Session, error) {
	if id == "" {
		return nil, fault.Refuse(brig.ErrNotFound, "the session's id is empty")
	}
	s, err := r.session(ctx, Call{Method: "GET", Path: "/v1/sessions/" + escape(id), Owner: owner, Session: id}, owner, r.Floor)
	if err == nil && s.ID() != id {
		return nil, fault.Refuse(brig.ErrInternal, "the daemon answered for another session")
	}
	return s, err
}

// Sessions lists the caller's.
func (r *Runner) Sessions(ctx context.Context) ([]brig.SessionInfo, error) {
	var list wire.SessionList
	err := JSON(ctx, r, Call{Method: "GET", Path: sessionsPath}, &list)
	return list.Sessions, err
}

func (r *Runner) session(ctx context.Context, call Call, owner string, floor brig.Tier) (_ brig.Session, err error) {
	s := &session{runner: r, owner: owner}
	s.Short = s.Apply
	if s.keys, err = r.Keys(ctx); err != nil {
		return nil, err
	}
	if err := JSON(ctx, r, call, &s.info); err != nil {
		return nil, err
	}
	if err := checkTier(s.info.Tier, floor); err != nil {
		return nil, fault.Before(err)
	}
	return s, nil
}

// escape makes one segment of a URL's path, which no server will take for "." or "..".
func escape(name string) string {
	if strings.Trim(name, ".") == "" {
		return strings.ReplaceAll(name, ".", "%2E")
	}
	return url.PathEscape(name)
}

func (s *session) ID() string      { return s.info.ID }
func (s *session) Tier() brig.Tier { return s.info.Tier }

func (s *session) call(method, tail string, in any) Call {
	return Call{Method: method, Path: "/v1/sessions/" + escape(s.info.ID) + tail, Owner: s.owner, In: in, Session: s.info.ID}
}

// length is read before a call, for place to compare with.
func (s *session) length() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.known
}

// place checks that a record is a new link of this session's chain.
func (s *session) place(record *receipt.Record, earliest int) error {
	switch link := record.Session; {
	case link == nil || link.ID != s.info.ID || record.Owner != s.owner:
		return s.runner.unverified(mismatch("the receipt is not of this session"))
	case link.Sequence < earliest:
		return s.runner.unverified(mismatch("the receipt is of an earlier call"))
	case record.Sandbox != nil && record.Sandbox.Tier < s.info.Tier:
		return checkTier(record.Sandbox.Tier, s.info.Tier)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Closing again returns the same receipt.
	if s.known = max(s.known, record.Session.Sequence); record.Kind != receipt.Close {
		s.known = max(s.known, record.Session.Sequence+1)
	}
	return nil
}

// check holds a receipt to its kind, to its place after earliest, and to what holds says.
func (s *session) check(signed *brig.Receipt, earliest int, kind receipt.Kind, holds func(*receipt.Record) bool) error {
	if s.runner.InFleet {
		return nil
	}
	record, err := s.keys.Open(signed)
	if err == nil && (record.Kind != kind || !holds(record)) {
		err = mismatch(fmt.Sprintf("the receipt is not of this %s", kind))
	}
	if err == nil && record.Error != "" {
		err = mismatch(fmt.Sprintf("the receipt says that this %s failed as %q", kind, record.Error))
	}
	if err != nil {
		return s.runner.unverified(err)
	}
	return s.place(record, earliest)
}

// signed makes a call whose answer is its receipt.
func (s *session) signed(ctx context.Context, call Call, kind receipt.Kind, holds func(*receipt.Record) bool) (*brig.Receipt, error) {
	earliest := s.length()
	reply, err := ask[wire.Signed](ctx, s, call)
	if err == nil {
		err = s.check(reply.Receipt, earliest, kind, holds)
	}
	if err != nil {
		return nil, err
	}
	return reply.Receipt, nil
}

func ask[T any](ctx context.Context, s *session, call Call) (*T, error) {
	var reply T
	if err := JSON(ctx, s.runner, call, &reply); err != nil {
		return nil, err
	}
	return &reply, nil
}

func (s *session) Info(ctx context.Context) (*brig.SessionInfo, error) {
	return ask[brig.SessionInfo](ctx, s, s.call("GET", "", nil))
}

func (s *session) Update(ctx context.Context, u brig.SessionUpdate) error {
	if err := u.Validate(); err != nil {
		return err
	}
	_, err := ask[brig.SessionInfo](ctx, s, s.call("PATCH", "", u))
	return err
}

func (s *session) SetLifetime(ctx context.Context, left time.Duration) error {
	_, err := ask[brig.SessionInfo](ctx, s, s.call("PUT", "/lifetime", wire.Lifetime{Milliseconds: left.Milliseconds()}))
	return err
}

func (s *session) Reset(ctx context.Context, next brig.Interpreter) (*brig.Receipt, error) {
	want := receipt.DescribeRequest(change.Terms(next))
	return s.signed(ctx, s.call("POST", "/interpreters", next), receipt.Reset, func(r *receipt.Record) bool {
		return r.Request != nil && r.Request.Interpreter == want.Interpreter && r.Request.Cwd == want.Cwd && r.Request.Env == want.Env
	})
}

func (s *session) Run(ctx context.Context, req brig.Request) (*brig.Result, error) {
	earliest := s.length()
	res, record, err := s.runner.run(ctx, s.call("POST", "/runs", nil), req)
	if record != nil {
		err = s.place(record, earliest)
	}
	if err != nil {
		return nil, err
	}
	return res, nil
}

func (s *session) Receipts(ctx context.Context) ([]brig.Receipt, error) {
	earliest := s.length()
	var chain wire.Chain
	if err := JSON(ctx, s.runner, s.call("GET", "/receipts", nil), &chain); err != nil {
		return nil, err
	}
	if s.runner.InFleet {
		return chain.Receipts, nil
	}
	records, err := s.keys.VerifyOpenChain(chain.Receipts)
	if err == nil && len(records) < earliest {
		err = mismatch("the chain lacks calls that this client made")
	}
	if err != nil {
		return nil, s.runner.unverified(err)
	}
	if len(records) > 0 {
		if err := s.place(records[len(records)-1], 0); err != nil {
			return nil, err
		}
	}
	return chain.Receipts, nil
}

func (s *session) Close(ctx context.Context) (*brig.Receipt, error) {
	return s.signed(ctx, s.call("DELETE", "", nil), receipt.Close, func(*receipt.Record) bool { return true })
}
