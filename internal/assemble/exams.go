package assemble

import "github.com/brig-sandbox/brig/internal/config"

var examsKey = config.Declare[struct {
	Simulators []string `toml:"simulators"`
}]("exams")

// Simulators returns the paths of the modules that [exams] adds.
func Simulators(f *config.File) (paths []string) {
	for _, path := range examsKey.In(f).Simulators {
		paths = append(paths, f.Resolve(path))
	}
	return paths
}
