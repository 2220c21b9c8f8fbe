//go:build linux && (amd64 || arm64)

// Package script runs lists of system calls in a process that has no Go runtime.
//
// A Go program cannot do much between fork and exec, and starting a second Go program costs more than a
// whole sandbox. So the steps are laid out as records in memory, and a loop of some thirty instructions,
// which needs no stack, makes the calls and follows their branches. A step whose result has nowhere to go
// writes a Report to a descriptor and ends the process: a script cannot fail open.
package script

import (
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A record is one step as the loop reads it; the assembly files take its offsets from go_asm.h.
// A branch holds the address of the next record, or zero to report and exit.
type record struct {
	call     uintptr
	args     [6]uintptr
	want     uintptr
	onWant   uintptr
	onZero   uintptr
	onMore   uintptr
	onError  uintptr
	reportFD uintptr
	id       uintptr // id and result are the Report
	result   uintptr //nolint:unused // the loop writes it
}

const recordSize = unsafe.Sizeof(record{})

// A Report is what a step that failed writes.
type Report struct {
	// ID is the step's address.
	ID     uint64
	Result int64
}

// A Script is steps and their data, laid out for the address at which they will run.
type Script struct {
	// ReportFD is where the steps added from now on report.
	ReportFD int

	base   uintptr
	memory []byte
	steps  []*Step
	spare  []Step // steps are allocated in blocks
}

// New starts a script whose first step will be at base.
func New(base uintptr) *Script {
	return &Script{base: base, memory: make([]byte, recordSize, 4096)}
}

// Grow makes room for a script of about that many bytes.
func (s *Script) Grow(size int) { s.memory = slices.Grow(s.memory, size) }

// A Label is a place in a script. Branches may name it before Mark places it.
type Label struct{ step int }

// Next and Fail are where a step goes by default: after success, and after an error.
var Next, Fail = new(Label), new(Label)

const returnAddress = 1

// Return ends a script that runs in Callable.
var Return = At(returnAddress)

// At is the first step of another script, in the same memory.
func At(address uintptr) *Label { return &Label{step: -int(address)} }

// A Step is one system call.
type Step struct {
	record
	what, object                    string
	onWant, onZero, onMore, onError *Label
}

// Call adds a step. what and object say what it does, for its error.
func (s *Script) Call(what, object string, call uintptr, args ...uintptr) *Step {
	if len(s.spare) == 0 {
		s.spare = make([]Step, 24)
	}
	step := &s.spare[0]
	*step, s.spare = Step{what: what, object: object, onWant: Next, onZero: Next, onMore: Next, onError: Fail}, s.spare[1:]
	step.call, step.reportFD, step.id = call, uintptr(s.ReportFD), s.base
	copy(step.args[:], args)
	step.want = 1 << 63 // no call returns this
	if len(s.steps) > 0 {
		step.id = s.Space(recordSize)
	}
	s.steps = append(s.steps, step)
	return step
}

// Mark places a label at the next step to be added.
func (s *Script) Mark(l *Label) *Label {
	l.step = len(s.steps) + 1
	return l
}

// On branches if the call returns exactly result.
func (st *Step) On(result int, to *Label) *Step {
	st.want, st.onWant = uintptr(result), to
	return st
}

// OnErrno branches if the call fails with errno. It replaces On.
func (st *Step) OnErrno(errno unix.Errno, to *Label) *Step { return st.On(-int(errno), to) }

// OnZero branches if the call returns zero.
func (st *Step) OnZero(to *Label) *Step { st.onZero = to; return st }

// OnMore branches if the call returns more than zero.
func (st *Step) OnMore(to *Label) *Step { st.onMore = to; return st }

// OnError branches if the call fails.
func (st *Step) OnError(to *Label) *Step { st.onError = to; return st }

// Then branches if the call succeeds.
func (st *Step) Then(to *Label) *Step { return st.OnZero(to).OnMore(to) }

// Expect fails unless the call returns exactly result.
func (st *Step) Expect(result int) *Step { return st.On(result, Next).Then(Fail) }

// ID is the step's identity in a Report.
func (st *Step) ID() uint64 { return uint64(st.id) }

// Report returns the address of the step's Report, as the step's latest call left it.
func (st *Step) Report() uintptr { return st.id + unsafe.Offsetof(st.id) }

// Space reserves zeroed memory, and returns its address.
func (s *Script) Space(size uintptr) uintptr {
	address := s.base + uintptr(len(s.memory))
	s.memory = append(s.memory, make([]byte, (size+7)&^7)...)
	return address
}

// Bytes places data, followed by a NUL, and returns its address.
func (s *Script) Bytes(data []byte) uintptr {
	address := s.Space(uintptr(len(data)) + 1)
	copy(s.memory[address-s.base:], data)
	return address
}

// String places a C string.
func (s *Script) String(text string) uintptr {
	return s.Bytes(unsafe.Slice(unsafe.StringData(text), len(text)))
}

// Words places 64-bit words, such as a kernel structure that holds addresses.
func (s *Script) Words(words ...uintptr) uintptr {
	address := s.Space(uintptr(8 * len(words)))
	for i, word := range words {
		binary.NativeEndian.PutUint64(s.memory[address-s.base+uintptr(8*i):], uint64(word))
	}
	return address
}

// Strings places a NULL-terminated array of C strings.
func (s *Script) Strings(texts []string) uintptr {
	addresses := make([]uintptr, len(texts)+1)
	for i, text := range texts {
		addresses[i] = s.String(text)
	}
	return s.Words(addresses...)
}

// Value places a structure that holds no Go pointers.
func Value[T any](s *Script, value T) uintptr { return s.Bytes(Memory(&value)) }

// Memory returns the bytes of a structure.
func Memory[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// Link resolves the branches, and returns the script's memory. Running off the end is a failure.
func (s *Script) Link() []byte {
	for i, st := range s.steps {
		resolve := func(l *Label) uintptr {
			switch {
			case l == Fail, l == Next && i+1 == len(s.steps):
				return 0
			case l == Next:
				return s.steps[i+1].id
			case l.step < 0:
				return uintptr(-l.step)
			}
			return s.steps[l.step-1].id
		}
		r := st.record
		r.onWant, r.onZero, r.onMore, r.onError = resolve(st.onWant), resolve(st.onZero), resolve(st.onMore), resolve(st.onError)
		copy(s.memory[st.id-s.base:], Memory(&r))
	}
	return s.memory
}

// Explain says which step a report is about, and how it failed. err is nil if it came from another script.
func (s *Script) Explain(r Report) (what, object string, err error) {
	for _, st := range s.steps {
		if st.ID() != r.ID {
			continue
		}
		if r.Result < 0 {
			return st.what, st.object, unix.Errno(-r.Result)
		}
		return st.what, st.object, fmt.Errorf("unexpected result %d", r.Result)
	}
	return "", "", nil
}

// Steps returns the steps so far.
func (s *Script) Steps() []*Step { return s.steps }

// Break makes a step fail, to test what follows a failure.
func (st *Step) Break() { st.call = 1 << 20 }

// What returns the step's description.
func (st *Step) What() string { return st.what }

// Arg returns one of the step's arguments.
func (st *Step) Arg(i int) uintptr { return st.args[i] }

// ArgAddress returns where one of the step's arguments is, while the script runs.
func (st *Step) ArgAddress(i uintptr) uintptr { return st.id + unsafe.Offsetof(st.args) + 8*i }
