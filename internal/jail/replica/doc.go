// Package replica turns a Python that has just forked into a program, which goes on from there each time that it is run.
//
// A live template would need rights over the sandboxes that it forks into, and would be trusted to give them up
// in each child. A replica needs none: it is executed in a sandbox as any program is, maps the memory that the
// child had, and returns from fork(2). Nothing that the Python said of itself is trusted, since all that is made of
// it runs behind that wall. The memory is sealed, so no run can leave anything in it.
//
// It needs amd64, and a kernel with CONFIG_CHECKPOINT_RESTORE that lets the vDSO move.
package replica
