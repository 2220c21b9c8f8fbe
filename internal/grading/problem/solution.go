package problem

import "github.com/brig-sandbox/brig"

// A Solution is one of a package's own submissions, with what the package expects of it. Solutions decide no
// verdict, so they are no part of the manifest, the digest or the stored form.
type Solution struct {
	// Name is its path in the package.
	Name string
	// Language is brig's name for the language that the package states. If it is empty, the files' endings tell.
	Language string
	// Main, if set, is the file that starts the program.
	Main string
	// Expect must all hold.
	Expect []Expectation

	files tree
	clean cleaner
	// fault is what is wrong with what the package says of it. It stops no other judgement.
	fault error
}

// An Expectation is something that must hold of a judgement. Verdicts are spelt as the judge spells them: AC, PC
// (partly correct), WA, TLE, MLE, OLE, RE and CE. An empty list asks nothing.
type Expectation struct {
	// Verdicts are those that the whole judgement may have, or Group if that is set.
	Verdicts []string
	// Tests are the indexes of the tests that Permitted, Required and Message speak of, or nil for all.
	Tests []int
	// Each of them that is run has a verdict in Permitted, and one at least has a verdict in Required.
	Permitted, Required []string
	// Message is a part of the checker's message on one of them.
	Message string
	// Score, if set, is the least and the most that Group may score. The empty name stands for the whole problem.
	Score *[2]float64
	Group string
}

// addSolution notes a submission. Its files are read only if it is asked for.
func (l *loader) addSolution(s Solution, files tree) {
	s.files, s.clean = files, l.programText
	l.Solutions = append(l.Solutions, s)
}

// Files reads the solution.
func (s Solution) Files() ([]brig.File, error) {
	if s.fault != nil {
		return nil, asRefusal(s.fault)
	}
	var files []brig.File
	room := int64(maxFileBytes)
	for _, name := range s.files.names() {
		data, err := source{entry: s.files[name], clean: s.clean}.read()
		if err != nil {
			return nil, asRefusal(err)
		}
		if room -= int64(len(data)); room < 0 {
			return nil, asRefusal(tooLarge(s.Name, maxFileBytes))
		}
		files = append(files, brig.File{Path: name, Bytes: data})
	}
	return files, nil
}
