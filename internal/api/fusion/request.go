package fusion

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

const (
	defaultTimeout = 10
	defaultMemory  = 1 << 30
	maxOutput      = 16 << 20
)

type request struct {
	Language string `json:"language"`
	Code     string `json:"code"`
	Stdin    string `json:"stdin,omitempty"`
	// The timeouts are in seconds.
	CompileTimeout float64 `json:"compile_timeout,omitempty"`
	RunTimeout     float64 `json:"run_timeout,omitempty"`
	// MemoryMiB is the default unless it is above zero.
	MemoryMiB int64 `json:"memory_limit_MB,omitempty"`
	// Files that are null are passed over.
	Files      map[string][]byte `json:"files,omitempty"`
	FetchFiles []string          `json:"fetch_files,omitempty"`
}

// parse passes over unknown fields, as SandboxFusion does.
func parse(body []byte) (*request, brig.Request, error) {
	in := &request{CompileTimeout: defaultTimeout, RunTimeout: defaultTimeout}
	if err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\xef\xbb\xbf")), in); err != nil {
		return nil, brig.Request{}, fault.Hint(fault.Refuse(brig.ErrInvalidRequest, "the body cannot be read: %.200s", err.Error()),
			"/openapi.json describes the fields; the content of files is in base64")
	}
	const day, tebibyte = 24 * 60 * 60, 1 << 20
	switch {
	case in.Language == "":
		return nil, brig.Request{}, fault.Refuse(brig.ErrInvalidRequest, `language is missing: name one, such as "python"`)
	case min(in.CompileTimeout, in.RunTimeout) < 0.001 || max(in.CompileTimeout, in.RunTimeout) > day:
		return nil, brig.Request{}, fault.Refuse(brig.ErrInvalidRequest, "compile_timeout and run_timeout are in seconds, from 0.001 to %d", day)
	case in.MemoryMiB > tebibyte:
		return nil, brig.Request{}, fault.Refuse(brig.ErrInvalidRequest, "memory_limit_MB is over a tebibyte: give it in MiB, not in bytes")
	}
	req := in.translated()
	return in, req, req.Validate()
}

// translated keeps the language's name: each of SandboxFusion's that brig has built in is a name or an alias here.
func (in *request) translated() brig.Request {
	req := brig.Request{Language: in.Language, Code: in.Code, Stdin: in.Stdin, Limits: brig.Limits{
		CPU: seconds(in.RunTimeout), Wall: seconds(in.RunTimeout), MemoryBytes: max(0, in.MemoryMiB) << 20,
	}}
	req.Live.Peer.CompileCPU = seconds(in.CompileTimeout)
	if strings.EqualFold(in.Language, "java") { // or tests that are assertions would always pass
		req.Env = map[string]string{"JDK_JAVA_OPTIONS": "-ea"}
	}
	for _, name := range slices.Sorted(maps.Keys(in.Files)) {
		if content := in.Files[name]; content != nil {
			req.Files = append(req.Files, brig.File{Path: name, Bytes: content})
		}
	}
	for _, name := range in.FetchFiles {
		req.Collect = append(req.Collect, literal(name))
	}
	return req
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

// literal returns the glob that matches only name.
func literal(name string) string {
	var glob strings.Builder
	for _, r := range name {
		if strings.ContainsRune(`\*?[]{}`, r) {
			glob.WriteByte('\\')
		}
		glob.WriteRune(r)
	}
	return glob.String()
}
