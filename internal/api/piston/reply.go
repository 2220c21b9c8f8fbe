package piston

import (
	"fmt"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/timed"
)

type reply struct {
	Language string `json:"language"`
	Version  string `json:"version"`
	Compile  *stage `json:"compile,omitempty"`
	// Run repeats Compile where that failed.
	Run *stage `json:"run"`
}

type stage struct {
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
	Output string `json:"output"`
	// One of Code and Signal is null, as are Status and Message after a success.
	Code    *int    `json:"code"`
	Signal  *string `json:"signal"`
	Status  *string `json:"status"`
	Message *string `json:"message"`
	// The usage is null for a compiler.
	CPU    *int64 `json:"cpu_time"`
	Wall   *int64 `json:"wall_time"`
	Memory *int64 `json:"memory"`
}

const sigkill = 9

func replyTo(out timed.Outcome, r runtime, compiled bool) reply {
	res, answer := out.Result, reply{Language: r.Language, Version: r.Version}
	if compiled {
		answer.Compile = &stage{Stderr: res.CompileOutput, Output: res.CompileOutput, Code: new(0)}
	}
	if res.Status == brig.CompileError {
		s := &stage{Stderr: res.Stderr, Output: res.Stderr}
		if strings.HasSuffix(res.Stderr, "brig: the compiler reached its cpu limit\n") {
			s.killed(sigkill, "TO", "Time limit exceeded")
		} else {
			s.exited(res.ExitCode)
		}
		answer.Compile, answer.Run = s, s
		return answer
	}
	s := &stage{
		Stdout: res.Stdout, Stderr: res.Stderr, Output: strings.ToValidUTF8(string(out.Both), "\uFFFD"),
		CPU: new(res.Usage.CPU.Milliseconds()), Wall: new(res.Usage.Wall.Milliseconds()), Memory: &res.Usage.MemoryBytes,
	}
	switch answer.Run = s; res.Status {
	case brig.OK, brig.Failed:
		s.exited(res.ExitCode)
	case brig.Signaled:
		s.killed(res.Signal, "SG", fmt.Sprint("Caught fatal signal ", res.Signal))
	case brig.CPULimit:
		s.killed(sigkill, "TO", "Time limit exceeded")
	case brig.WallLimit:
		s.killed(sigkill, "TO", "Time limit exceeded (wall clock)")
	case brig.OutputLimit:
		if len(res.Stderr) > len(res.Stdout) {
			s.killed(sigkill, "EL", "stderr length exceeded")
		} else {
			s.killed(sigkill, "OL", "stdout length exceeded")
		}
	default:
		s.killed(sigkill, "SG", "The run ended with "+string(res.Status))
	}
	return answer
}

func (s *stage) exited(code int) {
	if s.Code = &code; code != 0 {
		s.Status, s.Message = new("RE"), new(fmt.Sprint("Exited with error status ", code))
	}
}

func (s *stage) killed(signal int, status, message string) {
	// The numbers are Linux's, wherever the gateway runs.
	names := strings.Fields("HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS")
	name := fmt.Sprint(signal)
	if signal >= 1 && signal <= len(names) {
		name = names[signal-1]
	}
	s.Signal, s.Status, s.Message = new("SIG"+name), &status, &message
}
