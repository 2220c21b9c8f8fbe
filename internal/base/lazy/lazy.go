// Package lazy keeps work out of a program's start, which every short command pays for.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp compiles a constant pattern on first use.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
