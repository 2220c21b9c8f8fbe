package subprocess

import (
	"fmt"
	"io"
	"os"
)

// hello is a worker's first output, once it is confined.
const hello = "\x00brig\n"

// A Main is a worker's job. Once the supervisor has gone, reading from in ends the process.
type Main func(in io.Reader, out io.Writer)

// Serve takes over the process if it was started in the role, and otherwise returns at once. Call it from an
// init function. Only prepare may open files, and it must not touch untrusted input.
func Serve(role string, prepare func(args []string) (Main, error)) {
	if !InRole(role) {
		return
	}
	main, err := prepare(os.Args[1:])
	if err == nil {
		err = confine()
	}
	if err == nil {
		_, err = io.WriteString(os.Stdout, hello)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	// Package initialisation is tied to one thread, which would make each wake-up a switch of threads.
	go func() {
		main(lifeline{}, os.Stdout)
		_, _ = io.Copy(io.Discard, lifeline{}) // stay to be measured
	}()
	select {}
}

// InRole reports whether this process was started under a role's name. A set-user-ID or set-group-ID program
// takes no role, since whoever starts it chooses the name.
func InRole(role string) bool {
	return len(os.Args) > 0 && os.Args[0] == role && os.Geteuid() == os.Getuid() && os.Getegid() == os.Getgid()
}

type lifeline struct{}

func (lifeline) Read(p []byte) (int, error) {
	n, err := os.Stdin.Read(p)
	if err != nil {
		os.Exit(1)
	}
	return n, nil
}
