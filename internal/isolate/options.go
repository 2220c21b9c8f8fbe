package isolate

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

var flags = []flag{
	{long: "init"},
	{long: "run"},
	{long: "cleanup"},
	{long: "check-config"},
	{long: "print-cg-root"},
	{long: "version"},
	{long: "help", extra: true},

	{long: "box-id", short: 'b', arity: needsValue},
	{long: "wait"},
	{long: "meta", short: 'M', arity: needsValue},
	{long: "silent", short: 's'},
	{long: "verbose", short: 'v'},
	{long: "as-uid", arity: needsValue},
	{long: "as-gid", arity: needsValue},

	{long: "time", short: 't', arity: needsValue},
	{long: "wall-time", short: 'w', arity: needsValue},
	{long: "extra-time", short: 'x', arity: needsValue},
	{long: "mem", short: 'm', arity: needsValue},
	{long: "stack", short: 'k', arity: needsValue},
	{long: "open-files", short: 'n', arity: needsValue},
	{long: "fsize", short: 'f', arity: needsValue},
	{long: "core", arity: needsValue},
	{long: "quota", short: 'q', arity: needsValue},
	{long: "processes", short: 'p', arity: mayHaveValue},
	{long: "cg"},
	{long: "cg-mem", arity: needsValue},
	{long: "cg-timing", extra: true},
	{long: "no-cg-timing", extra: true},

	{long: "stdin", short: 'i', arity: needsValue},
	{long: "stdout", short: 'o', arity: needsValue},
	{long: "stderr", short: 'r', arity: needsValue},
	{long: "stderr-to-stdout"},
	{long: "chdir", short: 'c', arity: needsValue},
	{long: "dir", short: 'd', arity: needsValue},
	{long: "no-default-dirs", short: 'D'},
	{long: "env", short: 'E', arity: needsValue},
	{long: "full-env", short: 'e'},

	{long: "share-net"},
	{long: "inherit-fds"},
	{long: "tty-hack"},
	{long: "special-files"},
	{long: "syscalls", arity: needsValue, extra: true},
}

// kilobytes are units of 1024 bytes.
type kilobytes uint32

func (k kilobytes) bytes() int64 { return int64(k) << 10 }

// options is a command line. A limit of zero is no limit, except for core.
type options struct {
	command string // the long name of the flag that chose it
	argv    []string

	box          uint32
	wait, silent bool
	verbose      int
	meta         string
	asUID, asGID *uint32

	cpu, wall, extra                  time.Duration
	mem, stack, fileSize, core, cgMem kilobytes
	openFiles, processes              uint32
	quota                             quota
	cg, cgTiming, noCgTiming          bool

	stdin, stdout, stderr, chdir string
	stderrToStdout               bool
	dirs                         dirRules
	noDefaultDirs                bool
	env                          []string
	fullEnv                      bool

	shareNet, inheritFDs, ttyHack, specialFiles bool
	syscalls                                    *uint32
}

type quota struct {
	blocks kilobytes
	inodes uint32
}

// parseOptions returns what it had read also when it fails, so that the failure can reach the meta file.
func parseOptions(args []string, inOrder bool) (*options, error) {
	o := &options{openFiles: 64, processes: 1, dirs: defaultDirs()}
	var err error
	o.argv, err = getopt(args, flags, inOrder, func(f flag, value string, given bool) error {
		if err := o.set(f.long, value, given); err != nil {
			return fmt.Errorf("--%s: %w", f.long, err)
		}
		return nil
	})
	if err != nil {
		return o, err
	}
	return o, o.check()
}

func (o *options) set(name, value string, given bool) (err error) {
	switch name {
	case "init", "run", "cleanup", "check-config", "print-cg-root", "version", "help":
		if o.command != "" && o.command != name {
			return fmt.Errorf("give one command at a time, and --%s came first", o.command)
		}
		o.command = name
	case "box-id":
		o.box, err = number(value, math.MaxInt32)
	case "wait":
		o.wait = true
	case "meta":
		o.meta, err = fileName(value)
	case "silent":
		o.silent = true
	case "verbose":
		o.verbose++
	case "as-uid":
		o.asUID = new(uint32)
		*o.asUID, err = number(value, maxID)
	case "as-gid":
		o.asGID = new(uint32)
		*o.asGID, err = number(value, maxID)
	case "time":
		o.cpu, err = seconds(value)
	case "wall-time":
		o.wall, err = seconds(value)
	case "extra-time":
		o.extra, err = seconds(value)
	case "mem":
		o.mem, err = size(value)
	case "stack":
		o.stack, err = size(value)
	case "open-files":
		o.openFiles, err = number(value, math.MaxInt32)
	case "fsize":
		o.fileSize, err = size(value)
	case "core":
		o.core, err = size(value)
	case "quota":
		o.quota, err = parseQuota(value)
	case "processes":
		if o.processes = 0; given {
			o.processes, err = number(value, math.MaxInt32)
		}
	case "cg":
		o.cg = true
	case "cg-mem":
		o.cgMem, err = size(value)
	case "cg-timing":
		o.cgTiming, o.noCgTiming = true, false
	case "no-cg-timing":
		o.cgTiming, o.noCgTiming = false, true
	case "stdin":
		o.stdin, err = fileName(value)
	case "stdout":
		o.stdout, err = fileName(value)
	case "stderr":
		o.stderrToStdout = false
		o.stderr, err = fileName(value)
	case "stderr-to-stdout":
		o.stderr, o.stderrToStdout = "", true
	case "chdir":
		o.chdir, err = fileName(value)
	case "dir":
		err = o.dirs.add(value)
	case "no-default-dirs":
		o.noDefaultDirs = true
	case "env":
		if value == "" || value[0] == '=' {
			return fmt.Errorf("%q names no variable: write NAME, NAME=VALUE or NAME=", value)
		}
		o.env = append(o.env, value)
	case "full-env":
		o.fullEnv = true
	case "share-net":
		o.shareNet = true
	case "inherit-fds":
		o.inheritFDs = true
	case "tty-hack":
		o.ttyHack = true
	case "special-files":
		o.specialFiles = true
	case "syscalls":
		o.syscalls = new(uint32)
		*o.syscalls, err = number(value, math.MaxUint32)
	}
	return err
}

func (o *options) check() error {
	switch {
	case o.command == "":
		return errors.New("no command: give --init, --run or --cleanup")
	case o.command == "run" && len(o.argv) == 0:
		return errors.New("--run needs a program: isolate --run -- ./program")
	case o.command != "run" && len(o.argv) > 0:
		return fmt.Errorf("--%s takes no program, but %q was given", o.command, o.argv[0])
	case !o.cg && (o.cgMem != 0 || o.cgTiming):
		return errors.New("--cg-mem and --cg-timing need --cg")
	case (o.asUID == nil) != (o.asGID == nil):
		return errors.New("--as-uid and --as-gid go together")
	}
	return nil
}

// maxID is the largest uid or gid: the kernel reads the next one as "leave it as it is".
const maxID = math.MaxUint32 - 1

func number(text string, most uint32) (uint32, error) {
	n, err := strconv.ParseUint(strings.TrimPrefix(text, "+"), 10, 32)
	if err != nil || n > uint64(most) {
		return 0, fmt.Errorf("%q is not a whole number from 0 to %d", text, most)
	}
	return uint32(n), nil
}

func size(text string) (kilobytes, error) {
	n, err := number(text, math.MaxUint32)
	if err != nil {
		err = fmt.Errorf("%w (sizes are in kilobytes, without a unit)", err)
	}
	return kilobytes(n), err
}

func seconds(text string) (time.Duration, error) {
	const most = 1_000_000_000
	s, err := strconv.ParseFloat(text, 64)
	if err != nil || !(s >= 0 && s <= most) {
		return 0, fmt.Errorf("%q is not a number of seconds from 0 to %d, such as 1.5", text, most)
	}
	d := time.Duration(math.Round(s * float64(time.Second)))
	if s > 0 {
		d = max(d, 1) // zero would lift the limit
	}
	return d, nil
}

func fileName(text string) (string, error) {
	if text == "" {
		return "", errors.New("the name is empty")
	}
	return text, nil
}

func parseQuota(text string) (q quota, err error) {
	blocks, inodes, ok := strings.Cut(text, ",")
	if !ok {
		return q, fmt.Errorf("%q is not BLOCKS,INODES", text)
	}
	if q.blocks, err = size(blocks); err == nil {
		q.inodes, err = number(inodes, math.MaxUint32)
	}
	return q, err
}
