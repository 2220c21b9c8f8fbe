package engine

import (
	"io"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/engine/traceback"
)

// findException gives a program's result the exception that its stderr ends in.
func findException(j *job, res *brig.Result) error {
	if j.toolchain == nil || res.ExitCode != 1 {
		return nil
	}
	var find func(string) *brig.Exception
	switch name := j.toolchain.Language.Name; {
	case name == python:
		find = traceback.Python
	case j.toolchain.Builtin:
		find = traceback.Builtin
	case name == javascript, name == "typescript":
		find = traceback.Node
	default:
		return nil
	}
	stderr := res.Stderr
	if blob := res.SpooledStderr; blob != nil {
		content := blob.Reader()
		if _, err := io.CopyN(io.Discard, content, max(0, blob.Size()-traceback.MaxBytes)); err != nil {
			return err
		}
		end, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		stderr = string(end)
	}
	if res.Exception = find(stderr); res.Exception == nil {
		return nil
	}
	return j.req.Live.Spool.Hold(2 * int64(len(res.Exception.Message)+len(res.Exception.Traceback)))
}
