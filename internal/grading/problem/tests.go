package problem

import (
	"fmt"
	"slices"
	"strings"
)

// answerExts are the extensions that an answer may have. The first is preferred.
var answerExts = []string{".ans", ".out"}

// A pair is a test's files. The answer may be absent.
type pair struct {
	name          string
	input, answer entry
}

// addTests adds each NAME.in with the answer beside it, and returns the answers' files.
func (l *loader) addTests(t tree, order func(a, b string) int, clean cleaner) ([]entry, error) {
	return l.addPairs(l.pairsSideBySide(t), order, clean)
}

func (l *loader) pairsSideBySide(t tree) (pairs []pair) {
	var inputs []string
	answers, spellings := map[string]string{}, map[string]int{}
	for _, name := range t.names() {
		switch ext := extension(name); {
		case ext == ".in":
			inputs = append(inputs, name)
			spellings[strings.ToLower(stem(name))]++
		case slices.Contains(answerExts, ext):
			answers[stem(name)+ext], answers[strings.ToLower(name)+"/folded"] = name, name
		}
	}
	for _, input := range inputs {
		p, folded := pair{name: stem(input), input: t[input]}, strings.ToLower(stem(input))
		var candidates []string
		for _, ext := range answerExts {
			candidates = append(candidates, answers[p.name+ext])
			if spellings[folded] == 1 {
				candidates = append(candidates, answers[folded+ext+"/folded"])
			}
		}
		if i := slices.IndexFunc(candidates, func(name string) bool { return name != "" }); i >= 0 {
			p.answer = t[candidates[i]]
			for _, name := range candidates[i:] { // beside an .ans, an .out is some solution's output
				l.used[t[name].name] = name != ""
			}
		}
		pairs = append(pairs, p)
	}
	return pairs
}

func (l *loader) addPairs(pairs []pair, order func(a, b string) int, clean cleaner) (answers []entry, err error) {
	slices.SortStableFunc(pairs, func(a, b pair) int { return order(a.name, b.name) })
	var unanswered []string
	for i, p := range pairs {
		if i > 0 && pairs[i-1].name == p.name {
			return nil, fmt.Errorf("%s is a second input for test %s, after %s: remove one", p.input.name, p.name, pairs[i-1].input.name)
		}
		if p.answer.open == nil {
			if p.answer = literal(p.input.name, nil); l.Interactor == nil { // an interactor often needs none
				unanswered = append(unanswered, p.input.name)
			}
		}
		test := Test{Name: p.name}
		if test.Input, err = l.add(p.input, clean); err != nil {
			return nil, err
		}
		if test.Answer, err = l.add(p.answer, clean); err != nil {
			return nil, err
		}
		l.Tests, answers = append(l.Tests, test), append(answers, p.answer)
	}
	if len(unanswered) > 0 {
		return nil, fmt.Errorf("there is no answer for %s: give each input an answer of the same name, as 1.in has 1.ans or 1.out", some(unanswered))
	}
	return answers, nil
}

// some lists the first few names.
func some(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
