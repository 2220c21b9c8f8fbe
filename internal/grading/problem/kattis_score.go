package problem

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// packageScoring reads a scoring problem's groups. Packages of the drafts' time use the keys of either format.
func (l *loader) packageScoring(m metadata, _ Settings) (err error) {
	if !m.is("scoring") {
		return nil
	}
	data, err := l.dataFolders()
	if err != nil {
		return err
	}
	var old, modern groupKey
	for f := range data.all {
		for _, key := range slices.Sorted(maps.Keys(f.settings)) {
			if !old.isSet() && slices.Contains(strings.Fields("on_reject grading grader_flags accept_score reject_score range"), key) {
				old = f.settings[key]
			} else if !modern.isSet() && slices.Contains(strings.Fields("max_score score_aggregation require_pass"), key) {
				modern = f.settings[key]
			}
		}
	}
	switch l.Scoring = (&Scoring{}); {
	case modern.isSet() && old.isSet():
		return modern.errorf("is of the 2025-09 format, and %s in %s is of the legacy one: keep to one", old.key, old.file)
	case modern.isSet() && m.legacy():
		return modern.errorf("is of the 2025-09 format: set problem_format_version in problem.yaml")
	case m.legacy() || old.isSet():
		return l.legacyScoring(m, data)
	}
	l.Scoring.Root = Group{Aggregate: Total}
	for _, f := range data.folders {
		g, err := l.modernGroup(f)
		if l.Scoring.Root.Groups = append(l.Scoring.Root.Groups, g); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) legacyScoring(m metadata, data *dataDir) (err error) {
	for _, key := range []string{"grading", "scoring"} {
		var stated struct{ Objective yaml.Node }
		if node := m.Other[key]; !node.IsZero() && node.Decode(&stated) != nil {
			return groupKey{"problem.yaml", key, node}.errorf("should be a map")
		} else if !stated.Objective.IsZero() {
			objective, err := groupKey{"problem.yaml", "objective", stated.Objective}.oneOf("max", "min")
			if l.Scoring.Minimise = objective == "min"; err != nil {
				return err
			}
		}
	}
	// In the legacy format a validator gives scores only if problem.yaml says so.
	open := m.is("score") || !m.legacy() && len(l.judges()) > 0
	l.Scoring.Root, err = l.legacyGroup(data, groupKeys{}, open)
	return err
}

func (l *loader) legacyGroup(f *dataDir, inherited groupKeys, open bool) (g Group, _ error) {
	s := maps.Clone(inherited)
	maps.Copy(s, f.settings)
	g = Group{Name: f.name, Tests: f.tests, Aggregate: DefaultGrader}
	onReject, err1 := s["on_reject"].oneOf("break", "continue")
	grading, err2 := s["grading"].oneOf("default", "custom")
	accepted, err3 := s["accept_score"].number(1)
	rejected, err4 := s["reject_score"].number(0)
	flags, err5 := s["grader_flags"].words()
	if err := cmp.Or(err1, err2, err3, err4, err5, g.setRange(s["range"])); err != nil {
		return g, err
	}
	if g.Break, g.Flags = onReject == "break", flags; f.name == "." {
		g.Name = legacyRoot
	} else if grading == "default" {
		g.Flags = slices.DeleteFunc(flags, func(flag string) bool { return flag == "ignore_sample" })
	}
	if unknown := GraderModeOf(flags).unknown; grading == "default" && unknown != "" {
		return g, s["grader_flags"].errorf("has %.40q, which the default grader does not know", unknown)
	} else if grading == "custom" {
		g.Aggregate = CustomGrader
		if err := l.addGrader(s["grading"]); err != nil {
			return g, err
		}
	}
	for _, i := range f.tests {
		l.Tests[i].Worth = Worth{Points: accepted, Rejected: rejected, Open: open}
	}
	for _, inner := range f.folders {
		member, err := l.legacyGroup(inner, s, open)
		if g.Groups = append(g.Groups, member); err != nil {
			return g, err
		}
	}
	return g, nil
}

// legacyRoot names the group whose grader gives the verdict of a whole legacy problem.
const legacyRoot = "data"

func (g *Group) setRange(s groupKey) error {
	ends, err := s.words()
	if !s.isSet() || err != nil {
		return err
	}
	if len(ends) == 2 {
		least, err1 := strconv.ParseFloat(ends[0], 64)
		most, err2 := strconv.ParseFloat(ends[1], 64)
		if errors.Join(err1, err2) == nil && least <= most {
			g.Least, g.Most = finite(least), finite(most)
			return nil
		}
	}
	return s.errorf("should be the least score and the most, such as 0 100")
}

func finite(n float64) *float64 {
	if math.IsInf(n, 0) {
		return nil
	}
	return &n
}

func (l *loader) addGrader(asked groupKey) (err error) {
	if l.Scoring.Grader != nil {
		return nil
	}
	programs := l.tree.under("graders").children()
	if len(programs) != 1 {
		return asked.errorf("is custom, which needs one program in graders, and there are %d", len(programs))
	}
	for name, files := range programs {
		l.Scoring.Grader, err = l.program("graders/"+name, files, "")
	}
	return err
}

// modernGroup reads sample or secret in the 2025-09 format.
func (l *loader) modernGroup(f *dataDir) (g Group, err error) {
	if f.name == "sample" {
		for _, key := range []string{"max_score", "score_aggregation", "require_pass"} {
			if s := f.settings[key]; s.isSet() {
				return g, s.errorf("has no place in sample, which is not scored")
			}
		}
		return l.scored(f, "pass-fail", 0, true)
	}
	g, most, err := l.scoredAs(f, 100, []string{"sum", "min", "pass-fail"}, []string{"sample"})
	if err != nil {
		return g, err
	}
	grouped := slices.IndexFunc(f.folders, func(inner *dataDir) bool { return inner.file != "" })
	for _, inner := range f.folders {
		for deeper := range inner.all {
			if deeper != inner && deeper.file != "" {
				return g, fmt.Errorf("%s makes a group too deep: only the folders in data/secret can be groups", deeper.file)
			}
		}
	}
	if grouped < 0 {
		return g, nil
	}
	g.Tests = slices.DeleteFunc(slices.Clone(f.tests), func(i int) bool { return !l.Tests[i].Static })
	if loose := slices.IndexFunc(f.tests, func(i int) bool { return !l.Tests[i].Static }); loose >= 0 {
		return g, fmt.Errorf("%s makes a group, and data/%s.in is in none: move it into one", f.folders[grouped].file, l.Tests[f.tests[loose]].Name)
	}
	passFail := []string{"sample"}
	for _, inner := range f.folders {
		if inner.file == "" {
			return g, fmt.Errorf("%s makes a group, so data/%s needs a test_group.yaml too", f.folders[grouped].file, inner.name)
		}
		if !inner.settings["max_score"].isSet() && !math.IsInf(most, 0) {
			return g, fmt.Errorf("%s needs a max_score, since secret has one", inner.file)
		}
		member, its, err := l.scoredAs(inner, math.Inf(1), []string{"pass-fail", "sum", "min"}, passFail)
		switch {
		case err != nil:
			return g, err
		case math.IsInf(its, 0) && !math.IsInf(most, 0):
			return g, inner.settings["max_score"].errorf("can be unbounded only if that of secret is")
		case member.Aggregate == PassFail:
			passFail = append(passFail, member.Name)
		case g.Aggregate == PassFail:
			return g, inner.settings["score_aggregation"].errorf("must be pass-fail, since that of secret is")
		}
		g.Groups = append(g.Groups, member)
	}
	return g, nil
}

// scoredAs reads a group's own keys. The first of the aggregations is the usual one.
func (l *loader) scoredAs(f *dataDir, most float64, aggregations, requirable []string) (g Group, _ float64, err error) {
	stated := f.settings["max_score"]
	if stated.node.Value == "unbounded" {
		most = math.Inf(1)
	} else if most, err = stated.number(most); err != nil || most < 0 {
		return g, 0, stated.errorf("should be a number of points, or unbounded")
	}
	how, err1 := f.settings["score_aggregation"].oneOf(aggregations...)
	required, err2 := f.settings["require_pass"].words()
	if err := cmp.Or(err1, err2); err != nil {
		return g, 0, err
	}
	if how == "pass-fail" && math.IsInf(most, 0) {
		return g, 0, fmt.Errorf("%s needs a max_score that is a number, since the group is pass-fail", f.file)
	}
	if g, err = l.scored(f, how, most, false); err != nil {
		return g, 0, err
	}
	for _, name := range required {
		if !slices.Contains(requirable, name) {
			return g, 0, f.settings["require_pass"].errorf("names %.80q: it can name sample, and pass-fail groups that come earlier, such as secret/group1", name)
		}
		// A package need have no samples.
		if name != "sample" || strings.HasPrefix(l.Tests[0].Name, "sample/") {
			g.Requires = append(g.Requires, name)
		}
	}
	return g, most, nil
}

// scored makes a group of all the tests beneath a folder, and shares its points among them.
func (l *loader) scored(f *dataDir, how string, most float64, sample bool) (g Group, err error) {
	g = Group{Name: f.name, Tests: f.allTests(), Aggregate: PassFail, Points: most}
	each, static := Worth{Open: sample}, Worth{Open: sample}
	if asked := f.settings["static_validation_score"]; how != "pass-fail" {
		g.Points, g.Most, g.Aggregate = 0, finite(most), map[string]Aggregation{"sum": Total, "min": Lowest}[how]
		if static.Points, err = asked.number(0); err != nil || static.Points < 0 || static.Points > most {
			return g, asked.errorf("should be a number of points within max_score, since the group is not pass-fail")
		}
		switch run := slices.DeleteFunc(slices.Clone(g.Tests), func(i int) bool { return l.Tests[i].Static }); {
		case math.IsInf(most, 0):
			each.Unbounded = true
		case how == "min":
			each.Points = most
		default:
			each.Points = (most - static.Points) / float64(max(len(run), 1))
		}
	} else if _, err := asked.oneOf("pass-fail"); err != nil {
		return g, err
	}
	for _, i := range g.Tests {
		if l.Tests[i].Worth = each; l.Tests[i].Static {
			l.Tests[i].Worth = static
		}
	}
	return g, nil
}
