package client

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/httpapi"
	"github.com/brig-sandbox/brig/internal/remote"
	"github.com/brig-sandbox/brig/internal/sealed"
	"github.com/brig-sandbox/brig/receipt"
)

type session struct {
	sealed.Type
	conn  *remote.Conn
	keys  *receipt.Keys
	info  httpapi.SessionInfo
	owner string

	mu sync.Mutex
	// known is how long the chain is known to be. A receipt from before that is a replay.
	known int
}

// OpenSession starts a session in the daemon, or finds it by its key.
func (c *Client) OpenSession(ctx context.Context, req brig.SessionRequest) (brig.Session, error) {
	req.MinimumIsolation = max(req.MinimumIsolation, c.conn.Floor)
	if err := req.Validate(); err != nil {
		return nil, err
	}
	if !utf8.ValidString(req.Key) {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "a session's key must be UTF-8")
	}
	return c.session(ctx, remote.Call{Method: "POST", Path: "/v1/sessions", In: req}, req.Owner, req.MinimumIsolation)
}

// Session finds a session of this caller and owner.
func (c *Client) Session(ctx context.Context, id, owner string) (brig.Session, error) {
	if id == "" {
		return nil, fault.Refuse(brig.ErrNotFound, "the session's id is empty")
	}
	s, err := c.session(ctx, remote.Call{Method: "GET", Path: "/v1/sessions/" + escape(id), Owner: owner}, owner, c.conn.Floor)
	if err == nil && s.ID() != id {
		return nil, fault.Refuse(brig.ErrInternal, "the daemon answered for another session")
	}
	return s, err
}

func (c *Client) session(ctx context.Context, call remote.Call, owner string, floor brig.Tier) (_ brig.Session, err error) {
	s := &session{conn: c.conn, owner: owner}
	if s.keys, err = c.conn.Keys(ctx); err != nil {
		return nil, err
	}
	if err := c.conn.JSON(ctx, call, &s.info); err != nil {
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

func (s *session) call(method, tail string, in any) remote.Call {
	return remote.Call{Method: method, Path: "/v1/sessions/" + escape(s.info.ID) + tail, Owner: s.owner, In: in}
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
		return s.conn.Unverified(mismatch("the receipt is not of this session"))
	case link.Sequence < earliest:
		return s.conn.Unverified(mismatch("the receipt is of an earlier call"))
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

// signed makes a call that has no result, and checks its receipt: the kind, the place, and what holds says.
func (s *session) signed(ctx context.Context, call remote.Call, kind receipt.Kind, holds func(*receipt.Record) bool) (*httpapi.StartedProcess, error) {
	earliest := s.length()
	var reply httpapi.StartedProcess // the widest of the replies
	if err := s.conn.JSON(ctx, call, &reply); err != nil {
		return nil, err
	}
	record, err := s.keys.Open(reply.Receipt)
	if err == nil && (record.Kind != kind || !holds(record) || record.Process != reply.ID && kind == receipt.Start) {
		err = mismatch(fmt.Sprintf("the receipt is not of this %s", kind))
	}
	if err == nil && record.Error != "" {
		err = mismatch(fmt.Sprintf("the receipt says that this %s failed as %q", kind, record.Error))
	}
	if err != nil {
		return nil, s.conn.Unverified(err)
	}
	return &reply, s.place(record, earliest)
}

func (s *session) Run(ctx context.Context, req brig.Request) (*brig.Result, error) {
	earliest := s.length()
	res, record, err := run(ctx, s.conn, s.call("POST", "/runs", nil), req)
	if err == nil {
		err = s.place(record, earliest)
	}
	if err != nil {
		return nil, err
	}
	return res, nil
}

func (s *session) Start(ctx context.Context, req brig.Request) (*brig.Process, error) {
	req, err := forWire(req)
	if err != nil {
		return nil, err
	}
	if l := req.Live; l.Stdout != nil || l.Stderr != nil || l.Display != nil {
		return nil, fault.Refuse(brig.ErrUnsupported, "a daemon does not stream a background command: use ReadProcess")
	}
	reply, err := s.signed(ctx, s.call("POST", "/processes", req), receipt.Start, func(r *receipt.Record) bool { return r.CheckRequest(req) == nil })
	if err != nil {
		return nil, err
	}
	return &reply.Process, nil
}

func (s *session) Processes(ctx context.Context) ([]brig.Process, error) {
	var list httpapi.ProcessList
	err := s.conn.JSON(ctx, s.call("GET", "/processes", nil), &list)
	return list.Processes, err
}

func (s *session) ReadProcess(ctx context.Context, id int) (*brig.Process, error) {
	var process brig.Process
	if err := s.conn.JSON(ctx, s.call("POST", fmt.Sprintf("/processes/%d/read", id), nil), &process); err != nil {
		return nil, err
	}
	return &process, nil
}

func (s *session) Signal(ctx context.Context, id, signal int) error {
	call := s.call("POST", fmt.Sprintf("/processes/%d/signal", id), httpapi.SignalRequest{Signal: signal})
	_, err := s.signed(ctx, call, receipt.Signal, func(r *receipt.Record) bool { return r.Process == id && r.Signal == signal })
	return err
}

func (s *session) Receipts(ctx context.Context) ([]brig.Receipt, error) {
	earliest := s.length()
	var chain httpapi.Chain
	if err := s.conn.JSON(ctx, s.call("GET", "/receipts", nil), &chain); err != nil {
		return nil, err
	}
	records, err := s.keys.VerifyOpenChain(chain.Receipts)
	if err == nil && len(records) < earliest {
		err = mismatch("the chain lacks calls that this client made")
	}
	if err != nil {
		return nil, s.conn.Unverified(err)
	}
	if len(records) > 0 {
		if err := s.place(records[len(records)-1], 0); err != nil {
			return nil, err
		}
	}
	return chain.Receipts, nil
}

func (s *session) Close(ctx context.Context) (*brig.Receipt, error) {
	reply, err := s.signed(ctx, s.call("DELETE", "", nil), receipt.Close, func(*receipt.Record) bool { return true })
	if err != nil {
		return nil, err
	}
	return reply.Receipt, nil
}
