// Package problem reads contest problems, in whatever layout, into one form: a manifest that names each
// file by its SHA-256.
package problem

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/grading/compare"
)

// Version is the newest version of the manifest. A problem is given the oldest that can hold it, so that it keeps
// its digest from one release to the next.
const Version = 2

// leastVersion is 2 for a problem with a score, or of another kind of task than version 1 knows.
func (m *Manifest) leastVersion() int {
	if m.Scoring != nil || !reflect.ValueOf(m.Task).IsZero() ||
		slices.ContainsFunc(m.judges(), func(p Program) bool { return p.Convention == CMS }) ||
		slices.ContainsFunc(m.Tests, func(t Test) bool { return t.Worth != Worth{} || t.Output != "" || t.OnlyOutput || t.Static }) {
		return 2
	}
	return 1
}

// A Manifest is all that decides a verdict. A zero limit stands for the judge's default.
type Manifest struct {
	Version       int    `json:"version"`
	Limits        Limits `json:"limits,omitzero"`
	CheckerLimits Limits `json:"checker_limits,omitzero"`
	CodeBytes     int64  `json:"code_bytes,omitempty"`
	// Languages, if any, are the only ones allowed.
	Languages []string `json:"languages,omitempty"`
	// Include holds files to put beside a solution, by its language or else under "default". They replace the
	// submission's files of the same names. Those in the solution's language are compiled with it.
	Include map[string][]File `json:"include,omitempty"`
	// Timing gives the time limit where Limits has none.
	Timing *Timing `json:"timing,omitempty"`

	Task    Task     `json:"task,omitzero"`
	Scoring *Scoring `json:"scoring,omitempty"`

	Interactor *Program `json:"interactor,omitempty"`
	// Checkers must all accept. After an interactor, they are given what it wrote to its output file.
	Checkers []Program `json:"checkers,omitempty"`
	// Passes, above zero, is how often a validator may have the solution run.
	Passes int    `json:"passes,omitempty"`
	Tests  []Test `json:"tests"`
	Unit   *Unit  `json:"unit,omitempty"`
	Work   *Work  `json:"work,omitempty"`
	// Notes tell the user of what the judge leaves aside.
	Notes []string `json:"notes,omitempty"`
}

// Limits are those that a problem can state.
type Limits struct {
	CPU         time.Duration `json:"cpu_ns,omitempty"`
	Wall        time.Duration `json:"wall_ns,omitempty"`
	MemoryBytes int64         `json:"memory_bytes,omitempty"`
	OutputBytes int64         `json:"output_bytes,omitempty"`
}

// Timing derives a time limit: the slowest run that must be in time, times Multiplier, rounded up to Resolution.
type Timing struct {
	// Accepted are the legacy format's submissions, each of which must pass every test.
	Accepted   []Program     `json:"accepted"`
	Examples   []Example     `json:"examples,omitempty"`
	Multiplier float64       `json:"multiplier"`
	Resolution time.Duration `json:"resolution_ns"`
	// Margin is how many times the limit a submission must need, where it must be too slow.
	Margin float64 `json:"margin,omitempty"`
}

// An Example is one of the jury's submissions, and the tests, by index, on which it bounds the time limit.
type Example struct {
	Program
	// Right is set if it must pass every test.
	Right bool `json:"right,omitempty"`
	// It must be in time on each of Lower, and too slow on one at least of each list in Upper.
	Lower []int   `json:"lower,omitempty"`
	Upper [][]int `json:"upper,omitempty"`
}

// All returns the accepted submissions and the examples, for a problem of so many tests.
func (t *Timing) All(tests int) (all []Example) {
	every := make([]int, tests)
	for i := range every {
		every[i] = i
	}
	for _, p := range t.Accepted {
		all = append(all, Example{Program: p, Right: true, Lower: every})
	}
	return append(all, t.Examples...)
}

// A Test is one input and how its output is judged.
type Test struct {
	Name   string `json:"name"`
	Input  Sum    `json:"input"`
	Answer Sum    `json:"answer"`
	// Compare, if set, is applied before any checker.
	Compare     *compare.Rules `json:"compare,omitempty"`
	CheckerArgs []string       `json:"checker_args,omitempty"`
	// Args and Files go to the solution.
	Args  []string `json:"args,omitempty"`
	Files []File   `json:"files,omitempty"`
	// FullFeedback is set if the test is no secret to a contestant who fails it, and Hint is for one who does.
	FullFeedback bool   `json:"full_feedback,omitempty"`
	Hint         string `json:"hint,omitempty"`
	// Worth counts where the problem has Scoring.
	Worth Worth `json:"worth,omitzero"`
	// Output is the name of the test's file in an output-only submission. A file named after the test serves too.
	Output string `json:"output,omitempty"`
	// OnlyOutput is set where the solution is not run even if no such file is given.
	OnlyOutput bool `json:"only_output,omitempty"`
	// Static is set where the static validator is run, with CheckerArgs, and the solution is not.
	Static bool `json:"static,omitempty"`
}

// A Sum names some content by its SHA-256, in hex.
type Sum string

func sum(data []byte) Sum {
	s := sha256.Sum256(data)
	return Sum(hex.EncodeToString(s[:]))
}

// A File is content with a name.
type File struct {
	Path       string `json:"path"`
	Content    Sum    `json:"content"`
	Executable bool   `json:"executable,omitempty"`
}

// A Problem is a manifest and the means to read its content. It is safe for concurrent use.
type Problem struct {
	Manifest
	// Digest is the SHA-256 of the manifest's JSON, and so covers every file.
	Digest Sum
	// Solutions are the package's own submissions.
	Solutions []Solution

	json    []byte
	content map[Sum]source
	closer  io.Closer
}

// A source is a file, and what makes it into the content.
type source struct {
	entry
	clean cleaner
	bytes int64 // of the content
}

// Open reads a folder or an archive of one.
func Open(name string, s Settings) (*Problem, error) { return openWith(name, s, nil) }

func openWith(name string, s Settings, g *generator) (*Problem, error) {
	t, closer, err := openTree(name)
	if err != nil {
		return nil, asRefusal(err)
	}
	p, err := loadWith(t, s, g)
	if err != nil {
		closer.Close()
		return nil, asRefusal(err)
	}
	p.closer = closer
	return p, nil
}

// asRefusal takes an error that is of no kind yet to be the problem's fault.
func asRefusal(err error) error {
	if _, ok := errors.AsType[*brig.Error](err); ok {
		return fault.Before(err)
	}
	return fault.Refuse(brig.ErrInvalidRequest, "reading the problem: %w", err)
}

// A loader builds a Problem from a tree.
type loader struct {
	*Problem
	tree tree
	// hashed counts the bytes read, which links can multiply.
	hashed int64
	// constants replaces a package's {{names}} in programs and settings.
	constants cleaner
	// used holds the names of the entries that have had their say.
	used map[string]bool
	// stated is the problem's judge.toml.
	stated settingsFile
	// whole is the folder or archive, of which tree is the problem's part.
	whole tree
	// generator is nil where nothing may run.
	generator *generator
}

func newLoader(t tree) *loader {
	return &loader{Problem: &Problem{content: map[Sum]source{}}, tree: t, constants: asIs, used: map[string]bool{}}
}

func load(t tree, s Settings) (*Problem, error) { return loadWith(t, s, nil) }

func loadWith(t tree, s Settings, g *generator) (_ *Problem, err error) {
	l := newLoader(t.root())
	l.whole, l.generator = t, g
	if _, ok := l.tree[manifestName]; ok {
		if s != (Settings{}) {
			return nil, errors.New("a stored problem cannot be given other settings: use the folder that it was made from")
		}
		return l.Problem, l.stored()
	}
	if s, err = l.settings(s); err != nil {
		return nil, err
	}
	if read := l.tree.reader(); read != nil {
		err = read(l, s)
	} else {
		err = l.folder(s)
	}
	if err == nil {
		err = l.applyStated()
	}
	if err == nil {
		err = l.seal()
	}
	if err != nil {
		return nil, err
	}
	return l.Problem, nil
}

// reader returns what reads a package, or nil for a folder of tests.
func (t tree) reader() func(*loader, Settings) error {
	_, polygon := t.find(polygonName)
	_, cms := t.find(cmsName)
	switch {
	case t.isPackage():
		return (*loader).kattis
	case polygon:
		return (*loader).polygon
	case cms:
		return (*loader).cms
	}
	return nil
}

// seal checks the finished manifest, and gives the problem its digest.
func (l *loader) seal() (err error) {
	if err := cmp.Or(l.validate(), l.weigh()); err != nil {
		return err
	}
	l.Version = l.leastVersion()
	if l.json, err = json.Marshal(l.Manifest); len(l.json) > maxManifestBytes {
		return tooLarge("the list of the problem's tests and settings", maxManifestBytes)
	}
	l.Digest = sum(l.json)
	return err
}

// add makes a file part of the problem.
func (l *loader) add(e entry, clean cleaner) (Sum, error) {
	data, err := source{entry: e, clean: clean}.read()
	if err != nil {
		return "", err
	}
	if l.hashed += max(e.size, int64(len(data))); l.hashed > maxTotalBytes {
		return "", tooLarge("the problem's content", maxTotalBytes)
	}
	s := sum(data)
	l.content[s], l.used[e.name] = source{e, clean, int64(len(data))}, true
	return s, nil
}

// spend counts work other than reading, in bytes that take as long to hash.
func (l *loader) spend(cost int) error {
	if l.hashed += int64(cost); l.hashed > maxTotalBytes {
		return fault.New(brig.ErrTooLarge, "the problem's settings take too long to apply: use fewer patterns")
	}
	return nil
}

// addAll adds every file of a tree.
func (l *loader) addAll(t tree, clean cleaner) (files []File, err error) {
	for _, name := range t.names() {
		f := File{Path: name, Executable: t[name].executable}
		if f.Content, err = l.add(t[name], clean); err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}

func (s source) read() ([]byte, error) {
	data, err := s.entry.read(maxFileBytes)
	if err != nil {
		return nil, err
	}
	if data, err = s.clean(data); err != nil {
		return nil, fmt.Errorf("%s: %w", s.name, err)
	}
	return data, nil
}

// Read returns some of the problem's content. What was changed since Open is an error, because the
// Digest would no longer describe it.
func (p *Problem) Read(s Sum) ([]byte, error) {
	from := p.content[s]
	data, err := from.read()
	if err == nil && sum(data) != s {
		err = fmt.Errorf("%s has changed since the problem was read: read it again", from.name)
	}
	return data, err
}

// ReadFiles returns files as a request takes them.
func (p *Problem) ReadFiles(files []File) ([]brig.File, error) {
	out := make([]brig.File, len(files))
	for i, f := range files {
		data, err := p.Read(f.Content)
		if err != nil {
			return nil, err
		}
		out[i] = brig.File{Path: f.Path, Bytes: data, Executable: f.Executable}
	}
	return out, nil
}

// Close releases the folder or archive.
func (p *Problem) Close() error { return p.closer.Close() }

func extension(name string) string { return strings.ToLower(path.Ext(name)) }

func stem(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }
