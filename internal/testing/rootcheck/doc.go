// Package rootcheck tests writable roots, workspaces, snapshots and terminals, on each provider that has them.
package rootcheck
