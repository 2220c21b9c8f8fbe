// Package exam has a program control a simulated world, and grades it.
//
//	res, err := exam.Run(ctx, runner, exam.Named("cartpole"), exam.Submission{
//		Request: brig.Request{Language: "python", Code: controller},
//	})
//	if err != nil { ... } // brig could not do its job
//	fmt.Println(res.Passed, res.Fingerprint, res.Tier)
//
// Only the controller is in the sandbox. It reads a line and answers a line each tick. The simulator, with
// the scenario and the grader, is WebAssembly that runs outside, so the same answers give the same
// trajectory on any machine. docs/how-to/exams.md is the manual.
package exam

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dsse"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/grading/simulator"
)

//go:embed simulators/*.wasm simulators/*.txt
var simulators embed.FS

// compiled maps a shipped exam's name to a func() (*simulator.Module, error) that compiles it once.
var compiled sync.Map

// An Exam is a simulator and its task. It is safe for concurrent use.
type Exam struct {
	name, task string
	module     []byte // nil where only a daemon can know the name
	own        bool   // the module is the user's
}

// Names lists the exams that brig ships.
func Names() []string { return []string{"cartpole", "cartpole-swingup", "lander"} }

// Named returns a shipped exam, or stands for one that a daemon's operator has added. Run reports a name
// that is neither as brig.ErrNotFound.
func Named(name string) *Exam {
	e := &Exam{name: name}
	if slices.Contains(Names(), name) {
		e.module, _ = simulators.ReadFile("simulators/" + name + ".wasm")
		task, _ := simulators.ReadFile("simulators/" + name + ".txt")
		e.task = string(task)
	}
	return e
}

// New returns an exam with a simulator of your own, which each run compiles in a limited worker process.
func New(name string, module []byte, task string) (*Exam, error) {
	switch {
	case !validName(name):
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%.80q cannot name an exam: use up to 64 letters, digits, - and _", name)
	case slices.Contains(Names(), name):
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%q is the name of an exam that brig ships: choose another", name)
	case len(module) > simulator.MaxModuleBytes:
		return nil, fault.Refuse(brig.ErrTooLarge, "the simulator of %s is larger than %s", name, units.Size(simulator.MaxModuleBytes))
	case !bytes.HasPrefix(module, []byte("\x00asm")):
		return nil, fault.Refuse(brig.ErrInvalidRequest, "the simulator of %s is not a WebAssembly module: docs/how-to/exams.md shows how to build one", name)
	}
	return &Exam{name: name, task: task, module: bytes.Clone(module), own: true}, nil
}

// Load is New for the file NAME.wasm, with the task in NAME.txt beside it if there is one.
func Load(path string) (*Exam, error) {
	module, err := readFile(path)
	if err != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "reading the simulator: %w", err)
	}
	stem := strings.TrimSuffix(path, filepath.Ext(path))
	task, err := readFile(stem + ".txt")
	if err == nil {
		task, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), task)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "reading the task: %w", err)
	}
	return New(filepath.Base(stem), module, strings.ReplaceAll(string(task), "\r\n", "\n"))
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, simulator.MaxModuleBytes+1))
}

func validName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	return name != "" && len(name) <= 64 && strings.Trim(name, allowed) == ""
}

// Name returns the exam's name.
func (e *Exam) Name() string { return e.name }

// Task returns the text to give whoever writes a controller. It is empty for a daemon's own exam.
func (e *Exam) Task() string { return e.task }

// SHA256 returns the digest of the simulator, in hex. It is empty for a daemon's own exam.
func (e *Exam) SHA256() string {
	if e.module == nil {
		return ""
	}
	return dsse.Sum(e.module)
}

func (e *Exam) unknown() error {
	return fault.Hint(fault.Refuse(brig.ErrNotFound, "there is no exam %.80q", e.name), "brig ships %s", strings.Join(Names(), ", "))
}

// episode returns a simulator that has not been started.
func (e *Exam) episode(ctx context.Context) (simulator.Simulator, error) {
	if e.own {
		return simulator.Confined(ctx, e.module)
	}
	once, _ := compiled.LoadOrStore(e.name, sync.OnceValues(func() (*simulator.Module, error) { return simulator.Compile(e.module) }))
	module, err := once.(func() (*simulator.Module, error))()
	if err != nil {
		return nil, err
	}
	return module.New(), nil
}
