//go:build amd64 || arm64

// Package seccomp holds the system calls that a sandbox may make, and compiles such lists to BPF.
package seccomp

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// A Policy says what becomes of each system call, by number. A call that it does not list fails with
// ENOSYS, which programs take for an older kernel; a call of another architecture kills the process.
type Policy map[uint32]Rule

// A Rule with no Errno allows its call. Otherwise the call fails unless one of the alternatives holds.
type Rule struct {
	Errno  unix.Errno
	Unless []All
	Why    string
}

// All holds if each of its checks does.
type All []Check

// A Check looks at the low 32 bits of an argument. Use it only where the kernel ignores the rest.
type Check struct {
	Arg int
	// Mask, if not zero, selects bits of the argument.
	Mask uint32
	// The argument must be one of Values or, with Not, none of them.
	Values []uint32
	Not    bool
}

// Allow adds calls with any arguments to the policy, and returns it.
func (p Policy) Allow(calls ...uint32) Policy {
	for _, call := range calls {
		p[call] = Rule{}
	}
	return p
}

// A Filter is a compiled policy.
type Filter []unix.SockFilter

// Offsets in struct seccomp_data, on a little-endian machine.
const (
	offsetCall = 0
	offsetArch = 4
	offsetArgs = 16
)

// A span gives all calls from first up to the next span the same code.
type span struct {
	first uint32
	code  Filter
}

// Compile makes a binary search over ranges of calls. The kernel runs a new filter once for every call
// number, so a linear chain would cost each sandbox milliseconds.
func (p Policy) Compile() Filter {
	unlisted := Rule{Errno: unix.ENOSYS}.compile()
	spans := append(make([]span, 0, 128), span{0, unlisted})
	calls := slices.AppendSeq(make([]uint32, 0, len(p)), maps.Keys(p))
	slices.Sort(calls)
	for _, call := range calls {
		if spans[len(spans)-1].first == call {
			spans = spans[:len(spans)-1]
		}
		if code := p[call].compile(); len(spans) == 0 || !slices.Equal(spans[len(spans)-1].code, code) {
			spans = append(spans, span{call, code})
		}
		spans = append(spans, span{call + 1, unlisted})
	}
	return search(append(make(Filter, 0, 512),
		load(offsetArch), jump(unix.BPF_JEQ, arch, 1, 0), ret(unix.SECCOMP_RET_KILL_PROCESS), load(offsetCall),
	), spans)
}

// search appends to one slice: a command that compiles once pays a page fault for each new size of allocation.
func search(code Filter, spans []span) Filter {
	if len(spans) == 1 {
		return append(code, spans[0].code...)
	}
	middle, at := len(spans)/2, len(code)
	code = search(code, spans[:middle])
	if low := len(code) - at; low <= 255 {
		code = slices.Insert(code, at, jump(unix.BPF_JGE, spans[middle].first, low, 0))
	} else {
		far := unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JA, K: uint32(low)}
		code = slices.Insert(code, at, jump(unix.BPF_JGE, spans[middle].first, 0, 1), far)
	}
	return search(code, spans[middle:])
}

var allow = Filter{{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}}

func (r Rule) compile() Filter {
	if r.Errno == 0 {
		return allow
	}
	var code Filter
	for _, all := range r.Unless {
		rest := Filter{ret(unix.SECCOMP_RET_ALLOW)}
		for _, check := range slices.Backward(all) {
			rest = append(check.compile(len(rest)), rest...)
		}
		code = append(code, rest...)
	}
	return append(code, ret(unix.SECCOMP_RET_ERRNO|uint32(r.Errno)))
}

// compile falls through if the check holds, and otherwise skips the next rest instructions.
func (c Check) compile(rest int) Filter {
	code := Filter{load(offsetArgs + 8*uint32(c.Arg))}
	if c.Mask != 0 {
		code = append(code, unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: c.Mask})
	}
	for i, value := range c.Values {
		switch left := len(c.Values) - 1 - i; {
		case c.Not:
			code = append(code, jump(unix.BPF_JEQ, value, left+rest, 0))
		case left > 0:
			code = append(code, jump(unix.BPF_JEQ, value, left, 0))
		default:
			code = append(code, jump(unix.BPF_JEQ, value, 0, rest))
		}
	}
	return code
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func ret(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

func jump(test uint16, value uint32, ifSo, ifNot int) unix.SockFilter {
	if max(ifSo, ifNot) > 255 {
		panic("seccomp: a rule is too long for a BPF jump")
	}
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(ifSo), Jf: uint8(ifNot)}
}
