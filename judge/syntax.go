package judge

import (
	"context"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/lazy"
)

// pythonRefusal ends the traceback of a module that does not parse.
var pythonRefusal = lazy.Regexp(`(?s)^Traceback .*\n(Syntax|Indentation|Tab)Error: [^\n]*\n$`)

// refusals are the words of the other interpreters for code that does not parse.
var refusals = map[string][]string{
	"ruby": {": syntax error", "(SyntaxError)"}, "php": {"Parse error: "}, "lua": {" near "},
	"perl": {" compilation errors."}, "r": {"Error: unexpected "},
}

func isPython(language string) bool { return language == "python" || language == "pypy" }

// looksUnparsed reports whether an interpreter seems to have refused the code itself.
func looksUnparsed(language string, res *brig.Result) bool {
	has := func(text string) bool { return strings.Contains(res.Stderr, text) }
	switch {
	case res.Status != brig.Failed:
		return false
	case isPython(language):
		return !has("Traceback (most recent call last)") && (has("SyntaxError: ") || has("IndentationError: ") || has("TabError: "))
	case language == "javascript":
		return has("SyntaxError: ") && !has("JSON") && !has("BigInt")
	}
	return slices.ContainsFunc(refusals[language], has)
}

// withSyntaxErrors makes a compile error of an interpreter's refusal. The compiler's output is shown to
// contestants, and a solution could dress a secret input up as such a refusal; so it counts only if a run
// that is given no test ends in the same words.
func (j *judgement) withSyntaxErrors(ctx context.Context, res *brig.Result) (*brig.Result, error) {
	imported := (len(j.included.files) > 0 || len(j.Sources) > 1) && isPython(j.languageName) && res.Status == brig.Failed && pythonRefusal().MatchString(res.Stderr)
	if !imported && !looksUnparsed(j.languageName, res) {
		return res, nil
	}
	bare, err := j.run(ctx, j.solution)
	if err != nil || bare.Stderr != res.Stderr {
		return res, err
	}
	bare.Status, bare.CompileOutput = brig.CompileError, bare.Stderr
	return bare, nil
}
