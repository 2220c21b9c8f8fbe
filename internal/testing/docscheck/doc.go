// Package docscheck is a test of the documentation: its links lead somewhere, each promise names a test that
// exists, no other page names a test, and none names a package registry's host.
package docscheck
