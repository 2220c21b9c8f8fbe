// Package version names this build of brig.
package version

import (
	"runtime/debug"
	"strings"
)

const (
	module  = "github.com/brig-sandbox/brig"
	unknown = "(devel)"
)

// release is set by the linker in release builds.
var release string

// String returns the release's version, the module's, or "(devel)".
func String() string {
	if release != "" {
		return release
	}
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return unknown
	}
	version, _ := In(build)
	return version
}

// In returns the version of brig's module in a build, and whether that says which source it was built from.
func In(build *debug.BuildInfo) (version string, exact bool) {
	for _, m := range append(build.Deps, &build.Main) {
		if m.Path == module && m.Version != "" {
			return m.Version, m.Replace == nil && m.Version != unknown && !strings.HasSuffix(m.Version, "+dirty")
		}
	}
	return unknown, false
}
