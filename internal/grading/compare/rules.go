// Package compare checks a program's output against an answer, as the output arrives.
package compare

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
)

// A Unit is what is compared at a time.
type Unit string

// The units.
const (
	Tokens Unit = ""       // whitespace only separates
	Spaced Unit = "spaced" // tokens, and the whitespace between them
	Lines  Unit = "lines"  // all but the blanks that end a line or the file
	Words  Unit = "words"  // the tokens of each line
	Bytes  Unit = "bytes"
)

// Rules say when an output is right. They are part of a stored problem.
type Rules struct {
	Unit     Unit `json:"unit,omitempty"`
	FoldCase bool `json:"fold_case,omitempty"`
	// Numbers compares by value, within either tolerance, wherever the answer has a number.
	Numbers  bool    `json:"numbers,omitempty"`
	Absolute float64 `json:"absolute,omitempty"`
	Relative float64 `json:"relative,omitempty"`
	// OpenEnd says that the answer was given its last newline, which an output may therefore lack too.
	OpenEnd bool `json:"open_end,omitempty"`
}

// Validate reports rules that mean nothing.
func (r Rules) Validate() error {
	if r.Unit != Tokens && r.Unit != Spaced && r.Unit != Lines && r.Unit != Words && r.Unit != Bytes {
		return fmt.Errorf("unknown unit of comparison %.40q", r.Unit)
	}
	for _, tolerance := range []float64{r.Absolute, r.Relative} {
		if !(tolerance >= 0) || math.IsInf(tolerance, 0) {
			return fmt.Errorf("%v is not a tolerance: write it like 1e-6", tolerance)
		}
	}
	return nil
}

// FromFlags reads the arguments of the default validator of an ICPC/Kattis package.
func FromFlags(flags []string) (Rules, error) {
	r := Rules{FoldCase: true}
	for i := 0; i < len(flags); i++ {
		switch flag := flags[i]; flag {
		case "case_sensitive":
			r.FoldCase = false
		case "space_change_sensitive":
			r.Unit = Spaced
		case "float_tolerance", "float_absolute_tolerance", "float_relative_tolerance":
			if i++; i == len(flags) {
				return r, errors.New(flag + " needs a number after it")
			}
			tolerance, ok := number([]byte(flags[i]))
			if !ok {
				return r, fmt.Errorf("%s needs a number, not %.40q", flag, flags[i])
			}
			r.Numbers = true
			if flag != "float_relative_tolerance" {
				r.Absolute = tolerance
			}
			if flag != "float_absolute_tolerance" {
				r.Relative = tolerance
			}
		default:
			return r, fmt.Errorf("the default validator has no flag %.40q: use case_sensitive, space_change_sensitive, "+
				"float_tolerance, float_absolute_tolerance or float_relative_tolerance", flag)
		}
	}
	return r, r.Validate()
}

func (r Rules) equal(want, got []byte) bool {
	if bytes.Equal(want, got) {
		return true
	}
	if r.Numbers {
		if a, ok := number(want); ok {
			s, ok := number(got)
			return ok && math.Abs(s-a) <= max(r.Absolute, r.Relative*math.Abs(a))
		}
	}
	if !r.FoldCase || len(want) != len(got) {
		return false
	}
	for i := range want {
		if lower(want[i]) != lower(got[i]) {
			return false
		}
	}
	return true
}

// lower folds ASCII alone: bytes.EqualFold would take the Kelvin sign for a K.
func lower(b byte) byte {
	if 'A' <= b && b <= 'Z' {
		return b + 'a' - 'A'
	}
	return b
}

// number reads a finite decimal. ParseFloat alone also takes NaN, infinities and hexadecimal.
func number(token []byte) (float64, bool) {
	if len(bytes.TrimLeft(token, "0123456789+-.eE")) > 0 {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(token), 64)
	return f, err == nil
}
