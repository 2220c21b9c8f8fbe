package fusion

import (
	"path"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/boxpath"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// The statuses of a reply, and of a step.
const (
	success, failed, sandboxError = "Success", "Failed", "SandboxError"
	finished, timedOut            = "Finished", "TimeLimitExceeded"
)

// javaNote is how Java acknowledges the option that the request gave it.
const javaNote = "NOTE: Picked up JDK_JAVA_OPTIONS: -ea\n"

type reply struct {
	Status  string            `json:"status"`
	Message string            `json:"message"`
	Compile *step             `json:"compile_result"`
	Run     *step             `json:"run_result"`
	Files   map[string][]byte `json:"files"`
}

type step struct {
	Status  string   `json:"status"`
	Seconds *float64 `json:"execution_time"`
	// Code is null after a timeout.
	Code   *int   `json:"return_code"`
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
}

func (in *request) replyTo(res *brig.Result) (*reply, error) {
	out := &reply{Status: failed, Files: in.fetched(res.Files)}
	if res.Status == brig.CompileError {
		out.Compile = &step{Status: finished, Code: &res.ExitCode, Stderr: res.Stderr}
		switch {
		case strings.HasSuffix(res.Stderr, "brig: the compiler reached its cpu limit\n"):
			out.Compile.Status, out.Compile.Code = timedOut, nil
		case strings.HasSuffix(res.Stderr, "brig: the compiler reached its wall limit\n"):
			return nil, fault.New(brig.ErrInternal, "the compiler had too little of the machine to finish")
		}
		return out, nil
	}
	if res.CompileOutput != "" || slices.Contains([]string{"c", "cpp", "go", "java", "rust"}, strings.ToLower(in.Language)) {
		out.Compile = &step{Status: finished, Code: new(0), Stderr: res.CompileOutput}
	}
	out.Run = &step{Status: finished, Seconds: new(res.Usage.Wall.Seconds()), Code: &res.ExitCode, Stdout: res.Stdout, Stderr: strings.TrimPrefix(res.Stderr, javaNote)}
	switch res.Status {
	case brig.OK:
		out.Status = success
	case brig.Failed, brig.Signaled:
	case brig.CPULimit, brig.WallLimit:
		out.Run.Status, out.Run.Code = timedOut, nil
	default:
		out.Message, out.Run.Code = "the run ended with "+string(res.Status), new(max(res.ExitCode, 1))
	}
	if res.FilesOmitted {
		return nil, fault.New(brig.ErrTooLarge, "the files in fetch_files are more than a result may hold: fetch fewer")
	}
	return out, nil
}

// fetched names each file as the request did.
func (in *request) fetched(found []brig.File) map[string][]byte {
	files := map[string][]byte{}
	for _, name := range in.FetchFiles {
		clean := path.Clean(boxpath.Relative(name))
		if i := slices.IndexFunc(found, func(f brig.File) bool { return f.Path == clean }); i >= 0 {
			if files[name] = found[i].Bytes; files[name] == nil {
				files[name] = []byte{} // and not null
			}
		}
	}
	return files
}
