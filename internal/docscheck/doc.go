// Package docscheck is a test of the documentation: what it cites and links to must exist.
package docscheck
