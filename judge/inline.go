package judge

import (
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/grading/problem"
)

// Inline is a problem that is given in place, and not as files. Set one of Cases, TestCode and Command.
type Inline struct {
	// Cases are inputs with their answers. Compare, Tolerance and Raw are as in [Settings].
	Cases     []Case  `json:"cases,omitempty"`
	Compare   string  `json:"compare,omitempty"`
	Tolerance float64 `json:"tolerance,omitempty"`
	Raw       bool    `json:"raw,omitempty"`

	// TestCode is unit tests in the solution's language, Python or JavaScript. They run in a sandbox of their
	// own, where each of Functions leads to what the solution has of that name. TestSetup runs there first.
	TestCode  string   `json:"test_code,omitempty"`
	Functions []string `json:"functions,omitempty"`
	TestSetup string   `json:"test_setup,omitempty"`

	// Command grades the work in a Submission's Snapshot, and accepts it by exiting with 0. It runs in a clean
	// sandbox that has the snapshot's Paths, with Files laid over them. Paths outside /box need Writable.
	// The work runs in that same sandbox, and can forge whatever the tests' own process can.
	Command  []string    `json:"command,omitempty"`
	Paths    []string    `json:"paths,omitempty"`
	Files    []brig.File `json:"files,omitempty"`
	Cwd      string      `json:"cwd,omitempty"`
	Writable bool        `json:"writable,omitempty"`

	// Image is the root of the sandboxes of TestCode or Command.
	Image string `json:"image,omitempty"`
}

// A Case is what a solution reads, and what it must print.
type Case struct {
	// Name is by default the case's number, from 1.
	Name   string `json:"name,omitempty"`
	Input  string `json:"input"`
	Answer string `json:"answer"`
}

// IsZero reports whether nothing is given.
func (in Inline) IsZero() bool { return reflect.ValueOf(in).IsZero() }

// New makes a problem of what is given in place. It runs nothing, and the problem needs no Close.
func New(in Inline) (*Problem, error) {
	cases := Inline{Cases: slices.Clone(in.Cases), Compare: in.Compare, Tolerance: in.Tolerance, Raw: in.Raw}
	tests := Inline{TestCode: in.TestCode, Functions: slices.Clone(in.Functions), TestSetup: in.TestSetup, Image: in.Image}
	work := Inline{Command: slices.Clone(in.Command), Paths: slices.Clone(in.Paths), Files: slices.Clone(in.Files), Cwd: in.Cwd, Writable: in.Writable, Image: in.Image}
	switch {
	case reflect.DeepEqual(in, cases):
		return ofCases(cases)
	case reflect.DeepEqual(in, tests):
		return ofUnit(tests)
	case reflect.DeepEqual(in, work):
		p, err := problem.OfWork(problem.Work{Command: work.Command, Cwd: in.Cwd, Paths: in.Paths, Image: in.Image, Writable: in.Writable}, in.Files)
		if err != nil {
			return nil, err
		}
		return &Problem{p: p, inline: &work}, nil
	}
	return nil, fault.Refuse(brig.ErrInvalidRequest, "give one kind of test: cases, with compare, tolerance and raw; test_code, with functions, test_setup and image; "+
		"or a command, with paths, files, cwd, writable and image")
}

func ofCases(in Inline) (*Problem, error) {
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

func ofUnit(in Inline) (*Problem, error) {
	if !utf8.ValidString(in.TestCode) || !utf8.ValidString(in.TestSetup) {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "the tests are not UTF-8: convert them")
	}
	p, err := problem.OfUnit(in.TestCode, in.TestSetup, in.Functions, in.Image)
	if err != nil {
		return nil, err
	}
	return &Problem{p: p, inline: &in}, nil
}
