// Package receipt reads and verifies what brig signs.
//
//	keys, err := receipt.ParseKeys(pem) // from "brig key"
//	if err != nil { ... }
//	record, err := keys.VerifyRun(req, res)
//
// A receipt proves what the holder of the key said. It is not hardware attestation: whoever controls the
// host can sign anything. docs/reference/receipts.md defines the format.
package receipt

import (
	"encoding/json"
	"time"

	"github.com/brig-sandbox/brig"
)

// A Kind says what a Record is of. There are more than these, such as a judge's and an exam's.
type Kind string

// The kinds. All but Run occur only in a session.
const (
	Run        Kind = "run"
	Unanswered Kind = "unanswered" // a run that may have started, and gave no result
	Start      Kind = "start"      // of a background command
	Signal     Kind = "signal"     // to a background command
	Write      Kind = "write"
	MakeDir    Kind = "mkdir"
	Move       Kind = "move"
	Remove     Kind = "remove"
	Reset      Kind = "reset" // of an interpreter
	Input      Kind = "input" // all that an interactive command was sent, once it has ended
	Calls      Kind = "calls" // those that it made to grants, likewise
	Port       Kind = "port"  // the first connection to the port that its Detail names
	Snapshot   Kind = "snapshot"
	Fork       Kind = "fork" // the first of a session that starts from a snapshot
	Pause      Kind = "pause"
	Resume     Kind = "resume"
	Close      Kind = "close" // its Session.Sequence is the number of receipts before it
)

// A Record is what a receipt says. Every digest in it is a SHA-256 in hex.
type Record struct {
	Kind Kind      `json:"kind"`
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// Version is that of the brig that signed.
	Version string `json:"brig_version"`
	Caller  string `json:"caller"`
	Owner   string `json:"owner,omitempty"`
	Nonce   string `json:"nonce,omitempty"`

	Session *Link    `json:"session,omitempty"`
	Sandbox *Sandbox `json:"sandbox,omitempty"`
	Request *Request `json:"request,omitempty"`
	Result  *Result  `json:"result,omitempty"`

	// Calls are those that an Unanswered run, or an interactive command, made to grants. Any other
	// run's are in its Result.
	Calls List[brig.Call] `json:"calls,omitzero"`
	// Connections and Packages are those that no Result lists: an Unanswered run's, and in a Snapshot, Pause or
	// Close those since the last run.
	Connections List[brig.Connection] `json:"connections,omitzero"`
	Packages    List[brig.Package]    `json:"packages,omitzero"`
	// Snapshot is the one that a receipt of kind Snapshot or Pause made, or that a Resume started from.
	Snapshot *SnapshotRef `json:"snapshot,omitempty"`
	// File is what was written or removed.
	File *File `json:"file,omitempty"`
	// Process is the background command that was started, or was sent Signal.
	Process int `json:"process,omitempty"`
	Signal  int `json:"signal,omitempty"`
	// Error is the code of the error that the call ended with. It may have had part of its effect.
	Error string `json:"error,omitempty"`
	// Reason says why a session was closed.
	Reason string `json:"reason,omitempty"`

	// Detail and Report belong to the other kinds. Detail describes what went in; Report repeats members
	// of the document that carries the receipt, which Keys.VerifyReport compares.
	Detail json.RawMessage `json:"detail,omitempty"`
	Report json.RawMessage `json:"report,omitempty"`
}

// A Link is a receipt's place in its session's chain.
type Link struct {
	ID string `json:"id"`
	// Sequence counts from zero.
	Sequence int `json:"sequence"`
	// Previous is the digest of the payload of the receipt before this one.
	Previous string `json:"previous,omitempty"`
}

// A Sandbox is the wall that stood around the code.
type Sandbox struct {
	Provider string    `json:"provider,omitempty"`
	Tier     brig.Tier `json:"tier"`
	// Floor is the higher of the request's and the operator's.
	Floor    brig.Tier                       `json:"floor"`
	Evidence map[string]string               `json:"evidence,omitempty"`
	Enforced map[brig.Limit]brig.Enforcement `json:"enforced,omitempty"`
	// Limits are those that applied, defaults included.
	Limits brig.Limits `json:"limits,omitzero"`
	// Image is the root, unless that was the provider's own.
	Image    *ImageRef `json:"image,omitempty"`
	Writable bool      `json:"writable,omitempty"`
	// Snapshot is the one that the sandbox started from.
	Snapshot *SnapshotRef `json:"snapshot,omitempty"`
	// Allowed holds the entries of its networks.
	Allowed List[string] `json:"allowed,omitzero"`
}

// An ImageRef names an image. Its Digest is as Docker writes it.
type ImageRef struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
}

// A SnapshotRef names a snapshot.
type SnapshotRef struct {
	ID     string `json:"id"`
	SHA256 string `json:"sha256"`
	// Kept is what the snapshot holds, or where something started from it, what was restored.
	Kept brig.Kept `json:"kept"`
	// Parent, where something started from it, is the digest of the payload of the receipt that made it.
	Parent string `json:"parent,omitempty"`
}

// A Request describes a brig.Request as its caller sent it.
type Request struct {
	Language string       `json:"language,omitempty"`
	Code     string       `json:"code_sha256"`
	Args     List[string] `json:"args,omitzero"`
	Argv     List[string] `json:"argv,omitzero"`
	Stdin    string       `json:"stdin_sha256"`
	// Env covers names and values, and shows neither.
	Env              string         `json:"env_sha256,omitempty"`
	Files            List[File]     `json:"files,omitzero"`
	Limits           brig.Limits    `json:"limits,omitzero"`
	MinimumIsolation brig.Tier      `json:"min_tier,omitempty"`
	Strict           bool           `json:"strict,omitempty"`
	Cold             bool           `json:"cold,omitempty"`
	Grants           List[string]   `json:"grants,omitzero"`
	Collect          List[string]   `json:"collect,omitzero"`
	Cwd              string         `json:"cwd,omitempty"`
	Interpreter      string         `json:"interpreter,omitempty"`
	Interactive      bool           `json:"interactive,omitempty"`
	Shell            bool           `json:"shell,omitempty"`
	Terminal         *brig.Terminal `json:"terminal,omitempty"`
	Networks         List[string]   `json:"networks,omitzero"`
	Image            string         `json:"image,omitempty"`
	Writable         bool           `json:"writable,omitempty"`
	User             string         `json:"user,omitempty"`
	Snapshot         string         `json:"snapshot,omitempty"`
	// Workspace covers the directory's path, and not its content.
	Workspace string `json:"workspace_sha256,omitempty"`
	Changes   bool   `json:"changes,omitempty"`
}

// A Result describes a brig.Result. The digest of an empty text or list is left out.
type Result struct {
	Status        brig.Status           `json:"status"`
	ExitCode      int                   `json:"exit_code"`
	Signal        int                   `json:"signal,omitempty"`
	Stdout        Stream                `json:"stdout"`
	Stderr        Stream                `json:"stderr"`
	DroppedBytes  int64                 `json:"dropped_bytes,omitempty"`
	CompileOutput string                `json:"compile_output_sha256,omitempty"`
	Fresh         bool                  `json:"fresh,omitempty"`
	Warm          bool                  `json:"warm,omitempty"`
	Usage         brig.Usage            `json:"usage"`
	LimitsHit     []brig.Limit          `json:"limits_hit,omitempty"`
	Files         List[File]            `json:"files,omitzero"`
	FilesOmitted  bool                  `json:"files_omitted,omitempty"`
	Calls         List[brig.Call]       `json:"calls,omitzero"`
	Value         string                `json:"value_sha256,omitempty"`
	Exception     string                `json:"error_sha256,omitempty"`
	Displays      string                `json:"displays_sha256,omitempty"`
	Connections   List[brig.Connection] `json:"connections,omitzero"`
	Packages      List[brig.Package]    `json:"packages,omitzero"`
	Hint          string                `json:"hint_sha256,omitempty"`
	Changes       string                `json:"changes_sha256,omitempty"`
}

// A Stream describes stdout or stderr.
type Stream struct {
	// SHA256 and Size cover all that the program wrote.
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
	// Returned covers the bytes in the result, where those are not the whole stream.
	Returned string `json:"returned_sha256,omitempty"`
	// Text covers the text in the result, where the returned bytes are not UTF-8.
	Text string `json:"text_sha256,omitempty"`
}

// A File describes a file's content.
type File struct {
	Path         string `json:"path" exact:"path_base64"`
	SHA256       string `json:"sha256,omitempty"`
	Size         int64  `json:"size"`
	Executable   bool   `json:"executable,omitempty"`
	AfterCompile bool   `json:"after_compile,omitempty"`
}

// A List keeps a receipt small. SHA256 covers all Count items; Items shows as many of the first as fit.
type List[T any] struct {
	Count  int    `json:"count"`
	SHA256 string `json:"sha256"`
	Items  []T    `json:"items,omitempty"`
}
