package problem

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/brig-sandbox/brig/internal/base/lazy"
)

// An input and its answer are two files whose paths differ only in marks: words that say which is which.

type side int

const (
	unmarked side = iota
	inputSide
	answerSide
	bothSides
)

var (
	inputMark  = lazy.Regexp(`^((std)?in|inp|inputs?)$`)
	answerMark = lazy.Regexp(`^((std)?out|outp|outputs?|ans|answers?|expect(ed)?)$`)
	// shortMarks are marks only after a dot, since tests are also named a, b and c.
	shortMarks = map[string]side{"i": inputSide, "a": answerSide, "o": answerSide, "ok": answerSide, "sol": answerSide, "res": answerSide, "exp": answerSide}
	// dataExts say what is in a file, and nothing of which test it belongs to.
	dataExts = []string{".txt", ".text", ".dat", ".csv", ".tsv", ".json", ".bin"}
	packed   = lazy.Regexp(`\.(gz|bz2|xz|zst|zip|tar|tgz|7z|rar|exe|obj)$`)
	word     = lazy.Regexp(`\p{Lu}?\p{Ll}+|\p{Lu}+|\d+|[^-_. \p{Lu}\p{Ll}\d]+`)
)

// A marked path is one taken apart.
type marked struct {
	path string
	// test is the path without its marks, and key is the same in one spelling.
	test, key string
	marks     []mark
}

type mark struct {
	word string
	side side
}

func takeApart(name string) marked {
	m, bare := marked{path: name}, name
	for slices.Contains(dataExts, extension(bare)) {
		bare = stem(bare)
	}
	var tests, keys []string
	parts := strings.Split(bare, "/")
	for i, part := range parts {
		var test, key string
		end := 0
		for _, at := range word().FindAllStringIndex(part, -1) {
			gap, text := part[end:at[0]], part[at[0]:at[1]]
			lower := strings.ToLower(text)
			end = at[1]
			ending := i == len(parts)-1 && strings.HasSuffix(gap, ".") && (end == len(part) || part[end] == '.')
			switch {
			case inputMark().MatchString(lower):
				m.marks = append(m.marks, mark{lower, inputSide})
			case answerMark().MatchString(lower):
				m.marks = append(m.marks, mark{lower, answerSide})
			case ending && shortMarks[lower] != unmarked:
				m.marks = append(m.marks, mark{lower, shortMarks[lower]})
			case test == "":
				test, key = text, lower
			default:
				test, key = test+gap+text, key+" "+lower
			}
		}
		if test != "" {
			tests, keys = append(tests, test), append(keys, key)
		}
	}
	m.test, m.key = cmp.Or(strings.Join(tests, "/"), "test"), strings.Join(keys, "/")
	return m
}

// side goes by the marks that are not among shared. So expected/input1.txt answers tests/input1.txt.
func (m marked) side(shared []mark) (s side) {
	for _, k := range without(m.marks, shared) {
		s |= k.side
	}
	return s
}

// without removes from marks one of each in others.
func without(marks, others []mark) []mark {
	marks = slices.Clone(marks)
	for _, k := range others {
		if i := slices.Index(marks, k); i >= 0 {
			marks = slices.Delete(marks, i, i+1)
		}
	}
	return marks
}

// alike groups the files that could be tests by what their marks leave.
func (t tree) alike() (groups [][]marked) {
	byKey := map[string][]marked{}
	for _, name := range t.names() {
		lower := strings.ToLower(name)
		if harmless().MatchString(lower) || packed().MatchString(lower) || languageOf(name) != "" || isHeader(name) {
			continue
		}
		m := takeApart(name)
		if len(m.marks) > 0 || strings.ContainsFunc(path.Base(name), unicode.IsDigit) || slices.Contains(dataExts, extension(name)) {
			byKey[m.key] = append(byKey[m.key], m)
		}
	}
	sources := map[string]bool{}
	for name := range t {
		if languageOf(name) != "" {
			sources[stem(name)] = true
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		compiled := func(m marked) bool { return len(m.marks) == 0 && sources[m.path] }
		groups = append(groups, slices.DeleteFunc(byKey[key], compiled))
	}
	return groups
}

// bySide sorts a group. A file without a mark is the input, unless another is marked as that.
func bySide(group []marked) (inputs, answers []marked) {
	var shared []mark
	for i, m := range group {
		if i == 0 && len(group) > 1 {
			shared = m.marks
		}
		shared = without(shared, without(shared, m.marks))
	}
	sides := map[side][]marked{}
	for _, m := range group {
		s := m.side(shared)
		if s == bothSides { // input/1.ans
			s = m.marks[len(m.marks)-1].side
		}
		sides[s] = append(sides[s], m)
	}
	if len(sides[inputSide]) == 0 && len(sides[answerSide]) > 0 {
		return sides[unmarked], sides[answerSide]
	}
	return sides[inputSide], sides[answerSide]
}

// pairedFiles returns the names of the files that have a partner.
func (t tree) pairedFiles() map[string]bool {
	paired := map[string]bool{}
	for _, group := range t.alike() {
		if inputs, answers := bySide(group); len(inputs) > 0 && len(answers) > 0 {
			for _, m := range slices.Concat(inputs, answers) {
				paired[m.path] = true
			}
		}
	}
	return paired
}

// pairsByMarks pairs a folder's files. NAME.in goes with the NAME.ans beside it first, whatever words NAME has.
// An input without an answer is returned too, unless it may be some other file with "in" in its name.
func (l *loader) pairsByMarks(t tree) ([]pair, error) {
	pairs := slices.DeleteFunc(l.pairsSideBySide(t), func(p pair) bool { return p.answer.open == nil })
	shapes := map[string]side{} // how the paired files are marked
	shape := func(m marked) string { return fmt.Sprint(m.marks, extension(m.path)) }
	for _, p := range pairs {
		l.used[p.input.name] = true
	}
	rest := maps.Clone(t)
	maps.DeleteFunc(rest, func(_ string, e entry) bool { return l.used[e.name] })
	var lone []marked
	for _, group := range rest.alike() {
		switch inputs, answers := bySide(group); {
		case len(inputs) == 0 || len(answers) == 0:
			lone = append(lone, group...)
		case len(inputs) > 1 || len(answers) > 1:
			return nil, fmt.Errorf("the pairing is ambiguous: the input could be %s, and its answer %s: leave one of each",
				some(fullNames(t, inputs)), some(fullNames(t, answers)))
		default:
			pairs = append(pairs, pair{inputs[0].test, t[inputs[0].path], t[answers[0].path]})
			shapes[shape(inputs[0])], shapes[shape(answers[0])] = inputSide, answerSide
			delete(rest, inputs[0].path)
		}
	}
	for _, m := range lone {
		switch like := shapes[shape(m)]; {
		case extension(m.path) == ".in" || len(m.marks) == 0:
		case like == answerSide:
			return nil, fmt.Errorf("there is no input for %s: add one, or remove the answer", t[m.path].name)
		case like == inputSide || l.Interactor != nil && m.side(nil) == inputSide && roleOf(m.path) == testRole:
			pairs = append(pairs, pair{name: m.test, input: t[m.path]})
		}
	}
	for _, name := range rest.names() {
		if extension(name) == ".in" {
			pairs = append(pairs, pair{name: stem(name), input: t[name]})
		}
	}
	return pairs, nil
}

func fullNames(t tree, files []marked) (names []string) {
	for _, m := range files {
		names = append(names, t[m.path].name)
	}
	return names
}
