package snapshot

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// Version is the format that this release reads and writes.
const Version = 1

// A Record describes a snapshot or a paused session. Commit sets ID, Kept, Bytes, SHA256, Caller and Files,
// and Created and Expires where they are zero.
type Record struct {
	brig.Snapshot
	Caller      caller.Identity `json:"caller"`
	ImageDigest string          `json:"image_digest,omitempty"`
	Provider    string          `json:"provider,omitempty"`
	// Runtime names what can restore the memory.
	Runtime string `json:"runtime,omitempty"`
	// Session is set for a paused session, and SessionKey if that has a key.
	Session    string `json:"session,omitempty"`
	SessionKey string `json:"session_key,omitempty"`
	// State is the engine's own. Each listing reads it, so attach whatever grows.
	State json.RawMessage `json:"state,omitempty"`
	Files Files           `json:"files"`
}

// Files are all that a snapshot holds.
type Files struct {
	// Layers begins with the bottom one.
	Layers      []File `json:"layers"`
	Memory      []File `json:"memory,omitempty"`
	Attachments []File `json:"attachments,omitempty"`
}

// A File is in a snapshot's directory.
type File struct {
	Name   string `json:"name"`
	SHA256 string `json:"sha256"`
	// Size is as stored, and Bytes before compression.
	Size  int64 `json:"size"`
	Bytes int64 `json:"bytes"`
}

// What a File's name starts with.
const (
	layerPrefix      = "layer-"
	memoryPrefix     = "memory/"
	attachmentPrefix = "attached-"
	layerSuffix      = ".tar.zst"
)

const maxRecordBytes = 256 << 10

func (f Files) all() []File { return slices.Concat(f.Layers, f.Memory, f.Attachments) }

// sum is a snapshot's SHA256: that of what sha256sum prints for its layers and its memory.
func (f Files) sum() string {
	var list []byte
	for _, file := range slices.Concat(f.Layers, f.Memory) {
		list = fmt.Appendf(list, "%s  %s\n", file.SHA256, file.Name)
	}
	return sumOf(list)
}

// sizes maps each file's sum to what it counts against the quota.
func (r *Record) sizes() map[string]int64 {
	sizes := map[string]int64{}
	for _, f := range r.Files.all() {
		sizes[f.SHA256] = f.Bytes
	}
	return sizes
}

func (r *Record) expired() bool { return !time.Now().Before(r.Expires) }

func sumOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// hashOf makes a name for a file or a key out of any text.
func hashOf(parts ...string) string {
	var data []byte
	for _, part := range parts {
		data = fmt.Appendf(data, "%d:%s", len(part), part)
	}
	return sumOf(data)[:32]
}

func keyOf(who caller.Identity) string { return hashOf(who.Name, who.ID) }

const idPrefix = "snap_"

func newID() string { return idPrefix + strings.ToLower(rand.Text()) }

func isID(id string) bool {
	rest, ok := strings.CutPrefix(id, idPrefix)
	return ok && len(rest) == 26 && strings.Trim(rest, "abcdefghijklmnopqrstuvwxyz234567") == ""
}

func isSum(text string) bool { return len(text) == 64 && strings.Trim(text, "0123456789abcdef") == "" }

func isPlainName(name string) bool {
	return name != "" && len(name) <= 200 && name[0] != '.' &&
		strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-") == ""
}

// An envelope keeps its shape in every version. Its sum covers the record's bytes.
type envelope struct {
	Version int             `json:"version"`
	SHA256  string          `json:"sha256"`
	Record  json.RawMessage `json:"record"`
}

func encode(r *Record) ([]byte, error) {
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	if len(data) > maxRecordBytes {
		return nil, fault.New(brig.ErrTooLarge, "the snapshot's record takes %d bytes and the limit is %d", len(data), maxRecordBytes)
	}
	return fmt.Appendf(nil, `{"version":%d,"sha256":%q,"record":%s}`+"\n", Version, sumOf(data), data), nil
}

func decode(who, id string, data []byte) (*Record, error) {
	var e envelope
	if json.Unmarshal(data, &e) != nil || e.Version < 1 || sumOf(e.Record) != e.SHA256 {
		return nil, damaged(id, "its record", "does not match its checksum")
	}
	if e.Version > Version {
		return nil, fault.Refuse(brig.ErrUnsupported, "snapshot %s has version %d and this brig reads version %d: upgrade brig", id, e.Version, Version)
	}
	r := &Record{}
	sound := json.Unmarshal(e.Record, r) == nil && r.ID == id && keyOf(r.Caller) == who && r.SHA256 == r.Files.sum()
	for _, f := range r.Files.Layers {
		sound = sound && f.Name == layerPrefix+f.SHA256+layerSuffix
	}
	for _, f := range r.Files.all() {
		sound = sound && isSum(f.SHA256) && isPlainName(strings.TrimPrefix(f.Name, memoryPrefix))
	}
	if !sound {
		return nil, damaged(id, "its record", "does not describe it")
	}
	return r, nil
}
