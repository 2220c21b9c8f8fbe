package isolate

import (
	"slices"
	"strings"
)

// environment applies the environment rules to the caller's variables.
func (o *options) environment(inherited []string) []string {
	var env []string
	if o.fullEnv {
		env = slices.Clone(inherited)
	}
	// The first rule has old versions of glibc report a fatal error on stderr, not on the terminal.
	for _, rule := range append([]string{"LIBC_FATAL_STDERR_=1"}, o.env...) {
		name, value, assigns := strings.Cut(rule, "=")
		prefix := name + "="
		named := func(v string) bool { return strings.HasPrefix(v, prefix) }
		env = slices.DeleteFunc(env, named)
		if value != "" {
			env = append(env, rule)
		} else if !assigns {
			if i := slices.IndexFunc(inherited, named); i >= 0 {
				env = append(env, inherited[i])
			}
		}
	}
	return env
}
