package problem

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig/internal/base/lazy"
)

// A role is what a file seems to be there for. To pass over such a file could accept a wrong solution.
type role struct {
	// like is matched against the file's path, in lower case.
	like func() *regexp.Regexp
	// source is set if a program's source can have the role.
	source bool
	what   string
	advice string
}

const (
	nameStart = `(^|/)`
	// nameEnd ends a file's name, after any extensions.
	nameEnd = `(\.[^/]*)?$`
)

var (
	testRole = &role{like: lazy.Regexp(strings.Join([]string{
		`\.(in|inp|input|out|outp|output|ans|answer|expected|sol)\d*([^a-z/][^/]*)?$`,                                    // 3.in.txt, sum.in.3
		`\d\.(a|i|o|ok|res|exp|dat)` + nameEnd,                                                                           // 03.a
		nameStart + `(std)?(in|input|out|output|ans|answer|expected)s?([-_ .]?output)?([-_ .]?\d[^/]*|` + nameEnd + `)$`, // input3.txt
		`\d[-_ ]?(in|input|out|output|ans|answer|expected)` + nameEnd,                                                    // test3_in.txt
		nameStart + `(test|case|sample)?[-_ ]?\d+(\.txt)?$`,                                                              // 03
		nameStart + `(in|input|stdin|output|stdout|ans|answer|expected)s?/[^/]*$`,
		nameStart + `(tests?|data|testcases|cases)\.(zip|tar|tgz|7z|rar)` + nameEnd,
	}, "|")), what: "a test", advice: "an input and its answer differ only in words such as in and out, as 1.in and 1.out do; a package has them where its format says"}

	settingRole = &role{like: lazy.Regexp(strings.Join([]string{
		`\.(toml|ya?ml|xml|ini|conf|cfg|json|properties)` + nameEnd,
		nameStart + `\.?(judge|limits?|(time|mem|memory)[-_]?limits?)` + nameEnd,
		`\.files/`,
	}, "|")), what: "settings", advice: "brig reads a judge.toml beside the tests, or the files of one ICPC, Polygon or CMS package (docs/reference/problems.md lists them)"}

	checkerRole = &role{like: lazy.Regexp(nameStart + `(([^/]*[-_.])?checker([-_\d][^/]*)?|check|chk|cor|correttore|scorer|output[-_ ]?validators?)(/|` + nameEnd + `)`),
		source: true, what: "a checker", advice: "name it as the checker in judge.toml, or set compare there"}

	interactorRole = &role{like: lazy.Regexp(nameStart + `(([^/]*[-_.])?interactor([-_\d][^/]*)?|interacter|interact)(/|` + nameEnd + `)`),
		source: true, what: "an interactor", advice: "name it as the interactor in judge.toml"}

	graderRole = &role{like: lazy.Regexp(nameStart + `(grader|manager|stub)` + nameEnd),
		source: true, what: "a program to link with the solution or to drive it", advice: "name it as the grader or the interactor in judge.toml"}

	roles = []*role{settingRole, testRole, checkerRole, interactorRole, graderRole}

	// harmless are documents, what editors and compilers leave, and the settings of a solution's build.
	harmless = lazy.Regexp(`(\.(md|pdf|tex|html?|png|jpe?g|svg|gif|class|pyc|bak|orig|swp)|~|` +
		nameStart + `(a\.out|readme[^/]*|licen[cs]e[^/]*|(cargo|pyproject|rustfmt)\.toml|(package|package-lock|tsconfig|compile_commands)\.json|pom\.xml))$`)
)

// roleOf returns nil for a file that seems to have no bearing on a verdict.
func roleOf(name string) *role {
	lower := strings.ToLower(name)
	if harmless().MatchString(lower) {
		return nil
	}
	source := languageOf(name) != "" || isHeader(name)
	for _, r := range roles {
		if (r.source || !source) && r.like().MatchString(lower) {
			return r
		}
	}
	return nil
}

// root steps into the folder that holds the problem. Archives wrap it in others, and put documents beside it.
func (t tree) root() tree {
	if sub := t.rootOf(nil); sub.reader() != nil {
		return sub
	}
	return t.rootOf(t.pairedFiles())
}

// rootOf steps as far as it can without losing one of tests, or a file that has a role.
func (t tree) rootOf(tests map[string]bool) tree {
	var common []string
	found := false
	for name := range t {
		dirs := strings.Split(name, "/")
		dirs = dirs[:len(dirs)-1]
		if found && len(dirs) >= len(common) && slices.Equal(dirs[:len(common)], common) || !tests[name] && roleOf(name) == nil {
			continue
		}
		if !found {
			common, found = dirs, true
		}
		for len(common) > len(dirs) || !slices.Equal(dirs[:len(common)], common) {
			common = common[:len(common)-1]
		}
	}
	for _, dir := range common {
		if t.isPackage() {
			break
		}
		t = t.under(dir)
	}
	return t
}

// refuseStrays names the files that seem to have a role and were not used, but for those that are excused.
func (l *loader) refuseStrays(s Settings, excused func(name string, r *role) bool) error {
	strays := map[*role][]string{}
	chosen := l.choseJudge(s)
	for _, name := range l.tree.names() {
		if l.used[l.tree[name].name] {
			continue
		}
		// Where the way to judge was chosen, another checker is one that was not.
		r := roleOf(name)
		passedOver := r == checkerRole && chosen || r == interactorRole && l.Interactor != nil
		if r != nil && !passedOver && !excused(name, r) {
			strays[r] = append(strays[r], l.tree[name].name)
		}
	}
	for _, r := range roles {
		if names := strays[r]; len(names) > 0 {
			return fmt.Errorf("brig would not use what looks like %s: %s. Move it out of the problem, or put it right: %s", r.what, some(names), r.advice)
		}
	}
	return nil
}

var (
	// unjudged are the parts of a package that the format, or a tool that writes it, has for other purposes.
	unjudged = lazy.Regexp(`^(statement|problem_statement|problem_slide|attachments|solution|generators|submissions|include|graders|` +
		`(input|input_format|answer|static)_validators?|(input|output)_visualizer|` +
		`data/((in)?valid_(input|answer|output)s?|bad|fuzz|testing_tool_test))/|^(\.timelimit|domjudge-problem\.ini)$|` +
		`^data/.*\.(statement|download|interaction|desc)$`)
	validName = lazy.Regexp(`^[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,254}$`)
)

// unjudgedInPackage excuses a package's files.
func (l *loader) unjudgedInPackage(name string, r *role) bool {
	dir, rest, nested := strings.Cut(name, "/")
	switch dir = strings.ToLower(dir); {
	case unjudged().MatchString(name):
		return true
	case !nested:
		return false
	case dir == "data" && r == settingRole && len(l.Tests) == 0:
		return true // the want of tests is what to report
	case dir == "data" && extension(stem(name)) == ".yaml" && extension(name) != ".txt" && l.used[l.tree[stem(name)].name]:
		return true // a generator's template, beside the settings that it made
	case dir == "data" && strings.HasPrefix(rest, "sample/"): // a statement may show a sample that is not run
		_, shown := l.tree[stem(name)+".in.statement"]
		_, talked := l.tree[stem(name)+".interaction"]
		return shown || talked
	case dir == "data" && !strings.Contains(rest, "/"): // generators are often kept here
		return r.source
	case dir == "data" || checkerRole.like().MatchString(dir) || interactorRole.like().MatchString(dir):
		return false
	}
	// A folder of the jury's own, unless it holds a whole test or another package.
	_, answered := l.tree[stem(name)+".ans"]
	_, hasOutput := l.tree[stem(name)+".out"]
	wholeTest := extension(name) == ".in" && (answered || hasOutput)
	return !wholeTest && path.Base(name) != "problem.yaml"
}

// dropInvalidNames removes the files that the format says a judge must not see.
func (l *loader) dropInvalidNames() {
	var dropped []string
	for _, name := range l.tree.names() {
		if name != timeLimitFile && slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return !validName().MatchString(part) }) {
			if delete(l.tree, name); roleOf(name) != nil || languageOf(name) != "" {
				dropped = append(dropped, name)
			}
		}
	}
	if len(dropped) > 0 {
		l.Notes = append(l.Notes, "left out, as the package format requires of such names: "+some(dropped))
	}
}
