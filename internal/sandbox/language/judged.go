package language

import (
	"path"
	"slices"
	"strings"
)

// judgeVariable, in a request's environment, marks its code as a contest solution.
const judgeVariable = "ONLINE_JUDGE"

// Under returns the toolchain for a request with that environment. It defines ONLINE_JUDGE, in the way that
// the language's contest code looks for it, where the environment does.
func (t *Toolchain) Under(env map[string]string) *Toolchain {
	if env[judgeVariable] == "" {
		return t
	}
	judged := *t
	judged.judged = true
	return &judged
}

// withFlags puts flags after the toolchain's program, also in an operator's own command. One that defines the
// name itself is left alone.
func withFlags(argv, flags []string) []string {
	program := slices.IndexFunc(argv, func(word string) bool {
		return word == "{command}" || slices.Contains([]string{"java", "gcc", "g++", "cc", "c++", "clang", "clang++", "rustc"}, path.Base(word))
	})
	if program < 0 || slices.ContainsFunc(argv, func(word string) bool { return strings.Contains(word, judgeVariable) }) {
		return argv
	}
	return slices.Concat(argv[:program+1], flags, argv[program+1:])
}
