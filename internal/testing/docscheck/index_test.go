package docscheck

import (
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

var (
	goTest       = regexp.MustCompile(`(?m)^func ((?:Test|Fuzz)\w+)\(`)
	pythonTest   = regexp.MustCompile(`\bdef (test_\w+)\(`)
	subtest      = regexp.MustCompile(`\.Run\("(\w+)"`)
	declaredCase = regexp.MustCompile(`Name:\s+"(([a-z0-9]+)/[\w-]+)"`)

	citedTest = regexp.MustCompile("\\b((?:Test|Fuzz)[A-Z]\\w*)(?:/(\\w+))?|`(test_\\w+)`")
	citedCase = regexp.MustCompile("`(([a-z0-9]+)/[\\w-]+)`")
	citedFile = regexp.MustCompile("`((?:[\\w-]+/)+[\\w-]+\\.test\\.(?:mjs|ts))`")

	// Which registry serves a package is the reader's own setting.
	registry = regexp.MustCompile(`(?i)\b(?:(?:deb|ftp|security|snapshot)\.debian\.org|(?:archive|ports|security)\.ubuntu\.com|pypi\.org|` +
		`pythonhosted\.org|npmjs\.(?:org|com)|yarnpkg\.com|(?:proxy|sum)\.golang\.org|crates\.io|maven\.(?:apache\.)?org|rubygems\.org|` +
		`anaconda\.(?:org|com)|(?:docker|ghcr|gcr|quay)\.io)\b`)
)

// An index is what a tree holds.
type index struct {
	tree fs.FS
	// tests maps a name to the directories that declare it.
	tests map[string][]string
	// subtests has "directory/name" for each subtest and transcript.
	subtests map[string]bool
	// cases and groups are the conformance suite's.
	cases, groups map[string]bool
	pages         map[string]*page
}

type page struct {
	text           string
	links, anchors []string
}

func read(tree fs.FS) (*index, error) {
	x := &index{tree, map[string][]string{}, map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]*page{}}
	return x, fs.WalkDir(tree, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if d.IsDir() && (d.Name()[0] == '.' || d.Name() == "node_modules" || d.Name() == "dist") {
			return fs.SkipDir
		}
		if d.IsDir() || !slices.Contains([]string{".go", ".py", ".md", ".txtar"}, path.Ext(name)) {
			return nil
		}
		data, err := fs.ReadFile(tree, name)
		x.add(name, string(data))
		return err
	})
}

func (x *index) add(name, content string) {
	dir := path.Dir(name)
	declare := func(pattern *regexp.Regexp) {
		for _, m := range pattern.FindAllStringSubmatch(content, -1) {
			x.tests[m[1]] = append(x.tests[m[1]], dir)
		}
	}
	switch {
	case path.Ext(name) == ".txtar":
		x.subtests[path.Join(path.Dir(dir), strings.TrimSuffix(path.Base(name), ".txtar"))] = true
	case strings.Contains(name, "testdata/"):
	case strings.HasSuffix(name, "_test.go"):
		declare(goTest)
		for _, m := range subtest.FindAllStringSubmatch(content, -1) {
			x.subtests[path.Join(dir, m[1])] = true
		}
	case path.Ext(name) == ".py":
		declare(pythonTest)
	case path.Ext(name) == ".md":
		x.pages[name] = parse(content)
	case path.Base(dir) == "conformance":
		for _, m := range declaredCase.FindAllStringSubmatch(content, -1) {
			x.cases[m[1]], x.groups[m[2]] = true, true
		}
	}
}

func parse(content string) *page {
	p, source := &page{text: content}, []byte(content)
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if entering {
			switch node := node.(type) {
			case *ast.Link:
				p.links = append(p.links, string(node.Destination))
			case *ast.Image:
				p.links = append(p.links, string(node.Destination))
			case *ast.Heading:
				p.anchors = append(p.anchors, anchor(string(node.Lines().Value(source))))
			}
		}
		return ast.WalkContinue, nil
	})
	return p
}

// anchor names a heading as GitHub does.
func anchor(heading string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == ' ':
			return '-'
		case r == '-', r == '_', unicode.IsLetter(r), unicode.IsDigit(r):
			return unicode.ToLower(r)
		}
		return -1
	}, heading)
}

func (x *index) exists(name string) bool {
	_, err := fs.Stat(x.tree, name)
	return err == nil
}

// cited splits the tests and cases that a text names into those that exist and those that do not.
func (x *index) cited(text string) (found, missing []string) {
	note := func(name string, exists bool) {
		if name = strings.Trim(name, "`"); exists {
			found = append(found, name)
		} else {
			missing = append(missing, name)
		}
	}
	for _, m := range citedTest.FindAllStringSubmatch(text, -1) {
		test, sub := m[1]+m[3], m[2]
		note(m[0], slices.ContainsFunc(x.tests[test], func(dir string) bool {
			return sub == "" || x.subtests[path.Join(dir, sub)]
		}))
	}
	for _, m := range citedCase.FindAllStringSubmatch(text, -1) {
		if x.groups[m[2]] && !x.exists(m[1]) {
			note(m[0], x.cases[m[1]])
		}
	}
	for _, m := range citedFile.FindAllStringSubmatch(text, -1) {
		note(m[0], x.exists(m[1]))
	}
	return found, missing
}

// wrongTests finds the tests that the page of promises names and that do not exist, and any that another page names.
func (x *index) wrongTests(promises string) (problems []string) {
	for name, p := range x.pages {
		found, missing := x.cited(p.text)
		if name == promises {
			for _, test := range missing {
				problems = append(problems, fmt.Sprintf("%s: there is no test %s", name, test))
			}
			continue
		}
		for _, test := range slices.Concat(found, missing) {
			if test == "test_code" || test == "test_setup" { // fields of a judgement
				continue
			}
			problems = append(problems, fmt.Sprintf("%s: only %s may name a test such as %s", name, promises, test))
		}
	}
	return problems
}

func (x *index) registries() (problems []string) {
	for name, p := range x.pages {
		for _, host := range registry.FindAllString(p.text, -1) {
			problems = append(problems, fmt.Sprintf("%s: %s is a package registry's host", name, host))
		}
	}
	return problems
}

func (x *index) deadLinks() (problems []string) {
	for name, p := range x.pages {
		for _, link := range p.links {
			u, err := url.Parse(link)
			if err == nil && (u.IsAbs() || x.resolves(name, u)) {
				continue
			}
			problems = append(problems, fmt.Sprintf("%s: the link to %s is dead", name, link))
		}
	}
	return problems
}

func (x *index) resolves(from string, link *url.URL) bool {
	target := from
	if link.Path != "" {
		target = path.Join(path.Dir(from), link.Path)
	}
	if p := x.pages[target]; p != nil && link.Fragment != "" {
		return slices.Contains(p.anchors, link.Fragment)
	}
	return x.exists(target)
}

// barePromises returns the rows of a page's tables whose last cell names no test.
func (x *index) barePromises(name string) (problems []string) {
	inBody := false
	for line := range strings.Lines(x.pages[name].text) {
		line = strings.TrimSpace(line)
		if inBody = inBody && strings.HasPrefix(line, "|"); inBody {
			cells := strings.Split(strings.Trim(line, "|"), "|")
			if found, _ := x.cited(cells[len(cells)-1]); len(found) == 0 {
				problems = append(problems, fmt.Sprintf("%s: no test holds %q", name, strings.TrimSpace(cells[0])))
			}
		}
		inBody = inBody || strings.HasPrefix(line, "|---")
	}
	return problems
}
