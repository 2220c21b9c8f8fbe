package judge

import (
	"slices"
	"unicode/utf8"

	"github.com/brig-sandbox/brig/internal/grading/problem"
)

// Inline is a problem that is given in place, and not as files.
type Inline struct {
	// Cases are inputs with their answers. Compare, Tolerance and Raw are as in [Settings].
	Cases     []Case  `json:"cases,omitempty"`
	Compare   string  `json:"compare,omitempty"`
	Tolerance float64 `json:"tolerance,omitempty"`
	Raw       bool    `json:"raw,omitempty"`
}

// A Case is what a solution reads, and what it must print.
type Case struct {
	// Name is by default the case's number, from 1.
	Name   string `json:"name,omitempty"`
	Input  string `json:"input"`
	Answer string `json:"answer"`
}

// IsZero reports whether nothing is given.
func (in Inline) IsZero() bool {
	return in.Cases == nil && in.Compare == "" && in.Tolerance == 0 && !in.Raw
}

// New makes a problem of what is given in place. It runs nothing, and the problem needs no Close.
func New(in Inline) (*Problem, error) {
	in.Cases = slices.Clone(in.Cases)
	cases, sendable := make([]problem.Case, len(in.Cases)), true
	for i, c := range in.Cases {
		cases[i] = problem.Case(c)
		sendable = sendable && utf8.ValidString(c.Name) && utf8.ValidString(c.Input) && utf8.ValidString(c.Answer)
	}
	p, err := problem.OfCases(cases, problem.Settings{Compare: in.Compare, Tolerance: in.Tolerance, Raw: in.Raw})
	if err != nil {
		return nil, err
	}
	if !sendable {
		return &Problem{p: p}, nil
	}
	return &Problem{p: p, inline: &in}, nil
}
