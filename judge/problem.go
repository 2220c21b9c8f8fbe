// Package judge grades a solution to a contest problem, on any [brig.Runner].
//
//	problem, err := judge.Load("problems/sum", judge.Settings{})
//	if err != nil { ... }
//	defer problem.Close()
//	res, err := judge.Run(ctx, runner, problem, judge.Submission{Language: "cpp", Code: code})
//	if err != nil { ... }
//	fmt.Println(res.Verdict, res.Tier)
//
// The solution is compiled once, and each test runs in a fresh sandbox that holds no answer. A checker or
// an interactor runs in a sandbox of its own.
package judge

import (
	"io"

	"github.com/brig-sandbox/brig/internal/grading/problem"
)

// A Problem is tests, limits and a way to judge output. It is safe for concurrent use.
type Problem struct {
	p *problem.Problem
	// inline, if set, is sent with each submission, and nothing is stored on a daemon.
	inline *Inline
}

// Settings say how output is judged. Each one that is set replaces the problem's own.
type Settings struct {
	// Compare is "tokens", "lines", "exact" or "float".
	Compare string
	// Tolerance is the absolute or relative error that "float" allows; by default 1e-6. It implies "float".
	Tolerance float64
	// Checker and Interactor are the paths of programs: each a source file or a folder.
	Checker, Interactor string
	// Convention is how they are called: "testlib", the default, "kattis" or "cms".
	Convention string
	// Raw takes test files byte for byte, and not as text whose line ends and trailing blanks are cleaned.
	Raw bool
}

// Load reads a folder of inputs and answers, or a package in the format of ICPC/Kattis, Polygon or CMS, or a
// zip, tar or tar.gz archive of any of them. It runs nothing.
func Load(path string, s Settings) (*Problem, error) {
	p, err := problem.Open(path, problem.Settings(s))
	if err != nil {
		return nil, err
	}
	return &Problem{p: p}, nil
}

// Tests returns the tests' names, in order.
func (p *Problem) Tests() []string {
	names := make([]string, len(p.p.Tests))
	for i, t := range p.p.Tests {
		names[i] = t.Name
	}
	return names
}

// TakesOutput reports whether a submitted file of this name belongs among a Submission's Outputs.
func (p *Problem) TakesOutput(name string) bool { return takesOutput(p.p, name) }

// SHA256 identifies the problem in results and receipts. It covers every test, limit and checker.
func (p *Problem) SHA256() string { return string(p.p.Digest) }

// WriteArchive writes the problem, with its settings, as a zip that Load and the daemon read.
func (p *Problem) WriteArchive(w io.Writer) error { return p.p.WriteArchive(w) }

// Close releases the problem's files.
func (p *Problem) Close() error { return p.p.Close() }
