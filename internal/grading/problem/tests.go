package problem

import (
	"fmt"
	"slices"
	"strings"
)

// answerExts are the extensions that an answer may have. The first is preferred.
var answerExts = []string{".ans", ".out"}

// addTests pairs each input with its answer, and returns the answers' files.
func (l *loader) addTests(t tree, order func(a, b string) int, clean cleaner) (paired []entry, err error) {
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
	slices.SortStableFunc(inputs, func(a, b string) int { return order(stem(a), stem(b)) })
	var unanswered []string
	for _, input := range inputs {
		test, folded := Test{Name: stem(input)}, strings.ToLower(stem(input))
		if n := len(l.Tests); n > 0 && l.Tests[n-1].Name == test.Name {
			return nil, fmt.Errorf("%s is a second input for test %s: remove one", t[input].name, test.Name)
		}
		var candidates []string
		for _, ext := range answerExts {
			candidates = append(candidates, answers[test.Name+ext])
			if spellings[folded] == 1 {
				candidates = append(candidates, answers[folded+ext+"/folded"])
			}
		}
		answer := literal(input, nil) // an interactor often needs none
		if i := slices.IndexFunc(candidates, func(name string) bool { return name != "" }); i >= 0 {
			answer = t[candidates[i]]
			for _, name := range candidates[i:] { // beside an .ans, an .out is some solution's output
				l.used[t[name].name] = name != ""
			}
		} else if l.Interactor == nil {
			unanswered = append(unanswered, t[input].name)
		}
		if test.Input, err = l.add(t[input], clean); err != nil {
			return nil, err
		}
		if test.Answer, err = l.add(answer, clean); err != nil {
			return nil, err
		}
		l.Tests, paired = append(l.Tests, test), append(paired, answer)
	}
	if len(unanswered) > 0 {
		return nil, fmt.Errorf("there is no answer for %s: put a %s file of the same name beside each input",
			some(unanswered), strings.Join(answerExts, " or "))
	}
	return paired, nil
}

// some lists the first few names.
func some(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
