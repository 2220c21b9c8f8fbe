package brig

import (
	"encoding/json"
	"time"

	"github.com/brig-sandbox/brig/internal/base/spool"
)

// A Status says how the code ended. Later releases may add statuses; treat an unknown one as a failure.
type Status string

// The statuses.
const (
	OK           Status = "ok"
	Failed       Status = "error"  // a non-zero exit, or an exception in a cell
	Signaled     Status = "signal" // killed by Result.Signal
	CompileError Status = "compile_error"
	CPULimit     Status = "cpu_limit"
	WallLimit    Status = "wall_limit"
	MemoryLimit  Status = "memory_limit"
	OutputLimit  Status = "output_limit"
	DiskLimit    Status = "disk_limit"
)

// A Result is what the code did, and behind which wall.
type Result struct {
	Status Status `json:"status"`
	// ExitCode is the program's exit code, or 128 plus Signal.
	ExitCode int `json:"exit_code"`
	Signal   int `json:"signal,omitempty"`

	// Stdout and Stderr are text. Where a stream is not valid UTF-8, StdoutBytes or StderrBytes holds
	// its exact bytes.
	Stdout      string `json:"stdout"`
	Stderr      string `json:"stderr"`
	StdoutBytes []byte `json:"stdout_base64,omitempty"`
	StderrBytes []byte `json:"stderr_base64,omitempty"`
	// DroppedBytes counts what Limits.KeepBytes cut from the middle of the two streams.
	DroppedBytes int64 `json:"dropped_bytes"`
	// CompileOutput is what the compiler printed. On a CompileError, Stderr has it too.
	CompileOutput string `json:"compile_output,omitempty"`

	Tier     Tier   `json:"tier"`
	Provider string `json:"provider"`
	// Fresh is true when the call found no earlier state.
	Fresh bool `json:"fresh"`
	// Warm is true when the interpreter was started ahead, so Usage leaves out its start.
	Warm bool `json:"warm,omitempty"`

	Usage    Usage                 `json:"usage"`
	Enforced map[Limit]Enforcement `json:"enforced"`
	// LimitsHit names each limit that was reached, also where the program went on.
	LimitsHit []Limit `json:"limits_hit"`

	// Files are the regular files that matched Request.Collect.
	Files []File `json:"files"`
	// FilesOmitted is true when more matched than a result may hold.
	FilesOmitted bool `json:"files_omitted,omitempty"`
	// Calls lists each call to a grant, made or refused.
	Calls []Call `json:"calls,omitempty"`
	// Connections and Packages list what went through the networks, or was refused. In a session they reach
	// back to the result before.
	Connections []Connection `json:"connections,omitempty"`
	Packages    []Package    `json:"packages,omitempty"`
	// Hint is brig's own word to whoever wrote the code, such as what was refused and what is allowed.
	Hint string `json:"hint,omitempty"`
	// Changes, if they were asked for, say how /box differs from what the sandbox started with.
	Changes []FileChange `json:"changes,omitempty"`

	// Value and Displays come from a cell in a session. Value is its last expression. Exception is what ended a
	// cell, or a Python or JavaScript program, whose Stderr then has it too.
	Value     string     `json:"value,omitempty"`
	Exception *Exception `json:"error,omitempty"`
	Displays  []Display  `json:"displays,omitempty"`

	// RecordSHA256 is the SHA-256 of the receipt's payload, in hex.
	RecordSHA256 string   `json:"record_sha256"`
	Receipt      *Receipt `json:"receipt"`

	// SpooledStdout and SpooledStderr stand in for the streams inside brig's daemon; see Live.Spool.
	SpooledStdout *spool.Blob `json:"-"`
	SpooledStderr *spool.Blob `json:"-"`
}

// RawStdout returns the exact bytes that were kept of stdout.
func (r *Result) RawStdout() []byte { return either(r.StdoutBytes, r.Stdout) }

// RawStderr returns the exact bytes that were kept of stderr.
func (r *Result) RawStderr() []byte { return either(r.StderrBytes, r.Stderr) }

// Usage is what a run consumed. It leaves out compilation.
type Usage struct {
	CPU         time.Duration `json:"cpu_ms"`
	Wall        time.Duration `json:"wall_ms"`
	MemoryBytes int64         `json:"memory_bytes"` // the peak
	Source      UsageSource   `json:"source"`
	// Background is the CPU time that a session used between its last run and this one.
	Background time.Duration `json:"background_cpu_ms,omitempty"`
	// WrittenBytes is what a live writable sandbox holds in its private layer. A result does not have it.
	WrittenBytes int64 `json:"written_bytes,omitempty"`
}

// A UsageSource says whose consumption a Usage describes, and on whose word.
type UsageSource string

// The sources of usage.
const (
	FromProgram UsageSource = "program" // the program's tree alone, measured from outside
	FromSandbox UsageSource = "sandbox" // the program with its sandbox's runtime, measured from outside
	FromGuest   UsageSource = "guest"   // reported from inside, where hostile code might falsify it
)

type usageJSON struct {
	CPU         float64     `json:"cpu_ms"`
	Wall        float64     `json:"wall_ms"`
	MemoryBytes int64       `json:"memory_bytes"`
	Source      UsageSource `json:"source"`
	Background  float64     `json:"background_cpu_ms,omitempty"`
	Written     int64       `json:"written_bytes,omitempty"`
}

// MarshalJSON writes times in milliseconds.
func (u Usage) MarshalJSON() ([]byte, error) {
	return json.Marshal(usageJSON{millis(u.CPU), millis(u.Wall), u.MemoryBytes, u.Source, millis(u.Background), u.WrittenBytes})
}

// UnmarshalJSON reads times in milliseconds.
func (u *Usage) UnmarshalJSON(data []byte) error {
	var j usageJSON
	err := json.Unmarshal(data, &j)
	*u = Usage{duration(j.CPU), duration(j.Wall), j.MemoryBytes, j.Source, duration(j.Background), j.Written}
	return err
}

// An Exception ended a cell or a program.
type Exception struct {
	Name      string `json:"name"`
	Message   string `json:"message"`
	Traceback string `json:"traceback"`
}

// A Display is rich output of a cell, such as a chart. Untrusted code wrote it: do not render its HTML
// or SVG with your own page's privileges.
type Display struct {
	MIME  string `json:"mime"`
	Text  string `json:"text,omitempty"`
	Bytes []byte `json:"base64,omitempty"`
}

// A Receipt is a DSSE envelope around an in-toto Statement. Package receipt reads and verifies it.
type Receipt struct {
	PayloadType string      `json:"payloadType"`
	Payload     []byte      `json:"payload"`
	Signatures  []Signature `json:"signatures"`
}

// A Signature is one key's signature on a Receipt.
type Signature struct {
	KeyID string `json:"keyid"`
	Sig   []byte `json:"sig"`
}
