package problem

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// A Unit is unit tests, which take the place of a problem's Tests.
type Unit struct {
	Code  Sum `json:"code"`
	Setup Sum `json:"setup"`
	// Functions are the solution's names that the tests use.
	Functions []string `json:"functions"`
	Image     string   `json:"image,omitempty"`
}

// OfUnit makes a problem of unit tests.
func OfUnit(code, setup string, functions []string, image string) (*Problem, error) {
	return inMemory(func(l *loader) (err error) {
		if strings.TrimSpace(code) == "" {
			return errors.New("test_code is empty")
		}
		l.Unit = &Unit{Functions: functions, Image: image}
		if l.Unit.Code, err = l.add(literal("test_code", []byte(code)), unixText); err == nil {
			l.Unit.Setup, err = l.add(literal("test_setup", []byte(setup)), unixText)
		}
		return err
	})
}

func (u *Unit) validate() error {
	const most = 1000
	if len(u.Functions) == 0 || len(u.Functions) > most {
		return fmt.Errorf(`test_code needs "functions": from 1 to %d of the solution's names that the tests use`, most)
	}
	for i, name := range u.Functions {
		if !isIdentifier(name) {
			return fmt.Errorf("%.80q in functions is not a plain name: for a method, give its class", name)
		}
		if slices.Contains(u.Functions[:i], name) {
			return fmt.Errorf("functions has %s twice", name)
		}
	}
	return nil
}

func isIdentifier(name string) bool {
	for i, r := range name {
		if r != '_' && r != '$' && !unicode.IsLetter(r) && (i == 0 || !unicode.IsDigit(r)) {
			return false
		}
	}
	return name != ""
}
