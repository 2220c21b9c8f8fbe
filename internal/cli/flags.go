package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/units"
)

// bindLimits adds the named limit flags, such as "cpu" and "memory", or with no names all of them.
// A limit that is not given stays zero.
func bindLimits(flags *pflag.FlagSet, l *brig.Limits, names ...string) {
	for _, limit := range []struct {
		name  string
		value any
		usage string
	}{
		{"cpu", &l.CPU, "CPU time of the whole process tree, such as 1.5s"},
		{"extra-cpu", &l.ExtraCPU, "grace past --cpu before the kill, to measure an overrun"},
		{"wall", &l.Wall, "time by the clock"},
		{"memory", (*units.Size)(&l.MemoryBytes), "resident memory, such as 256MiB"},
		{"processes", &l.Processes, "at most `N` processes and threads at once"},
		{"disk", (*units.Size)(&l.DiskBytes), "all files together"},
		{"output", (*units.Size)(&l.OutputBytes), "stdout and stderr together; past it the program is stopped"},
		{"keep", (*units.Size)(&l.KeepBytes), "how much of each stream a result holds"},
		{"stack", (*units.Size)(&l.StackBytes), "the stack of each process"},
		{"open-files", &l.OpenFiles, "at most `N` open files in each process"},
		{"file-size", (*units.Size)(&l.FileBytes), "the size of any one file"},
	} {
		if len(names) > 0 && !slices.Contains(names, limit.name) {
			continue
		}
		switch value := limit.value.(type) {
		case *time.Duration:
			flags.Var((*timeFlag)(value), limit.name, limit.usage)
		case *units.Size:
			flags.Var(value, limit.name, limit.usage)
		case *int64:
			flags.Var((*countFlag)(value), limit.name, limit.usage)
		}
	}
}

type timeFlag time.Duration

func (f *timeFlag) Set(text string) error {
	var t units.Time
	err := t.Set(text)
	*f = timeFlag(t.Duration)
	return err
}

func (f *timeFlag) String() string {
	if *f == 0 {
		return "0"
	}
	return time.Duration(*f).String()
}

func (*timeFlag) Type() string { return "time" }

type countFlag int64

func (f *countFlag) Set(text string) error {
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return fmt.Errorf("%q is not a count: write a whole number, like 16", text)
	}
	*f = countFlag(n)
	return nil
}

func (f *countFlag) String() string { return strconv.FormatInt(int64(*f), 10) }

func (*countFlag) Type() string { return "count" }

// parseEnv reads the values of --env.
func parseEnv(pairs []string) (map[string]string, error) {
	env := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, fault.Refuse(brig.ErrInvalidRequest, "--env %q has no value: write it as NAME=VALUE", pair)
		}
		env[name] = value
	}
	return env, nil
}
