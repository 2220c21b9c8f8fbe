package receipt

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/boxpath"
	"github.com/brig-sandbox/brig/internal/base/dsse"
)

// shownBytes bounds what a List shows of its items.
const shownBytes = 16 << 10

// DescribeRequest returns what a receipt says of req. It does not read req.Live.Stdin.
func DescribeRequest(req brig.Request) *Request {
	r := &Request{
		Language: req.Language, Code: content(brig.File{Text: req.Code}).SHA256, Args: words(req.Args), Argv: words(req.Argv),
		Stdin: content(brig.File{Text: req.Stdin, Bytes: req.StdinBytes, Spooled: req.SpooledStdin}).SHA256, Files: files(req.Files),
		Limits: req.Limits, MinimumIsolation: req.MinimumIsolation, Strict: req.Strict, Cold: req.Cold,
		Grants: words(req.Grants), Collect: globs(req.Collect), Cwd: req.Cwd, Interpreter: req.Interpreter, Interactive: req.Interactive,
		Networks: words(req.Networks), Image: req.Image, Writable: req.Writable, User: req.User, Snapshot: req.Snapshot,
		Workspace: text(req.Workspace), Changes: req.Changes, Terminal: req.Terminal, Shell: req.Shell,
	}
	if len(req.Env) > 0 {
		r.Env = list(slices.Sorted(maps.Keys(req.Env)), func(name string) []string { return []string{name, req.Env[name]} }).SHA256
	}
	return r
}

// DescribeResult returns what a receipt says of res, taking its streams to be whole.
func DescribeResult(res *brig.Result) *Result {
	r := &Result{
		Status: res.Status, ExitCode: res.ExitCode, Signal: res.Signal,
		Stdout: stream(res.Stdout, res.StdoutBytes), Stderr: stream(res.Stderr, res.StderrBytes),
		DroppedBytes: res.DroppedBytes, CompileOutput: text(res.CompileOutput), Fresh: res.Fresh, Warm: res.Warm,
		Usage: res.Usage, LimitsHit: res.LimitsHit, Files: files(res.Files), FilesOmitted: res.FilesOmitted,
		Calls: list(res.Calls, func(c brig.Call) []string {
			return []string{c.Grant, c.Method, c.Route, strconv.Itoa(c.Status), c.Refused, strconv.Itoa(c.Omitted)}
		}),
		Connections: list(res.Connections, func(c brig.Connection) []string {
			return []string{c.Host, strconv.Itoa(c.Port), strconv.FormatInt(c.Bytes, 10), strconv.FormatInt(c.SentBytes, 10), c.Refused, strconv.Itoa(c.Count)}
		}),
		Packages: list(res.Packages, func(p brig.Package) []string { return []string{p.Ecosystem, p.Name, p.Version, p.SHA256, p.Refused} }),
		Changes: list(res.Changes, func(c brig.FileChange) []string {
			f := content(c.File)
			return []string{string(c.Kind), f.Path, f.SHA256, strconv.FormatBool(f.Executable), strconv.FormatBool(c.Link), c.Before, strconv.FormatBool(c.Conflict)}
		}).SHA256,
		Hint:  text(res.Hint),
		Value: text(res.Value),
		Displays: list(res.Displays, func(d brig.Display) []string {
			return []string{d.MIME, dsse.Sum([]byte(d.Text)), dsse.Sum(d.Bytes)}
		}).SHA256,
	}
	if e := res.Exception; e != nil {
		r.Exception = words([]string{e.Name, e.Message, e.Traceback}).SHA256
	}
	return r
}

func stream(asText string, exact []byte) Stream {
	if len(exact) == 0 {
		return Stream{SHA256: dsse.Sum([]byte(asText)), Size: int64(len(asText))}
	}
	return Stream{SHA256: dsse.Sum(exact), Size: int64(len(exact)), Text: dsse.Sum([]byte(asText))}
}

func text(s string) string {
	if s == "" {
		return ""
	}
	return dsse.Sum([]byte(s))
}

func words(items []string) List[string] {
	return list(items, func(s string) []string { return []string{s} })
}

// globs describes them as JSON carries them.
func globs(items []string) List[string] {
	escaped := make([]string, len(items))
	for i, glob := range items {
		escaped[i] = boxpath.EscapeGlob(glob)
	}
	return words(escaped)
}

func content(f brig.File) File {
	var sum [sha256.Size]byte
	var size int64
	switch {
	case f.Spooled != nil:
		sum, size = f.Spooled.SHA256(), f.Spooled.Size()
	case len(f.Bytes) > 0:
		sum, size = sha256.Sum256(f.Bytes), int64(len(f.Bytes))
	default:
		sum, size = dsse.SumText(f.Text), int64(len(f.Text))
	}
	return File{f.Path, hex.EncodeToString(sum[:]), size, f.Executable, f.AfterCompile}
}

func files(items []brig.File) List[File] {
	described := make([]File, len(items))
	for i, f := range items {
		described[i] = content(f)
	}
	return list(described, func(f File) []string {
		return []string{f.Path, f.SHA256, strconv.FormatBool(f.Executable), strconv.FormatBool(f.AfterCompile)}
	})
}

// list hashes the fields of each item in turn, each as a netstring: "5:hello,".
func list[T any](items []T, fields func(T) []string) List[T] {
	if len(items) == 0 {
		return List[T]{}
	}
	h := sha256.New()
	var buf []byte
	size, shown := 0, 0
	for _, item := range items {
		buf = buf[:0]
		for _, field := range fields(item) {
			buf = append(strconv.AppendInt(buf, int64(len(field)), 10), ':')
			buf = append(append(buf, field...), ',')
		}
		h.Write(buf)
		if size += len(buf); size <= shownBytes {
			shown++
		}
	}
	return List[T]{len(items), hex.EncodeToString(h.Sum(nil)), items[:shown:shown]}
}
