package problem

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// legacyExpectations are what the legacy format asks of its folders. It lets a worse failure hide a lesser one.
var legacyExpectations = map[string]expectation{
	"accepted":            {Permitted: words{"AC"}},
	"wrong_answer":        {Permitted: words{"AC", "WA"}, Required: words{"WA"}},
	"time_limit_exceeded": {Permitted: words{"AC", "WA", "TLE"}, Required: words{"TLE"}},
	"run_time_error":      {Required: words{"RTE"}},
}

// ourVerdicts are those that each of the format's covers. It does not say where too much output belongs.
var ourVerdicts = map[string][]string{"AC": {"AC", "PC"}, "WA": {"WA", "OLE"}, "TLE": {"TLE"}, "RTE": {"RE", "MLE", "OLE"}}

func (l *loader) inOurWords(verdicts words) (ours []string) {
	for _, theirs := range verdicts {
		for _, v := range ourVerdicts[theirs] {
			if !slices.Contains(ours, v) && (v != "PC" || l.Scoring != nil) {
				ours = append(ours, v)
			}
		}
	}
	return ours
}

// packageSolutions notes the example submissions. They decide no verdict, so their faults are kept until they are read.
func (l *loader) packageSolutions(m metadata, _ Settings) error {
	l.submissions(m.legacy())
	return nil
}

// submissions reads the folder of that name, once the tests and their scoring are known.
func (l *loader) submissions(legacy bool) {
	all := l.tree.under("submissions")
	var rules []rule
	var unread error
	if !legacy {
		rules, unread = l.rules(all["submissions.yaml"])
	}
	folders := all.children()
	for _, folder := range slices.SortedFunc(maps.Keys(folders), naturally) {
		if _, isFile := all[folder]; isFile {
			continue
		}
		programs := folders[folder].children()
		for _, name := range slices.SortedFunc(maps.Keys(programs), naturally) {
			s := Solution{Name: path.Join("submissions", folder, name)}
			if e, ok := legacyExpectations[folder]; ok && legacy {
				s.Expect = []Expectation{{Permitted: l.inOurWords(e.Permitted), Required: l.inOurWords(e.Required)}}
			}
			if l.Scoring != nil && l.Scoring.Root.HasGrader() && (folder == "accepted" || folder == "partially_accepted") {
				s.Expect = append(s.Expect, Expectation{Group: legacyRoot, Verdicts: []string{"AC"}})
			}
			if folder == "partially_accepted" && l.Scoring != nil && !l.Scoring.Minimise && !math.IsInf(l.Scoring.Root.Max(l.Tests), 0) {
				s.Expect = append(s.Expect, Expectation{Verdicts: []string{"PC", "WA", "TLE", "MLE", "OLE", "RE"}})
			}
			if s.fault = unread; unread == nil {
				s.fault = l.applyRules(&s, rules, programs[name])
			}
			l.addSolution(s, programs[name])
		}
	}
}

func (l *loader) applyRules(s *Solution, rules []rule, files tree) error {
	name := strings.TrimPrefix(s.Name, "submissions/")
	for _, r := range rules {
		if err := l.spend(len(name) * len(r.submissions.String())); err != nil {
			return err
		}
		if !r.submissions.MatchString(name) {
			continue
		}
		s.Language, s.Main = cmp.Or(languageNamed(r.Language), s.Language), cmp.Or(r.Entrypoint, s.Main)
		tests := r.tests
		if tests == nil {
			tests = []int{}
		}
		s.Expect = append(s.Expect, Expectation{Tests: tests, Permitted: l.inOurWords(r.Permitted), Required: l.inOurWords(r.Required), Message: r.Message.Value})
		switch r.Use {
		case "lower":
			s.Expect = append(s.Expect, Expectation{Tests: tests, Permitted: l.inOurWords(words{"AC", "WA", "RTE"})})
		case "upper":
			s.Expect = append(s.Expect, Expectation{Tests: tests, Required: []string{"TLE"}})
		}
		if err := l.expectScore(s, r); err != nil {
			return err
		}
	}
	if s.Language == "" && slices.ContainsFunc(files.names(), func(name string) bool { return extension(name) == ".pl" }) {
		s.Language = "prolog" // in this format, Perl must be named
	}
	if s.Main == "" {
		return nil
	}
	class := strings.ReplaceAll(s.Main, ".", "/")
	for _, file := range files.names() {
		if file == s.Main || file == class+".java" || strings.EqualFold(file, strings.TrimSuffix(class, "Kt")+".kt") {
			s.Main = file
			return nil
		}
	}
	return fmt.Errorf("submissions/submissions.yaml gives %s the entry point %.80q, which is none of its files", name, s.Main)
}

func (l *loader) expectScore(s *Solution, r rule) error {
	if r.Score.IsZero() {
		return nil
	}
	stated := groupKey{"submissions/submissions.yaml", "score", r.Score}
	var ends []float64
	if r.Score.Kind == yaml.ScalarNode {
		r.Score = yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{&stated.node, &stated.node}}
	}
	switch {
	case r.Score.Decode(&ends) != nil || len(ends) != 2 || !(ends[0] <= ends[1]):
		return stated.errorf("should be a number, or a list of the least and the most")
	case l.Scoring == nil:
		return stated.errorf("is for a problem of type scoring")
	case r.part == "":
		s.Expect = append(s.Expect, Expectation{Score: (*[2]float64)(ends)})
		return nil
	}
	like, err := glob(r.part)
	if err != nil {
		return err
	}
	before := len(s.Expect)
	for g := range l.Scoring.Root.All {
		if err := l.spend(len(g.Name) * (len(r.part) + yamlCost)); err != nil {
			return err
		}
		if g.Name != "" && like.FindString(g.Name) == g.Name {
			s.Expect = append(s.Expect, Expectation{Score: (*[2]float64)(ends), Group: g.Name})
		}
	}
	if len(s.Expect) == before {
		return stated.errorf("is under %.80q, which is not a group", r.part)
	}
	return nil
}
