package judge

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/grading/problem"
)

func refuse(format string, args ...any) error {
	return fault.Refuse(brig.ErrInvalidRequest, format, args...)
}

// check refuses a submission that is not of the kind that its problem takes.
func (s Submission) check(p *problem.Problem) error {
	program := s.Language != "" || s.Code != "" || len(s.Sources) > 0
	switch {
	case len(s.Sources)+len(s.Outputs) > 0 && len(p.Tests) == 0:
		return refuse(`"sources" and "outputs" are for a problem of inputs and answers`)
	case p.Work != nil || s.Snapshot != "":
		return s.checkWork(p.Work)
	case p.Task.OutputOnly && (program || len(s.Outputs) == 0):
		return refuse(`the problem takes its tests' "outputs", and no language or code`)
	case s.Language == "" && (program || len(s.Outputs) == 0):
		return refuse("the submission has no language")
	case s.Code != "" && len(s.Sources) > 0:
		return refuse(`give either "code" or "sources"`)
	case s.Main != "" && !plainPath(s.Main):
		return refuse("main is %.80q: give a relative path, such as solution.py", s.Main)
	case s.Main != "" && len(s.Sources) > 0 && named(s.Sources, s.Main) < 0:
		return refuse("main is %.80q, which is not one of the sources", s.Main)
	}
	req := s.request()
	if !program {
		req.Argv = []string{"true"}
	}
	for _, req.Files = range [][]brig.File{s.Sources, s.Outputs} {
		if i := slices.IndexFunc(req.Files, func(f brig.File) bool { return !plainPath(f.Path) }); i >= 0 {
			return refuse("a file is named %.80q: give a relative path in UTF-8, such as solution.py", req.Files[i].Path)
		}
		if err := req.Validate(); err != nil {
			return err
		}
	}
	_, err := s.outputsByTest(p)
	return err
}

func plainPath(name string) bool {
	return fs.ValidPath(name) && name != "." && utf8.ValidString(name) && !strings.ContainsRune(name, 0)
}

func named(files []brig.File, name string) int {
	return slices.IndexFunc(files, func(f brig.File) bool { return f.Path == name })
}

func (s Submission) codeBytes() int64 {
	size := len(s.Code)
	for _, f := range s.Sources {
		size += len(f.Content())
	}
	return int64(size)
}

// filesSHA256 is part of the receipt's format: see docs/reference/judge.md.
func (s Submission) filesSHA256() string {
	if len(s.Sources)+len(s.Outputs) == 0 {
		return ""
	}
	h := sha256.New()
	for _, f := range s.Sources {
		fmt.Fprintf(h, "source %x %s\x00", sha256.Sum256(f.Content()), f.Path)
	}
	for _, f := range s.Outputs {
		fmt.Fprintf(h, "output %x %s\x00", sha256.Sum256(f.Content()), f.Path)
	}
	return hex.EncodeToString(h.Sum(nil))
}
