package isolate

import (
	"fmt"
	"strings"
)

type arity int

const (
	noValue arity = iota
	needsValue
	mayHaveValue // only when attached: -p5, --processes=5
)

type flag struct {
	long  string
	short byte
	arity arity
	// extra marks a flag that isolate 2.6 lacks. It never makes one of that version's abbreviations ambiguous.
	extra bool
}

// getopt reads a command line as GNU getopt_long does, calls found for each flag in turn, and returns the operands.
// With inOrder, flags end at the first operand.
func getopt(args []string, flags []flag, inOrder bool, found func(f flag, value string, given bool) error) ([]string, error) {
	var operands []string
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		deliver := func(f flag, spelled, value string, given bool) error {
			switch {
			case given && f.arity == noValue:
				return fmt.Errorf("%s takes no value", spelled)
			case !given && f.arity == needsValue:
				if len(args) == 0 {
					return fmt.Errorf("%s needs a value", spelled)
				}
				value, given, args = args[0], true, args[1:]
			}
			return found(f, value, given)
		}
		switch {
		case arg == "--":
			return append(operands, args...), nil
		case strings.HasPrefix(arg, "--"):
			name, value, given := strings.Cut(arg[2:], "=")
			f, err := longFlag(flags, name)
			if err == nil {
				err = deliver(f, "--"+f.long, value, given)
			}
			if err != nil {
				return nil, err
			}
		case len(arg) > 1 && arg[0] == '-':
			for cluster := arg[1:]; cluster != ""; {
				f, err := shortFlag(flags, cluster[0])
				if err != nil {
					return nil, err
				}
				value := ""
				if cluster = cluster[1:]; f.arity != noValue {
					value, cluster = cluster, ""
				}
				if err := deliver(f, "-"+string(f.short), value, value != ""); err != nil {
					return nil, err
				}
			}
		case inOrder:
			return append([]string{arg}, args...), nil
		default:
			operands = append(operands, arg)
		}
	}
	return operands, nil
}

func shortFlag(flags []flag, letter byte) (flag, error) {
	for _, f := range flags {
		if f.short == letter && letter != 0 {
			return f, nil
		}
	}
	return flag{}, fmt.Errorf("unknown option %q (a program's own options go after --)", []byte{'-', letter})
}

func longFlag(flags []flag, prefix string) (flag, error) {
	var matches, extras []flag
	for _, f := range flags {
		switch {
		case f.long == prefix:
			return f, nil
		case !strings.HasPrefix(f.long, prefix):
		case f.extra:
			extras = append(extras, f)
		default:
			matches = append(matches, f)
		}
	}
	if matches == nil {
		matches = extras
	}
	if len(matches) == 1 {
		return matches[0], nil
	}
	if matches == nil || prefix == "" {
		return flag{}, fmt.Errorf("unknown option %q (a program's own options go after --)", "--"+prefix)
	}
	names := make([]string, len(matches))
	for i, f := range matches {
		names[i] = "--" + f.long
	}
	return flag{}, fmt.Errorf("--%s is ambiguous: it begins %s", prefix, strings.Join(names, ", "))
}
