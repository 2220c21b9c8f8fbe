package judge

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/lazy"
)

// ownErrors match a compiler's words for errors of syntax and of types, which the want of a solution cannot cause.
var ownErrors = map[string]func() *regexp.Regexp{
	"java":    lazy.Regexp(`error: (.* expected\n|illegal |reached end of file|unclosed |not a statement|incompatible types)`),
	"kotlin":  lazy.Regexp(`(?i)error: (expecting |syntax error|unexpected tokens|(\w+ )?type mismatch)`),
	"csharp":  lazy.Regexp(`error CS(0029|1002|1003|1010|1026|1513|1514|1519|1525):`),
	"go":      lazy.Regexp(`: (syntax error|cannot use|declared and not used)`),
	"rust":    lazy.Regexp(`(?m)^error(: (expected |unexpected |unknown start|.* delimiter)|\[E0308\])`),
	"pascal":  lazy.Regexp(`Fatal: Syntax error|Error: Incompatible types`),
	"haskell": lazy.Regexp(`[Pp]arse error|lexical error|Couldn't match`),
	"ocaml":   lazy.Regexp(`Error: (Syntax error|This expression has type)`),
}

// emptyModules stand in for the solution's files, where a compiler reads no further than an import that it cannot find.
var emptyModules = map[string]string{"pascal": "unit NAME; interface implementation end.", "haskell": "module NAME where", "rust": ""}

// blameIncluded is for a solution that does not compile. It gives a judgeError if the problem's own files have
// an error without the solution, other than the want of it.
func (j *judgement) blameIncluded(ctx context.Context) error {
	if len(j.included.files) == 0 {
		return nil
	}
	lang, err := j.bench.Languages.Lookup(j.languageName)
	if err != nil {
		return err
	}
	sources := sourcesIn(lang, j.included.files)
	switch {
	case isC(lang.Name):
		sources = linkable(lang.Name, j.included.files)
		sources = sources[:min(1, len(sources))]
	case len(lang.Compile) > 0 && j.included.driver != "":
		sources = []string{j.included.driver}
	}
	for _, source := range sources {
		res, err := j.run(ctx, j.alone(source, len(lang.Compile) > 0))
		if err != nil {
			return err
		}
		if said := j.ownError(res); said != "" {
			j.result.CompileOutput = ""
			return judgeErrorf("the included file %s does not compile:\n%s", source, excerpt(said))
		}
	}
	return nil
}

// alone is a request for one of the included sources, with nothing of the contestant's.
func (j *judgement) alone(source string, compiled bool) brig.Request {
	req, files := j.solution, slices.Clone(j.included.files)
	if text, ok := emptyModules[j.languageName]; ok {
		for _, f := range j.solution.Files {
			if named(files, f.Path) < 0 {
				files = append(files, brig.File{Path: f.Path, Text: strings.ReplaceAll(text, "NAME", stem(f.Path))})
			}
		}
	}
	if req.Live.Peer.Source = ""; source != j.included.driver {
		req.Live.Peer.Source = source
	}
	if req = assemble(req, j.languageName, files, source); compiled {
		return onlyCompile(req)
	}
	return req
}

// ownError returns what a run of the included files alone said, if that shows an error of their own.
func (j *judgement) ownError(res *brig.Result) string {
	if looksUnparsed(j.languageName, res) {
		return res.Stderr
	}
	said, with := res.CompileOutput, j.result.CompileOutput
	if res.Status != brig.CompileError {
		return ""
	}
	if isC(j.languageName) {
		at := func(f brig.File) bool {
			return regexp.MustCompile(`(?m)^(\./)*` + regexp.QuoteMeta(strings.ToValidUTF8(f.Path, "?")) + `:\d+:\d+: error: `).MatchString(said)
		}
		if !strings.Contains(said, "fatal error: ") && slices.ContainsFunc(j.included.files, at) {
			return said
		}
		return ""
	}
	// Free Pascal can lose its way in the syntax after a name that it does not know.
	if pattern := ownErrors[j.languageName]; pattern != nil && !strings.Contains(with, "Identifier not found") &&
		slices.ContainsFunc(pattern().FindAllString(said, -1), func(words string) bool { return strings.Contains(with, words) }) {
		return said
	}
	return ""
}
