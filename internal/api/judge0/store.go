package judge0

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/base/trace"
	"github.com/brig-sandbox/brig/internal/base/units"
)

// The folder holds:
//
//	CALLER/TOKEN.in       the submission
//	CALLER/TOKEN.out      its verdict
//	pending/CALLER.TOKEN  while something is left to do. Whoever does it holds a lock on this file, whose size
//	                      counts the attempts.
const (
	formatVersion = 1
	inFile        = ".in"
	outFile       = ".out"
	pendingDir    = "pending"
	block         = 4096
)

// A submission is an input that has been accepted, with its defaults filled in.
type submission struct {
	Version  int          `json:"version"`
	Caller   string       `json:"caller"`
	CallerID string       `json:"caller_id"`
	Created  time.Time    `json:"created"`
	Trace    trace.Parent `json:"traceparent,omitempty"`

	LanguageID int    `json:"language_id"`
	Language   string `json:"language"`
	// Each of these is nil if it was absent.
	Source   []byte `json:"source"`
	Stdin    []byte `json:"stdin"`
	Expected []byte `json:"expected"`
	Archive  []byte `json:"archive"`

	CompilerOptions string `json:"compiler_options,omitempty"`
	Arguments       string `json:"arguments,omitempty"`
	Callback        string `json:"callback,omitempty"`
	MergeStderr     bool   `json:"merge_stderr,omitempty"`
	Network         bool   `json:"network,omitempty"`

	CPU       float64 `json:"cpu_s"`
	ExtraCPU  float64 `json:"extra_cpu_s"`
	Wall      float64 `json:"wall_s"`
	Memory    float64 `json:"memory_kib"`
	Stack     float64 `json:"stack_kib"`
	Processes float64 `json:"processes"`
	FileSize  float64 `json:"file_kib"`
	Runs      float64 `json:"runs"`
}

// A verdict is what became of a submission.
type verdict struct {
	Version  int       `json:"version"`
	Status   status    `json:"status"`
	Finished time.Time `json:"finished"`
	Message  string    `json:"message,omitempty"`

	Stdout        []byte `json:"stdout,omitempty"`
	Stderr        []byte `json:"stderr,omitempty"`
	CompileOutput []byte `json:"compile_output,omitempty"`
	// Usage is nil unless the program ran.
	Usage    *brig.Usage `json:"usage,omitempty"`
	ExitCode int         `json:"exit_code,omitempty"`
	Signal   int         `json:"signal,omitempty"`
}

// A ref names a submission. Its folder stands for its caller, so no caller can name another's.
type ref struct{ folder, token string }

func folderOf(who caller.Identity) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q%q", who.Name, who.ID)))
}

// newToken returns a version 4 UUID, which the SDK insists on.
func newToken() string {
	var b [16]byte
	_, _ = rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func isToken(text string) bool {
	return len(text) == 36 && strings.Trim(text, "0123456789abcdef-") == ""
}

type store struct {
	dir  string
	most int64
	keep time.Duration

	mu sync.Mutex
	// used is each folder's size at its last sweep, and what this process has written there since.
	used map[string]int64
}

func newStore(dir string, most int64, keep time.Duration) *store {
	return &store{dir: dir, most: most, keep: keep, used: map[string]int64{}}
}

func (s *store) path(r ref, ending string) string {
	return filepath.Join(s.dir, r.folder, r.token+ending)
}

func (s *store) marker(r ref) string { return filepath.Join(s.dir, pendingDir, r.folder+"."+r.token) }

func onDisk(size int64) int64 { return (size + block - 1) / block * block }

// count adds to a folder's size, and returns the sum.
func (s *store) count(folder string, change int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used[folder] += change
	return s.used[folder]
}

func (s *store) full() error {
	return fault.Hint(fault.Refuse(brig.ErrAtCapacity, "this caller's submissions fill the %s that it may store", units.Size(s.most)),
		"delete some, or raise max_stored or lower keep under [judge0]")
}

// add stores all of the submissions or none.
func (s *store) add(who caller.Identity, list []*submission) (refs []ref, err error) {
	folder, documents, size := folderOf(who), make([][]byte, len(list)), int64(0)
	for i, sub := range list {
		sub.Version, sub.Caller, sub.CallerID, sub.Created = formatVersion, who.Name, who.ID, time.Now().UTC()
		if documents[i], err = json.Marshal(sub); err != nil {
			return nil, err
		}
		refs, size = append(refs, ref{folder, newToken()}), size+onDisk(int64(len(documents[i])))
	}
	if s.count(folder, size) > s.most {
		s.count(folder, -size)
		return nil, s.full()
	}
	err = os.MkdirAll(filepath.Join(s.dir, pendingDir), 0o700)
	for i := 0; i < len(refs) && err == nil; i++ {
		err = home.WriteFile(s.path(refs[i], inFile), documents[i])
	}
	for i := 0; i < len(refs) && err == nil; i++ {
		err = os.WriteFile(s.marker(refs[i]), nil, 0o600)
	}
	if err != nil {
		for _, r := range refs {
			os.Remove(s.marker(r))
			os.Remove(s.path(r, inFile))
		}
		s.count(folder, -size)
		return nil, fault.Refuse(brig.ErrInternal, "the submission could not be stored: %w", err)
	}
	return refs, nil
}

func (s *store) read(r ref, ending string, v any, version *int) error {
	data, err := os.ReadFile(s.path(r, ending))
	if err == nil {
		err = json.Unmarshal(data, v)
	}
	if *version > formatVersion {
		return fault.New(brig.ErrUnsupported, "a later release of brig stored this submission: upgrade this one")
	}
	return err
}

func (s *store) submission(r ref) (*submission, error) {
	sub := new(submission)
	return sub, s.read(r, inFile, sub, &sub.Version)
}

// verdict returns one with only a status for a submission that has not run, and fs.ErrNotExist if there is none.
func (s *store) verdict(r ref) (*verdict, error) {
	if !isToken(r.token) {
		return nil, fs.ErrNotExist
	}
	// The marker goes after the verdict has come, so in this order one of them is seen.
	marker, unmarked := os.Stat(s.marker(r))
	v := new(verdict)
	switch err := s.read(r, outFile, v, &v.Version); {
	case unmarked != nil && err == nil && s.expired(r):
		return nil, fs.ErrNotExist
	case unmarked != nil || !errors.Is(err, fs.ErrNotExist):
		return v, err
	case marker.Size() > 0:
		return &verdict{Status: processing}, nil
	}
	return &verdict{Status: inQueue}, nil
}

func (s *store) expired(r ref) bool {
	info, err := os.Stat(s.path(r, outFile))
	return err != nil || time.Since(info.ModTime()) > s.keep
}

// size is that of one of a submission's files, or zero.
func (s *store) size(r ref, ending string) int64 {
	if !isToken(r.token) {
		return 0
	}
	info, err := os.Stat(s.path(r, ending))
	if err != nil {
		return 0
	}
	return info.Size()
}

// finish stores a verdict even where the caller has no room, since the submission was accepted.
func (s *store) finish(r ref, v *verdict) error {
	v.Version = formatVersion
	data, err := json.Marshal(v)
	if err == nil {
		err = home.WriteFile(s.path(r, outFile), data)
	}
	if err == nil {
		s.count(r.folder, onDisk(int64(len(data))))
	}
	return err
}

// remove takes the marker first, or the submission would seem to be waiting.
func (s *store) remove(r ref) error {
	s.count(r.folder, -onDisk(s.size(r, inFile))-onDisk(s.size(r, outFile)))
	for _, name := range []string{s.marker(r), s.path(r, outFile), s.path(r, inFile)} {
		if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// A claim is the right to run a submission. The kernel takes it from a process that dies.
type claim struct {
	lock *flock.Flock
	// attempts counts those before this one that were cut short.
	attempts int64
}

// claim returns nil if the submission is done, or is another process's for now.
func (s *store) claim(r ref) (*claim, error) {
	lock := flock.New(s.marker(r), flock.SetFlag(os.O_RDWR))
	held, err := lock.TryLock()
	if held {
		var info fs.FileInfo
		if info, err = os.Stat(lock.Path()); err == nil {
			if err = os.Truncate(lock.Path(), info.Size()+1); err == nil {
				return &claim{lock, info.Size()}, nil
			}
		}
		_ = lock.Unlock()
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return nil, err
}

// giveBack leaves the submission to whoever comes next. An attempt that did no harm is not counted.
func (c *claim) giveBack(harmless bool) {
	if harmless {
		_ = os.Truncate(c.lock.Path(), c.attempts)
	}
	_ = c.lock.Unlock()
}

func (c *claim) done() {
	err := os.Remove(c.lock.Path())
	if _ = c.lock.Unlock(); err != nil { // Windows removes no open file
		os.Remove(c.lock.Path())
	}
}

// files lists a folder, the oldest first.
func (s *store) files(folder string) (list []fs.FileInfo) {
	entries, _ := os.ReadDir(filepath.Join(s.dir, folder))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			list = append(list, info)
		}
	}
	slices.SortStableFunc(list, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	return list
}

// pending lists the submissions that have work left, the oldest first.
func (s *store) pending() (refs []ref) {
	for _, info := range s.files(pendingDir) {
		if folder, token, _ := strings.Cut(info.Name(), "."); isToken(token) {
			refs = append(refs, ref{folder, token})
		}
	}
	return refs
}

// list returns a caller's submissions, the newest first.
func (s *store) list(folder string) (refs []ref) {
	for _, info := range slices.Backward(s.files(folder)) {
		if token, ok := strings.CutSuffix(info.Name(), inFile); ok {
			refs = append(refs, ref{folder, token})
		}
	}
	return refs
}

// sweep removes what has expired, and measures the rest.
func (s *store) sweep() {
	folders, _ := os.ReadDir(s.dir)
	for _, entry := range folders {
		folder := entry.Name()
		if folder == pendingDir || !entry.IsDir() {
			continue
		}
		before, size := s.count(folder, 0), int64(0)
		for _, info := range s.files(folder) {
			if r := (ref{folder, strings.TrimSuffix(info.Name(), filepath.Ext(info.Name()))}); time.Since(info.ModTime()) > s.keep {
				if _, err := os.Stat(s.marker(r)); errors.Is(err, fs.ErrNotExist) && s.expired(r) && os.Remove(filepath.Join(s.dir, folder, info.Name())) == nil {
					continue
				}
			}
			size += onDisk(info.Size())
		}
		s.count(folder, size-before)
	}
}
