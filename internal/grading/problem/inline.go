package problem

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/brig-sandbox/brig/internal/grading/compare"
)

// A Case is a test that is given in place. Without a name it takes its number.
type Case struct{ Name, Input, Answer string }

// OfCases makes a problem of tests that are in memory. It is the one that a folder of the same tests makes.
func OfCases(cases []Case, s Settings) (*Problem, error) {
	return inMemory(func(l *loader) error {
		rules, err := s.rules()
		if err != nil {
			return err
		}
		if len(cases) == 0 {
			return errors.New(`cases is empty: give at least one, with an "input" and an "answer"`)
		}
		rules, clean, named := cmp.Or(rules, &compare.Rules{}), cleaner(trimmedText), map[string]bool{}
		if s.Raw {
			clean = asIs
		}
		for i, c := range cases {
			t := Test{Name: cmp.Or(c.Name, strconv.Itoa(i+1)), Compare: rules}
			if named[t.Name] {
				return fmt.Errorf("two cases have the name %.80q: rename one", t.Name)
			}
			named[t.Name] = true
			if t.Input, err = l.add(literal("the input of case "+t.Name, []byte(c.Input)), clean); err != nil {
				return err
			}
			if t.Answer, err = l.add(literal("the answer of case "+t.Name, []byte(c.Answer)), clean); err != nil {
				return err
			}
			l.Tests = append(l.Tests, t)
		}
		return nil
	})
}

func inMemory(fill func(*loader) error) (*Problem, error) {
	l := newLoader(tree{})
	l.closer = io.NopCloser(nil)
	err := fill(l)
	if err == nil {
		err = l.seal()
	}
	if err != nil {
		return nil, asRefusal(err)
	}
	return l.Problem, nil
}
