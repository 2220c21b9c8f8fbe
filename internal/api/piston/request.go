package piston

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/timed"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
)

const (
	defaultTimeout = 3 * time.Second
	maxOutput      = 1 << 20
)

// A request's times are in milliseconds, and its sizes in bytes. One that is not above zero takes the default.
type request struct {
	Language       string   `json:"language"`
	Version        string   `json:"version"`
	Files          []file   `json:"files"`
	Stdin          string   `json:"stdin,omitempty"`
	Args           []string `json:"args,omitempty"`
	RunTimeout     float64  `json:"run_timeout,omitempty"`
	RunCPU         float64  `json:"run_cpu_time,omitempty"`
	RunMemory      float64  `json:"run_memory_limit,omitempty"`
	CompileTimeout float64  `json:"compile_timeout,omitempty"`
	CompileCPU     float64  `json:"compile_cpu_time,omitempty"`
	CompileMemory  float64  `json:"compile_memory_limit,omitempty"`
}

type file struct {
	Name     string  `json:"name,omitempty"`
	Content  *string `json:"content"`
	Encoding string  `json:"encoding,omitempty"`
}

func invalid(format string, args ...any) *brig.Error {
	return fault.Refuse(brig.ErrInvalidRequest, format, args...)
}

// parse passes over unknown fields, as Piston does.
func parse(body []byte) (*request, error) {
	in := new(request)
	switch err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\xef\xbb\xbf")), in); {
	case err != nil:
		return nil, fault.Hint(invalid("the body cannot be read: %.200s", err.Error()), "/openapi.json describes the fields")
	case in.Language == "":
		return nil, invalid(`language is missing: name one, such as "python"`)
	case in.Version == "":
		return nil, invalid(`version is missing: ask for "*"`)
	case in.CompileMemory > 0:
		return nil, invalid("compile_memory_limit cannot be set here: leave it out, or give -1")
	}
	return in, nil
}

func (in *request) job(l *language.Language, most brig.Limits) (job timed.Job, err error) {
	job = timed.Job{Interleave: true, Request: brig.Request{Language: l.Name, Args: in.Args, Stdin: in.Stdin}}
	if !strings.HasSuffix(in.Stdin, "\n") {
		job.Request.Stdin += "\n"
	}
	if err = in.addFiles(&job, l); err == nil {
		err = in.addLimits(&job, most)
	}
	if err != nil {
		return job, err
	}
	return job, job.Request.Validate()
}

// addFiles takes the first file of text as the program.
func (in *request) addFiles(job *timed.Job, l *language.Language) error {
	req, found := &job.Request, false
	for i, f := range in.Files {
		content, err := f.decoded()
		if err != nil {
			return invalid("files[%d]: %w", i, err)
		}
		name, isText := cmp.Or(f.Name, fmt.Sprintf("file%d.code", i)), f.isText()
		switch takesName := path.Clean(name) == l.File; {
		case isText && !found:
			// The other files may import an interpreted program by the name that it was given.
			if req.Code, found = *f.Content, true; takesName || f.Name == "" || len(l.Compile) > 0 {
				continue
			}
		case takesName:
			return invalid("files[%d] is named %s, which is the program's name here: put it first, or rename it", i, l.File)
		case isText && slices.Contains([]string{"c", "cpp", "go"}, l.Name) && slices.Contains(l.Extensions, path.Ext(name)):
			job.CompileArgs = append(job.CompileArgs, beside(l, name))
		}
		req.Files = append(req.Files, brig.File{Path: name, Bytes: content})
	}
	if !found {
		return invalid("files must begin with the program, in the encoding utf8")
	}
	return nil
}

// beside names a further source so that no compiler takes it for an option. Go wants all of them written alike.
func beside(l *language.Language, name string) string {
	if l.Name == "go" {
		return path.Clean(name)
	}
	return "./" + path.Clean(name)
}

func (f file) isText() bool { return f.Encoding == "" || f.Encoding == "utf8" }

func (f file) decoded() ([]byte, error) {
	switch {
	case f.Content == nil:
		return nil, fmt.Errorf("content is missing")
	case f.isText():
		return []byte(*f.Content), nil
	case f.Encoding == "base64":
		return base64.RawStdEncoding.DecodeString(strings.TrimRight(*f.Content, "=\r\n"))
	case f.Encoding == "hex":
		return hex.DecodeString(*f.Content)
	}
	return nil, fmt.Errorf("unknown encoding %.40q: use utf8, base64 or hex", f.Encoding)
}

func (in *request) addLimits(job *timed.Job, most brig.Limits) error {
	for _, limit := range []struct {
		name        string
		asked, most float64
	}{
		{"run_timeout", in.RunTimeout, float64(most.Wall.Milliseconds())}, {"run_cpu_time", in.RunCPU, float64(most.CPU.Milliseconds())},
		{"run_memory_limit", in.RunMemory, float64(most.MemoryBytes)},
	} {
		if limit.asked > limit.most {
			return invalid("%s cannot exceed the configured limit of %.0f", limit.name, limit.most)
		}
	}
	l := &job.Request.Limits
	l.Wall = cmp.Or(millis(in.RunTimeout), min(defaultTimeout, most.Wall))
	l.CPU = cmp.Or(millis(in.RunCPU), min(l.Wall, most.CPU))
	l.MemoryBytes = int64(max(in.RunMemory, 0))
	// With these two equal, no output is cut from a run that succeeds.
	l.OutputBytes = min(maxOutput, most.OutputBytes, most.KeepBytes)
	l.KeepBytes = l.OutputBytes
	wall, cpu := millis(in.CompileTimeout), millis(in.CompileCPU)
	job.CompileCPU = min(cmp.Or(wall, cpu), cmp.Or(cpu, wall))
	return nil
}

func millis(n float64) time.Duration {
	if n <= 0 {
		return 0
	}
	return time.Duration(min(max(n, 1), 1e12) * float64(time.Millisecond))
}

func isVersion(text string) bool {
	parts := strings.Split(text, ".")
	return len(parts) == 3 && !slices.ContainsFunc(parts, func(p string) bool { return p == "" || strings.Trim(p, "0123456789") != "" })
}

// selects reads a version, or the start of one, in which * or x stands for any number.
func selects(selector, version string) bool {
	wanted, have := strings.Split(strings.TrimSpace(selector), "."), strings.Split(version, ".")
	return len(wanted) <= len(have) &&
		slices.EqualFunc(wanted, have[:len(wanted)], func(w, h string) bool { return w == h || w == "*" || strings.EqualFold(w, "x") })
}
