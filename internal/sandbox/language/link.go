package language

import (
	"cmp"
	"slices"
)

// Linking returns the plan with its source under another name, if one is given, and with more sources to compile.
func (p Plan) Linking(source string, linked []string) Plan {
	if source == "" && len(linked) == 0 {
		return p
	}
	old := p.Source.Path
	p.Source.Path = cmp.Or(source, old)
	rewrite := func(argv, more []string) (out []string) {
		for _, word := range argv {
			if word != old {
				out = append(out, word)
				continue
			}
			for _, name := range slices.Concat([]string{p.Source.Path}, more) {
				out = append(out, "./"+name) // never an option
			}
		}
		return out
	}
	if p.Run = rewrite(p.Run, nil); p.Build != nil {
		build := *p.Build
		build.Argv = rewrite(build.Argv, slices.DeleteFunc(slices.Clone(linked), func(name string) bool { return slices.Contains(build.Argv, "./"+name) }))
		p.Build = &build
	}
	return p
}
