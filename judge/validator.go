package judge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/boxpath"
	"github.com/brig-sandbox/brig/internal/grading/problem"
)

// Where a validator finds a test, in its own sandbox.
const (
	inputFile    = ".test/input"
	answerFile   = ".test/answer"
	outputFile   = ".test/output"
	feedbackDir  = ".test/feedback/"
	feedbackKeep = feedbackDir + ".keep" // a request makes a directory only for a file
	nextPassFile = feedbackDir + "nextpass.in"
)

// A validator is a checker or an interactor, ready to run.
type validator struct {
	problem.Program
	// title names it in messages.
	title string
	req   brig.Request
	// scoring is the problem's, and may be nil.
	scoring   *problem.Scoring
	multiPass bool
}

func (j *judgement) buildValidators(ctx context.Context) (err error) {
	if p := j.problem.Interactor; p != nil {
		if j.interactor, err = j.build(ctx, "interactor", *p); err != nil {
			return err
		}
		if p.Convention == problem.CMS {
			err = j.addRelay(ctx, j.interactor)
		}
	}
	if p := j.problem.Task.StaticValidator; p != nil && err == nil {
		j.static, err = j.build(ctx, "static validator", *p)
	}
	if s := j.problem.Scoring; s != nil && s.Grader != nil && err == nil {
		j.grader, err = j.build(ctx, "grader", *s.Grader)
	}
	if err != nil {
		return err
	}
	for _, p := range j.problem.Checkers {
		checker, err := j.build(ctx, "checker", p)
		if err != nil {
			return err
		}
		j.checkers = append(j.checkers, checker)
	}
	return nil
}

func (j *judgement) build(ctx context.Context, role string, p problem.Program) (*validator, error) {
	v := &validator{Program: p, title: "the " + role + " " + p.Name, scoring: j.problem.Scoring, multiPass: j.problem.Passes > 0}
	req, err := j.programRequest(p)
	if err != nil {
		return nil, err
	}
	req.Limits = j.validatorLimits()
	v.req, err = j.compile(ctx, v.title, p, req)
	if _, ok := errors.AsType[judgeError](err); err != nil && !ok && !errors.Is(err, brig.ErrAtCapacity) {
		err = judgeErrorf("%s cannot be run: %v", v.title, err)
	}
	return v, err
}

// request gives the validator a test. Its arguments are the files named, in that order, then the problem's flags.
func (v *validator) request(p *pass, args []string, more ...brig.File) brig.Request {
	req := v.req
	files := append(more, brig.File{Path: inputFile, Bytes: p.input}, brig.File{Path: answerFile, Bytes: p.answer})
	if v.Convention == problem.Kattis {
		if files = append(files, p.feedback...); len(p.feedback) == 0 {
			files = append(files, brig.File{Path: feedbackKeep})
		}
		req.Collect = []string{feedbackDir + "*"}
	}
	for _, name := range args {
		req = withArgs(req, boxpath.Dir+"/"+name)
	}
	return withArgs(withFiles(req, files...), p.CheckerArgs...)
}

func (v *validator) checking(p *pass, output brig.File) brig.Request {
	switch output.Path = outputFile; v.Convention {
	case problem.Testlib:
		return v.request(p, []string{inputFile, outputFile, answerFile}, output)
	case problem.CMS:
		return v.request(p, []string{inputFile, answerFile, outputFile}, output)
	}
	req := v.request(p, []string{inputFile, answerFile, feedbackDir})
	req.StdinBytes, req.SpooledStdin = output.Bytes, output.Spooled
	return req
}

func (v *validator) interacting(p *pass) brig.Request {
	switch v.Convention {
	case problem.Kattis:
		return v.request(p, []string{inputFile, answerFile, feedbackDir})
	case problem.CMS:
		req := withFiles(v.req, brig.File{Path: managerInput, Bytes: p.input})
		req.Collect = []string{outcomeFile}
		return req
	}
	req := v.request(p, []string{inputFile, outputFile, answerFile})
	req.Collect = []string{outputFile}
	return req
}

// verdicts gives the meaning of an exit code. Testlib's 2, 4 and 8 are kinds of malformed output.
var verdicts = map[string]map[int]Verdict{
	problem.Kattis:  {42: Accepted, 43: WrongAnswer},
	problem.Testlib: {0: Accepted, 1: WrongAnswer, 2: WrongAnswer, 4: WrongAnswer, 8: WrongAnswer},
	problem.CMS:     {0: Accepted},
}

// crashSigns are what a runtime prints when a program dies. It then exits with 1 or 2, which by
// testlib's convention would blame the contestant.
var crashSigns = map[string][]string{
	"python":     {"\nTraceback (most recent call last):", "\nSyntaxError: ", "\nIndentationError: ", "\nTabError: "},
	"java":       {"\nException in thread \"", "\nError: Main method ", "\nError: Could not find or load main class"},
	"javascript": {"\nNode.js v"},
	"typescript": {"\nNode.js v"},
	"go":         {"\ngoroutine "},
	"bash":       {"\nmain.sh: line "},
}

func (v *validator) crashed(stderr string) bool {
	if source := v.req.Live.Peer.Source; v.Language == "bash" && source != "" {
		return strings.Contains("\n"+stderr, "\n./"+source+": line ")
	}
	for language, signs := range crashSigns {
		// A script may start any runtime.
		if (v.Language == language || v.Language == "") && slices.ContainsFunc(signs, func(s string) bool { return strings.Contains("\n"+stderr, s) }) {
			return true
		}
	}
	return false
}

// finding reads a validator's run. Whatever is not a verdict is a judgeError.
func (v *validator) finding(test *problem.Test, res *brig.Result, err error) (finding, error) {
	if errors.Is(err, brig.ErrAtCapacity) {
		return finding{}, err
	} else if err != nil {
		return finding{}, judgeErrorf("%s cannot be run: %v", v.title, err)
	}
	toTeam := excerpt(string(contentOf(res, feedbackDir+"teammessage.txt")))
	said := excerpt(cmp.Or(string(contentOf(res, feedbackDir+"judgemessage.txt")), toTeam, res.Stderr))
	found := finding{verdict: verdicts[v.Convention][res.ExitCode], message: said, public: toTeam, feedback: res.Files, output: contentOf(res, outputFile)}
	var dissent string
	switch v.Convention {
	case problem.Kattis:
		dissent = v.kattisScore(&found, test, res)
	case problem.CMS:
		dissent = v.cmsOutcome(&found, res)
	default:
		dissent = v.testlibPoints(&found, res)
	}
	exited := res.Status == brig.OK || res.Status == brig.Failed
	why := ending(res, v.req.Limits)
	switch testlib := v.Convention == problem.Testlib; {
	case !exited:
	case res.FilesOmitted:
		why = "left files that cannot be read back"
	case testlib && found.verdict == WrongAnswer && v.crashed(res.Stderr):
		why = "crashed"
	case dissent != "":
		why += dissent
	case found.verdict != "":
		return found, nil
	case testlib && (res.ExitCode == 42 || res.ExitCode == 43):
		why += `, as a Kattis validator does: set the convention to "kattis"`
	case v.Convention == problem.Kattis:
		why += ", and a Kattis validator exits with 42 or 43"
		said = excerpt(cmp.Or(res.Stderr, said))
	}
	return finding{}, judgeError(strings.TrimSpace(fmt.Sprintf("%s %s\n%s", v.title, why, said)))
}

func contentOf(res *brig.Result, name string) []byte {
	if i := named(res.Files, name); i >= 0 {
		return res.Files[i].Bytes
	}
	return nil
}
