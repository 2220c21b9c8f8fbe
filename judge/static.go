package judge

import (
	"cmp"
	"context"
	"slices"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/boxpath"
)

// submissionDir is a static validator's working directory. It is apart from the validator's own files, so that
// none of the submission's can be taken for a module of the validator.
const submissionDir = ".test/submission"

// checkStatically has the static validator read the submission, of which nothing runs.
func (j *judgement) checkStatically(ctx context.Context, p *pass) (finding, error) {
	lang, err := j.bench.Languages.Lookup(j.Language)
	if err != nil {
		return finding{}, err
	}
	files := j.ownFiles(lang)
	if files[0].Path == "." {
		files[0].Path = unnamed(lang, files[0].Bytes)
	}
	entry := cmp.Or(j.included.driver, entryAmong(lang.Name, sourcesIn(lang, files), files), files[0].Path)
	if len(j.Sources) > 0 && j.included.driver == "" {
		entry = cmp.Or(j.Main, entry)
	}
	files = append(slices.DeleteFunc(files, func(f brig.File) bool { return named(j.included.files, f.Path) >= 0 }), j.included.files...)
	for i := range files {
		files[i].Path = submissionDir + "/" + files[i].Path
	}
	code := lang.Name
	if code == "python" || code == "pypy" {
		code = "python3"
	}
	req := withFiles(j.static.req, append(files, brig.File{Path: feedbackKeep})...)
	req = withArgs(withArgs(req, code, entry, boxpath.Dir+"/"+feedbackDir), p.CheckerArgs...)
	req.Cwd, req.Collect = submissionDir, []string{feedbackDir + "*"}
	res, err := j.timed(ctx, j.run, req)
	found, err := j.static.finding(p.Test, res, err)
	if found.verdict == WrongAnswer {
		found.public = cmp.Or(found.public, "the source code breaks the problem's rules")
	}
	return found, err
}
