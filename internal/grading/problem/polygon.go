package problem

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/lazy"
	"github.com/brig-sandbox/brig/internal/grading/compare"
)

const polygonName = "problem.xml"

// A polygonPackage is the parts of problem.xml that bear on a verdict.
type polygonPackage struct {
	*loader
	problem, judging, testset *element
}

// polygon reads a package that Codeforces's Polygon made.
func (l *loader) polygon(s Settings) error {
	description, _ := l.tree.find(polygonName)
	document, err := l.readXML(description)
	if err != nil {
		return err
	}
	p := polygonPackage{loader: l, problem: document.first("problem")}
	p.judging = p.problem.first("judging")
	p.testset = p.judging.first("testset")
	for _, set := range p.judging.all("testset") {
		if set.attrs["name"] == "tests" {
			p.testset = set
		}
	}
	if p.testset.name == "" {
		return p.testset.errorf("there is no <problem> with <judging> and a <testset>, as Polygon writes them: put it right, or move the file out of the problem")
	}
	if runs := p.judging.attrs["run-count"]; runs != "" && runs != "1" || len(p.problem.all("assets/interactor/runs/run")) > 1 {
		return fault.New(brig.ErrUnsupported, "%w", p.judging.errorf("the solution is to be run more than once, which brig does only in an ICPC package of type multi-pass"))
	}
	for _, set := range p.judging.all("testset") {
		if set != p.testset {
			l.Notes = append(l.Notes, fmt.Sprintf("only the testset %q is run, and not %q", p.testset.attrs["name"], set.attrs["name"]))
		}
	}
	for _, step := range []func(Settings) error{p.limits, p.judges, p.graders, p.tests, p.scoring, p.solutions} {
		if err := step(s); err != nil {
			return err
		}
	}
	// A package keeps much else in folders of its own.
	testsDir := path.Dir(slashed(p.testset.first("input-path-pattern").value()))
	return l.refuseStrays(s, func(name string, r *role) bool {
		dir := path.Dir(name)
		return dir != testsDir && dir != "." || r.source
	})
}

func (p polygonPackage) limits(Settings) error {
	timed, sized := p.testset.first("time-limit"), p.testset.first("memory-limit")
	milliseconds, err := timed.amount("time-limit", timed.value())
	if err != nil {
		return err
	}
	size, err := sized.amount("memory-limit", sized.value())
	if err != nil {
		return err
	}
	if milliseconds == 0 || size < 1<<20 {
		return p.testset.errorf("the testset needs a time-limit in milliseconds and a memory-limit in bytes")
	}
	p.Limits.CPU = cmp.Or(p.Limits.CPU, time.Duration(milliseconds*float64(time.Millisecond)))
	p.Limits.MemoryBytes = cmp.Or(p.Limits.MemoryBytes, int64(size))
	if name := p.judging.attrs["input-file"]; name != "stdin" {
		p.Task.InputFile = name
	}
	if name := p.judging.attrs["output-file"]; name != "stdout" {
		p.Task.OutputFile = name
	}
	return nil
}

// file finds the file that an element names.
func (p polygonPackage) file(e *element) (base string, _ entry, _ error) {
	name := slashed(e.attrs["path"])
	file, ok := p.tree.find(name)
	if !ok {
		return "", file, e.errorf("the package has no file %.80q", e.attrs["path"])
	}
	return path.Base(name), file, nil
}

// judges adds the checker and the interactor, unless the settings put something in their place.
func (p polygonPackage) judges(s Settings) (err error) {
	if e := p.problem.first("assets/interactor"); e.name != "" && p.Interactor == nil {
		if p.Interactor, err = p.testlibProgram(e, s); err != nil {
			return err
		}
	}
	if e := p.problem.first("assets/checker"); e.name != "" && !p.choseJudge(s) {
		if kind := e.attrs["type"]; kind != "" && kind != Testlib {
			return e.errorf("the checker has the type %.40q, and brig knows only testlib", kind)
		}
		checker, err := p.testlibProgram(e, s)
		if err != nil {
			return err
		}
		p.Checkers = []Program{*checker}
	}
	return nil
}

// testlibProgram adds a program with the package's headers. Its binary is left aside: it may be for Windows.
func (p polygonPackage) testlibProgram(e *element, s Settings) (*Program, error) {
	source := e.first("source")
	_, files, err := p.withHeaders(source)
	if err != nil {
		return nil, err
	}
	program, err := p.program(slashed(source.attrs["path"]), files, cmp.Or(s.Convention, Testlib))
	if err != nil {
		return nil, source.errorf("%w", err)
	}
	return program, nil
}

func (p polygonPackage) withHeaders(source *element) (base string, files tree, _ error) {
	base, file, err := p.file(source)
	files = tree{base: file}
	for _, resource := range p.problem.all("files/resources/file") {
		if err == nil && isC(languageOf(base)) && isHeader(resource.attrs["path"]) {
			var name string
			name, file, err = p.file(resource)
			files[name] = file
		}
	}
	return base, files, err
}

// graders adds the resources that are compiled with a solution, or lie beside it.
func (p polygonPackage) graders(Settings) error {
	files, main := tree{}, map[string]bool{}
	for _, resource := range p.problem.all("files/resources/file") {
		if slices.ContainsFunc(resource.all("assets/asset"), func(a *element) bool { return a.attrs["name"] == "solution" }) {
			name, file, err := p.file(resource)
			if files[name], main[name] = file, resource.attrs["main"] == "true"; err != nil {
				return err
			}
		}
	}
	err := p.addBeside(files, func(name string) bool { return main[name] || isDriver(name) })
	if p.Task.Drivers["python"] != "" {
		p.Task.Stems = []string{"solution"}
	}
	return err
}

var pathPattern = lazy.Regexp(`^[^%]*%0?\d?d[^%]*$`)

func (p polygonPackage) tests(s Settings) error {
	tests, count := p.testset.all("tests/test"), p.testset.first("test-count")
	if len(tests) == 0 || count.name != "" && count.value() != fmt.Sprint(len(tests)) {
		return count.errorf("test-count is %.40q, and the testset lists %d tests", count.value(), len(tests))
	}
	inputs, answers := p.testset.first("input-path-pattern"), p.testset.first("answer-path-pattern")
	for _, pattern := range []*element{inputs, answers} {
		if !pathPattern().MatchString(pattern.value()) {
			return pattern.errorf("the testset needs an input-path-pattern and an answer-path-pattern such as tests/%%02d")
		}
	}
	rules, err := s.rules()
	if err != nil {
		return err
	}
	if rules == nil && p.Interactor == nil && len(p.Checkers) == 0 {
		rules = &compare.Rules{}
	}
	for i, e := range tests {
		test := Test{Name: fmt.Sprint(i + 1), Compare: rules, FullFeedback: e.attrs["sample"] == "true"}
		for _, part := range []struct {
			pattern *element
			content *Sum
		}{{inputs, &test.Input}, {answers, &test.Answer}} {
			name := slashed(fmt.Sprintf(part.pattern.value(), i+1))
			file, ok := p.tree.find(name)
			if !ok && part.pattern == inputs {
				file, err = p.makeInput(e, name)
			} else if !ok {
				file, err = p.makeAnswer(e, name, test.Input)
			}
			if err != nil {
				return err
			}
			if *part.content, err = p.add(file, s.packageCleaner()); err != nil {
				return err
			}
		}
		p.Tests = append(p.Tests, test)
	}
	return nil
}

// packageCleaner leaves the blanks at the end of a line: a package's inputs have been through its validators.
func (s Settings) packageCleaner() cleaner {
	if s.Raw {
		return asIs
	}
	return unixText
}

func (p polygonPackage) scoring(Settings) error {
	scoring := &Scoring{Root: Group{Aggregate: Total}}
	if p.judging.attrs["treat-points-from-checker-as-percent"] == "true" {
		scoring.PointsOutOf = 100
	}
	tests := p.testset.all("tests/test")
	hasPoints := func(e *element) bool { return e.attrs["points"] != "" }
	if !slices.ContainsFunc(slices.Concat(tests, p.testset.all("groups/group")), hasPoints) {
		return nil
	}
	var names []string
	members, stated := map[string][]int{}, map[string]*element{}
	for i, e := range tests {
		points, err := e.amount("points", e.attrs["points"])
		if err != nil {
			return err
		}
		// Unless they are per cent, a checker's points are the test's score, however many.
		p.Tests[i].Worth = Worth{Points: points, Open: scoring.PointsOutOf == 0}
		name := e.attrs["group"]
		if name != "" && members[name] == nil {
			names = append(names, name)
		}
		members[name] = append(members[name], i)
	}
	for _, e := range p.testset.all("groups/group") {
		stated[e.attrs["name"]] = e
		if points, _ := e.amount("", e.attrs["points"]); points > 0 && !slices.Contains(names, e.attrs["name"]) {
			return e.errorf("group %.40q has points and no test", e.attrs["name"])
		}
	}
	scoring.Root.Tests = members[""]
	for _, name := range names {
		g, err := p.group(cmp.Or(stated[name], &element{}), Group{Name: name, Tests: members[name]}, scoring)
		if err != nil {
			return err
		}
		scoring.Root.Groups = append(scoring.Root.Groups, g)
	}
	p.Scoring = scoring
	return nil
}

func (p polygonPackage) group(e *element, g Group, scoring *Scoring) (_ Group, err error) {
	for _, dependency := range e.all("dependencies/dependency") {
		name := dependency.attrs["group"]
		if g.Requires = append(g.Requires, name); !slices.ContainsFunc(scoring.Root.Groups, func(g Group) bool { return g.Name == name }) {
			return g, dependency.errorf("group %.40q depends on %.40q, which has no test before its own", g.Name, name)
		}
	}
	switch policy := e.attrs["points-policy"]; policy {
	case "", "each-test":
		g.Aggregate = Total
	case "complete-group":
		if g.Aggregate = PassFail; scoring.PointsOutOf > 0 {
			g.Aggregate = Min
		}
		for _, i := range g.Tests {
			g.Points += p.Tests[i].Worth.Points
		}
		if points := e.attrs["points"]; points != "" {
			g.Points, err = e.amount("points", points)
		}
	default:
		err = e.errorf("unknown points-policy %.40q: use each-test or complete-group", policy)
	}
	return g, err
}

// polygonTags give the verdicts that a solution's tests may have beside AC. One test must have one of them.
var polygonTags = map[string]string{
	"main": "", "accepted": "", "wrong-answer": "WA PC", "presentation-error": "WA", "runtime-error": "RE",
	"time-limit-exceeded": "TLE", "memory-limit-exceeded": "MLE", "time-limit-exceeded-or-memory-limit-exceeded": "TLE MLE",
	"time-limit-exceeded-or-accepted": "TLE", "rejected": "WA PC TLE MLE OLE RE",
}

func (p polygonPackage) solutions(Settings) error {
	for _, e := range p.problem.all("assets/solutions/solution") {
		tag, source := e.attrs["tag"], e.first("source")
		if tag == "do-not-run" || tag == "failed" { // the second is for making the checker fail
			continue
		}
		failures, ok := polygonTags[tag]
		if !ok {
			p.Notes = append(p.Notes, e.errorf("a solution with the unknown tag %.40q is left out of a check", tag).Error())
			continue
		}
		expect := Expectation{Permitted: strings.Fields("AC " + failures), Required: strings.Fields(failures)}
		if strings.HasSuffix(tag, "-or-accepted") {
			expect.Required = nil
		}
		if p.Scoring != nil && tag != "main" { // Polygon counts part of the points as a pass
			expect.Permitted = append(expect.Permitted, "PC")
		}
		s := Solution{Name: slashed(source.attrs["path"]), Language: statedLanguage(source), Expect: []Expectation{expect}}
		// A package is often handed on without its solutions, and only a check needs them.
		file, ok := p.tree[s.Name]
		if !ok {
			file = unreadable(s.Name, source.errorf("the package has no such file"))
		}
		p.addSolution(s, tree{path.Base(s.Name): file})
	}
	return nil
}

// statedLanguage returns a source's language where its ending would mislead.
func statedLanguage(source *element) string {
	switch kind := source.attrs["type"]; {
	case strings.HasPrefix(kind, "python.pypy3"):
		return "pypy"
	case kind == "python.2" || strings.HasPrefix(kind, "python.pypy2"):
		return "python2"
	}
	return ""
}
