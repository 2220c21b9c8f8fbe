package isolate

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"
)

const (
	exitOK       = 0
	exitFailed   = 1 // the program's fault
	exitInternal = 2 // the sandbox's, or the caller's
)

// A report is how a command ended. Judges match its words, so they are isolate's.
type report struct {
	status  string // RE, SG, TO or XX; empty for success
	message string
	killed  bool // by the sandbox
	exited  bool
	code    int
	signal  int
	usage   *usage // nil if no program started
}

type usage struct {
	cpu, wall         time.Duration
	maxRSS            int64 // bytes
	voluntary, forced int64

	cg          bool
	cgMem       int64 // bytes
	outOfMemory bool
	sampled     bool // there was no cgroup, so the memory limit rested on sampling
}

func failure(err error) report { return report{status: "XX", message: err.Error()} }

func (r report) exitCode() int {
	switch r.status {
	case "":
		return exitOK
	case "XX":
		return exitInternal
	}
	return exitFailed
}

// line returns the status line, or nothing for a command that ran no program and did not fail.
func (r report) line() string {
	switch {
	case r.status != "":
		return oneLine(r.message) + "\n"
	case r.usage != nil:
		return "OK (" + decimal(r.usage.cpu) + " sec real, " + decimal(r.usage.wall) + " sec wall)\n"
	}
	return ""
}

// meta returns the text of the meta file.
func (r report) meta() string {
	var b strings.Builder
	put := func(present bool, key, value string) {
		if present {
			b.WriteString(key + ":" + value + "\n")
		}
	}
	whole := func(n int64) string { return strconv.FormatInt(n, 10) }
	ending := func() {
		put(r.exited, "exitcode", whole(int64(r.code)))
		put(r.signal != 0, "exitsig", whole(int64(r.signal)))
		put(r.status != "", "status", r.status)
		put(r.status != "", "message", oneLine(r.message))
		put(r.killed, "killed", "1")
	}
	if r.killed {
		ending()
	}
	if u := r.usage; u != nil {
		put(true, "time", decimal(u.cpu))
		put(true, "time-wall", decimal(u.wall))
		put(true, "max-rss", whole(u.maxRSS>>10))
		put(true, "csw-voluntary", whole(u.voluntary))
		put(true, "csw-forced", whole(u.forced))
		put(u.cg, "cg-mem", whole(u.cgMem>>10))
		put(u.cg && u.outOfMemory, "cg-oom-killed", "1")
		put(u.cg && u.sampled, "cg-sampled", "1")
	}
	if !r.killed {
		ending()
	}
	put(r.usage != nil, "tier", "container")
	return b.String()
}

func decimal(d time.Duration) string {
	ms := d.Milliseconds()
	return strconv.FormatInt(ms/1000, 10) + "." + strconv.FormatInt(1000+ms%1000, 10)[1:]
}

// oneLine escapes what could start another line of the meta file, or drive a terminal.
func oneLine(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || r == '\u2028' || r == '\u2029' {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// because words a failed system call as perror(3) does.
func because(err error, format string, args ...any) error {
	cause := err.Error()
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		cause = errno.Error()
		cause = strings.ToUpper(cause[:1]) + cause[1:]
	}
	return errors.New(fmt.Sprintf(format, args...) + ": " + cause)
}

// sentence makes an error of a message that is shown as it is.
type sentence string

func (s sentence) Error() string { return string(s) }

const (
	errNoBox = sentence("Box not found, did you run `isolate --init'?")
	errBusy  = sentence("This box is currently in use by another process")
)
