package mirror

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig/internal/base/lazy"
)

// A pattern names packages of one ecosystem, or of all. A * in it stands for any text.
type pattern struct{ ecosystem, name string }

type patterns []pattern

var (
	patternText = lazy.Regexp(`^[A-Za-z0-9@*_][A-Za-z0-9@*._~+/-]*$`)
	separators  = lazy.Regexp(`[-_.]+`)
)

func parsePattern(item string) (pattern, error) {
	p := pattern{name: item}
	if ecosystem, name, ok := strings.Cut(item, ":"); ok {
		if p = (pattern{strings.ToLower(ecosystem), name}); !slices.Contains(Ecosystems, p.ecosystem) {
			return p, errNoEcosystem()
		}
	}
	if !patternText().MatchString(p.name) || strings.LastIndex(p.name, "@") > 0 {
		return p, errors.New(`write a package's name without a version, such as "numpy", "pypi:numpy" or "npm:@types/*"`)
	}
	return p, nil
}

// normal gives all the spellings that an index takes for one package the same form.
func normal(ecosystem, name string) string {
	switch ecosystem {
	case "pypi":
		return strings.ToLower(separators().ReplaceAllString(name, "-"))
	case "crates":
		return strings.ToLower(strings.ReplaceAll(name, "_", "-"))
	case "apt":
		return strings.ToLower(name)
	}
	return name // in npm and Go, another letter case is another package
}

func (ps patterns) allow(ecosystem, name string) bool {
	flat := func(s string) string { return strings.ReplaceAll(normal(ecosystem, s), "/", " ") } // so that * crosses a slash
	return len(ps) == 0 || slices.ContainsFunc(ps, func(p pattern) bool {
		matches, _ := path.Match(flat(p.name), flat(name))
		return matches && (p.ecosystem == "" || p.ecosystem == ecosystem)
	})
}

func (ps patterns) String() string {
	const most = 50
	var items []string
	for _, p := range ps[:min(len(ps), most)] {
		items = append(items, strings.TrimPrefix(p.ecosystem+":"+p.name, ":"))
	}
	if len(ps) > most {
		items = append(items, fmt.Sprintf("and %d more", len(ps)-most))
	}
	return strings.Join(items, ", ")
}
