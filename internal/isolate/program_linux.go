//go:build amd64 || arm64

package isolate

import (
	"errors"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig/internal/jail"
	"golang.org/x/sys/unix"
)

// program describes what to run.
func (o *options) program(c caller) (p jail.Program, err error) {
	p = jail.Program{
		Argv: o.argv, Dir: inBox(o.chdir), Wall: o.wall, FirstProcessCPU: o.noCgTiming, Files: map[int]int{0: 0, 1: 1, 2: 2},
		ExecFailed: func(errno unix.Errno) (string, int) {
			return oneLine(because(errno, `execve("%s")`, o.argv[0]).Error()) + "\n", 127
		},
	}
	if o.cpu > 0 {
		p.CPU = max(o.cpu, o.extra)
	}
	for fd, name := range o.streams() {
		flags := unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC
		if fd == 0 {
			flags = unix.O_RDONLY
		}
		if name != "" {
			p.Redirects = append(p.Redirects, jail.Redirect{FD: fd, Path: inBox(name), Flags: flags})
		}
	}
	if o.stderrToStdout {
		p.Redirects = append(p.Redirects, jail.Redirect{FD: 2, From: 1})
	}
	var inherited []string
	if o.fullEnv || len(o.env) > 0 {
		if inherited, err = c.environ(); err != nil {
			return p, err
		}
	}
	p.Env = o.environment(inherited)
	if o.inheritFDs {
		if err := addInherited(p.Files); err != nil {
			return p, err
		}
	}
	p.Rlimits, err = o.rlimits()
	return p, err
}

func (o *options) streams() [3]string { return [...]string{o.stdin, o.stdout, o.stderr} }

// inBox starts a relative path from /box. It does not clean it: ".." may follow a link.
func inBox(name string) string {
	if strings.HasPrefix(name, "/") {
		return name
	}
	return "/box/" + name
}

// addInherited adds the descriptors that came from the caller. This process's own all close at execve.
func addInherited(files map[int]int) error {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, e := range entries {
		fd, _ := strconv.Atoi(e.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			files[fd] = fd
		}
	}
	return err
}

// explain puts a step of the sandbox that failed in the terms of the command line.
func (o *options) explain(err error) error {
	const tooLittle = 1 << 20 // the kill then comes while the program still shares the init's memory
	if limit := o.cgMem.bytes(); limit > 0 && limit < tooLittle && errors.Is(err, io.ErrUnexpectedEOF) {
		return sentence("No program can start in so little memory: --cg-mem is in kilobytes")
	}
	step, ok := errors.AsType[*jail.SetupError](err)
	if !ok {
		return err
	}
	switch step.Step {
	case "open":
		for _, name := range o.streams() {
			if name != "" && inBox(name) == step.Object {
				return because(step.Err, `open("%s")`, name)
			}
		}
	case "chdir":
		return because(step.Err, "chdir")
	case "bind", "mount", "find the mount point":
		for _, r := range o.mounted() {
			if r.out != "" && (step.Step == "bind" && r.out == step.Object || step.Step != "bind" && r.in == step.Object) {
				return r.failed(step.Err)
			}
		}
	}
	return sentence("Cannot start the sandbox: " + err.Error())
}
