// Package release holds what "make release" runs, and the tests of every way to install brig.
package release
