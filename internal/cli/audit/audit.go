// Package audit verifies a file of results and receipts, for "brig verify".
package audit

import (
	"cmp"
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
	// Lineage requires the receipts of each snapshot that something started from.
	Lineage bool
}

// A File is read to its end. Errors begin with its Name.
type File struct {
	Name string
	io.Reader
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
	// Ancestors counts the sessions that are shown up to a snapshot that something here started from.
	Ancestors int      `json:"ancestor_sessions,omitempty"`
	Origins   []Origin `json:"snapshots,omitempty"`
	Resumes   int      `json:"resumes,omitempty"`
}

type audit struct {
	Findings
	keys     *receipt.Keys
	sessions map[string]*session
	order    []*session
	// file numbers the one being read, and firstIn says where each receipt was first met.
	file    int
	firstIn map[string]int
	// made has the receipts that made each snapshot.
	made map[string][]link
}

type session struct {
	// calls are the receipts that stood alone or in results.
	calls []link
	// listed is the chain as the daemon lists it, if a file has that.
	listed []link
}

// Verify reads the JSON values of files, which may come in any order. An error that is not receipt.ErrInvalid means
// that it could not.
func Verify(keys *receipt.Keys, files []File, o Options) (*Findings, error) {
	a := &audit{keys: keys, sessions: map[string]*session{}, firstIn: map[string]int{}, made: map[string][]link{}}
	entries := 0
	for i, file := range files {
		a.file = i
		n, err := a.readAll(file)
		if entries += n; err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name, err)
		}
	}
	if err := a.follow(o.Lineage); err != nil {
		return nil, err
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

func (a *audit) readAll(file io.Reader) (entries int, err error) {
	for in := json.NewDecoder(bom.NewReader(file)); ; {
		var data json.RawMessage
		err := in.Decode(&data)
		if errors.Is(err, io.EOF) {
			return entries, nil
		}
		if entries++; err != nil {
			return 0, fmt.Errorf("entry %d cannot be read as JSON: %w", entries, err)
		}
		doc, err := parse(data)
		if err == nil {
			err = a.read(doc)
		}
		if err != nil {
			return 0, fmt.Errorf("entry %d: %w", entries, err)
		}
	}
}

func (a *audit) session(id string) *session {
	if a.sessions[id] == nil {
		a.sessions[id] = &session{}
		a.order = append(a.order, a.sessions[id])
	}
	return a.sessions[id]
}

// add counts a receipt once, though a result's file and the log both have it.
func (a *audit) add(record *receipt.Record, signed *brig.Receipt, withResult bool) {
	l := link{signed, record, a.file}
	if withResult {
		a.Results++
	}
	if first, met := a.firstIn[l.digest()]; !met || first == a.file {
		a.Records, a.firstIn[l.digest()] = append(a.Records, record), a.file
		a.note(l)
	}
	if record.Session != nil {
		s := a.session(record.Session.ID)
		s.calls = append(s.calls, l)
	}
}

// addListing takes a session's chain, or the chains and uploads that lead to a snapshot.
func (a *audit) addListing(receipts []brig.Receipt) error {
	var chain []link
	for i := range receipts {
		record, err := a.keys.Open(&receipts[i])
		if err != nil {
			return fmt.Errorf("%w (receipt %d of %d)", err, i+1, len(receipts))
		}
		if len(chain) > 0 && (record.Session == nil || record.Session.ID != chain[0].Session.ID) {
			if err := a.addChain(chain); err != nil {
				return err
			}
			chain = nil
		}
		if record.Session != nil {
			chain = append(chain, link{&receipts[i], record, a.file})
		} else if _, met := a.firstIn[receipt.Digest(&receipts[i])]; !met {
			a.add(record, &receipts[i], false)
		}
	}
	return a.addChain(chain)
}

func receiptsOf(links []link) []brig.Receipt {
	receipts := make([]brig.Receipt, len(links))
	for i, l := range links {
		receipts[i] = *l.signed
	}
	return receipts
}

// addChain keeps the longest listing of a session. The others must be its beginning.
func (a *audit) addChain(chain []link) error {
	if _, err := a.keys.VerifyOpenChain(receiptsOf(chain)); err != nil || len(chain) == 0 {
		return err
	}
	s := a.session(chain[0].Session.ID)
	shared := min(len(chain), len(s.listed))
	if shared > 0 && chain[shared-1].digest() != s.listed[shared-1].digest() {
		return invalid("a session's receipts are listed twice, and differ")
	}
	for _, l := range chain[shared:] {
		s.listed = append(s.listed, l)
		a.note(l)
	}
	return nil
}

// merged puts the calls of several files in one order. Within a file they must be in order already.
func (s *session) merged() ([]link, error) {
	for i := 1; i < len(s.calls); i++ {
		if before, l := s.calls[i-1], s.calls[i]; before.file == l.file && l.Session.Sequence <= before.Session.Sequence {
			return nil, invalid("the call with sequence number %d is repeated or out of order", l.Session.Sequence)
		}
	}
	calls := slices.SortedStableFunc(slices.Values(s.calls), func(a, b link) int { return cmp.Compare(a.Session.Sequence, b.Session.Sequence) })
	return slices.CompactFunc(calls, func(a, b link) bool { return a.digest() == b.digest() }), nil
}

func (a *audit) checkSession(s *session, mayBeOpen bool) error {
	calls, err := s.merged()
	if err != nil {
		return err
	}
	// The calls after the listing was made, such as the closing, continue it.
	chain := slices.Clone(s.listed)
	given, anyRun := map[int]bool{}, false
	for _, l := range calls {
		switch n := l.Session.Sequence; {
		case n < 0 || n >= len(s.listed):
			chain = append(chain, l)
		case s.listed[n].digest() != l.digest():
			return invalid("the call with sequence number %d is not the one in the chain", n)
		}
		anyRun, given[l.Session.Sequence] = anyRun || l.Kind == receipt.Run, true
	}
	last, verify := chain[len(chain)-1], a.keys.VerifyChain
	isAncestor := a.isParent(last)
	if mayBeOpen || isAncestor {
		verify = a.keys.VerifyOpenChain
	}
	records, err := verify(receiptsOf(chain))
	if err != nil && !mayBeOpen && !isAncestor && last.Kind != receipt.Close && last.Session.Sequence == len(chain)-1 {
		return fmt.Errorf("%w; --open accepts a session that goes on, is paused, or is shown up to a snapshot", err)
	}
	if err != nil {
		return err
	}
	if err := a.checkResumes(records); err != nil {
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
	switch {
	case last.Kind == receipt.Close:
		a.Closed++
	case isAncestor:
		a.Ancestors++
	default:
		a.Open++
	}
	return nil
}
