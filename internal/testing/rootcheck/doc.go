// Package rootcheck tests writable roots, workspaces and the snapshots of both, on each provider that has them.
package rootcheck
