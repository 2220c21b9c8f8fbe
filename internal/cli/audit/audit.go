// Package audit verifies a file of results and receipts, for "brig verify".
package audit

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/bom"
	"github.com/brig-sandbox/brig/receipt"
)

// Options say how much a file must hold.
type Options struct {
	// Open accepts a session that has no closing receipt.
	Open bool
	// Lines says that the file is a session's even if it holds only one call.
	Lines bool
}

// Findings are what a file that passed has shown.
type Findings struct {
	Records []*receipt.Record `json:"records"`
	// Results counts the results that were compared with their receipts.
	Results int `json:"results"`
	// Closed counts the sessions that are whole, and Open those whose end is not known.
	Closed int `json:"closed_sessions"`
	Open   int `json:"open_sessions"`
	// Errors counts a batch's lines that hold an error, which nobody signs.
	Errors int `json:"unsigned_errors"`
}

type audit struct {
	Findings
	keys     *receipt.Keys
	sessions map[string]*session
	order    []*session
}

type session struct {
	// calls are the receipts that stood alone or in results, and records what they say.
	calls   []brig.Receipt
	records []*receipt.Record
	// listed is the chain as the daemon lists it, if the file has that.
	listed []brig.Receipt
}

// Verify reads JSON values until the end. An error that is not receipt.ErrInvalid means that it could not.
func Verify(keys *receipt.Keys, file io.Reader, o Options) (*Findings, error) {
	a := &audit{keys: keys, sessions: map[string]*session{}}
	in := json.NewDecoder(bom.NewReader(file))
	entries := 0
	for {
		var data json.RawMessage
		err := in.Decode(&data)
		if errors.Is(err, io.EOF) {
			break
		}
		if entries++; err != nil {
			return nil, fmt.Errorf("entry %d cannot be read as JSON: %w", entries, err)
		}
		doc, err := parse(data)
		if err == nil {
			err = a.read(doc)
		}
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", entries, err)
		}
	}
	if entries == 1 && !o.Lines && a.Results == 1 {
		a.Open = len(a.order) // one result, and no claim about its session
		return &a.Findings, nil
	}
	for _, s := range a.order {
		if err := a.checkSession(s, o.Open); err != nil {
			return nil, err
		}
	}
	if len(a.Records) == 0 {
		return nil, invalid("there is no receipt")
	}
	return &a.Findings, nil
}

func (a *audit) session(id string) *session {
	if a.sessions[id] == nil {
		a.sessions[id] = &session{}
		a.order = append(a.order, a.sessions[id])
	}
	return a.sessions[id]
}

func (a *audit) add(record *receipt.Record, signed *brig.Receipt, withResult bool) {
	if a.Records = append(a.Records, record); withResult {
		a.Results++
	}
	if record.Session != nil {
		s := a.session(record.Session.ID)
		s.calls, s.records = append(s.calls, *signed), append(s.records, record)
	}
}

func (a *audit) addChain(chain []brig.Receipt) error {
	records, err := a.keys.VerifyOpenChain(chain)
	if err != nil || len(records) == 0 {
		return err
	}
	s := a.session(records[0].Session.ID)
	if s.listed != nil {
		return invalid("a session's receipts are listed twice")
	}
	s.listed = chain
	return nil
}

func (a *audit) checkSession(s *session, mayBeOpen bool) error {
	// The calls after the listing was made, such as the closing, continue it.
	chain := slices.Clone(s.listed)
	given := map[int]bool{}
	last, anyRun := -1, false
	for i, r := range s.records {
		switch n := r.Session.Sequence; {
		case n < 0 || n >= len(s.listed):
			chain = append(chain, s.calls[i])
		case n <= last:
			return invalid("the call with sequence number %d is repeated or out of order", n)
		case receipt.Digest(&s.listed[n]) != receipt.Digest(&s.calls[i]):
			return invalid("the call with sequence number %d is not the one in the chain", n)
		}
		last, anyRun, given[r.Session.Sequence] = r.Session.Sequence, anyRun || r.Kind == receipt.Run, true
	}
	verify := a.keys.VerifyChain
	if mayBeOpen {
		verify = a.keys.VerifyOpenChain
	}
	records, err := verify(chain)
	if err != nil {
		return err
	}
	for n, r := range records {
		if given[n] {
			continue
		}
		if anyRun && r.Kind == receipt.Run {
			return invalid("the result of the call with sequence number %d is missing", n)
		}
		a.Records = append(a.Records, r)
	}
	if records[len(records)-1].Kind == receipt.Close {
		a.Closed++
	} else {
		a.Open++
	}
	return nil
}
