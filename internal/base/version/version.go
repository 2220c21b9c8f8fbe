// Package version names this build of brig.
package version

import "runtime/debug"

const module = "github.com/brig-sandbox/brig"

// release is set by the linker in release builds.
var release string

// String returns the release's version, the module's, or "(devel)".
func String() string {
	if release != "" {
		return release
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(build.Deps, &build.Main) {
			if m.Path == module && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
}
