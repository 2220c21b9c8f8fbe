//go:build amd64 || arm64

package isolate

import (
	_ "embed"
	"errors"
	"fmt"
	"os"

	"github.com/brig-sandbox/brig/internal/base/version"
	"github.com/brig-sandbox/brig/internal/jail"
	"golang.org/x/sys/unix"
)

//go:embed usage.txt
var usageText string

// Main runs one command line and returns the exit status. The process must end with it.
func Main(args []string) int {
	unix.Umask(0o022)
	c, err := identify()
	if err != nil {
		return finish(c, failure(err), -1, false)
	}
	_, inOrder := os.LookupEnv("POSIXLY_CORRECT")
	o, err := parseOptions(args, inOrder)
	if err != nil {
		err = fmt.Errorf("%w; see isolate --help", err)
	}
	if o.asUID != nil && o.asGID != nil && err == nil {
		err = c.delegate(*o.asUID, *o.asGID)
	}
	if err != nil && o.asUID != nil && !c.setuid {
		return finish(c, failure(err), -1, false) // the meta file was to be opened as someone else
	}
	// This is opened first, while /proc/self/fd holds nothing but what the caller passed.
	meta, metaErr := openMeta(c, o.meta)
	if err == nil {
		err = metaErr
	}
	var r report
	if err == nil {
		r, err = dispatch(c, o)
	}
	if err != nil {
		r = failure(err)
	}
	return finish(c, r, meta, o.silent)
}

func openMeta(c caller, name string) (int, error) {
	switch name {
	case "":
		return -1, nil
	case "-":
		return unix.Stdout, nil
	}
	fd := -1
	err := c.act(func() (err error) {
		fd, err = unix.Open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_NOCTTY|unix.O_CLOEXEC, 0o666)
		return err
	})
	if err != nil {
		return -1, because(err, "Failed to open metafile '%s'", name)
	}
	return fd, nil
}

func finish(c caller, r report, meta int, silent bool) int {
	// A caller that has stopped reading stderr must still get the meta file.
	if meta > unix.Stderr {
		if err := c.write(meta, r.meta()); err != nil {
			r = failure(because(err, "Cannot write the meta file"))
		}
	}
	if !silent || r.exitCode() == exitInternal {
		_ = c.write(unix.Stderr, r.line()) // there is nowhere left to complain
	}
	if meta == unix.Stdout && c.write(meta, r.meta()) != nil {
		return exitInternal
	}
	return r.exitCode()
}

func dispatch(c caller, o *options) (report, error) {
	say := func(text string) (report, error) {
		if err := c.write(unix.Stdout, text); err != nil {
			return report{}, because(err, "Cannot write to stdout")
		}
		return report{}, nil
	}
	switch o.command {
	case "help":
		return say(usageText)
	case "version":
		return say("isolate from brig " + version.String() + ", compatible with isolate 2.6\n")
	}
	if o.command == "run" && !o.shareNet {
		jail.Expect()
	}
	cfg, err := loadConfig(c)
	if err != nil {
		return report{}, err
	}
	switch o.command {
	case "check-config":
		text, err := describe(c, cfg)
		if err != nil || o.verbose == 0 {
			return report{}, err
		}
		return say(text)
	case "print-cg-root":
		groups := findCgroups(c, cfg)
		defer groups.Close()
		if !groups.Memory() {
			return report{}, errors.New("there is no control group to limit memory with: " + groups.Obstacle)
		}
		return say(groups.Parents()[0] + "\n")
	}
	b, err := lockBox(c, cfg, o.box, o.wait)
	if err != nil {
		return report{}, err
	}
	defer b.unlock()
	switch o.command {
	case "init":
		if err := b.init(o.quota); err != nil {
			return report{}, err
		}
		if o.cg && !o.silent {
			warnOfSampling(c, cfg)
		}
		return say(b.path() + "\n")
	case "cleanup":
		if o.cg {
			sweepCgroups(c, cfg)
		}
		return report{}, b.cleanup()
	}
	return b.run(o)
}

// describe checks what parsing cannot, and returns the settings that are in force.
func describe(c caller, cfg *config) (string, error) {
	ids, err := cfg.ids(readFile)
	if err != nil {
		return "", err
	}
	for _, dir := range []string{cfg.boxRoot, cfg.lockRoot} {
		if c.setuid {
			if err := c.cannotChange(dir, lookNoFurther); err != nil {
				return "", err
			}
		}
	}
	source, restricted := cfg.file, 0
	if source == "" {
		source = "no file: these are the defaults"
	}
	if cfg.restrictedInit {
		restricted = 1
	}
	return fmt.Sprintf("# %s\nbox_root = %s\nlock_root = %s\nfirst_uid = %d\nfirst_gid = %d\nnum_boxes = %d\nsyscall_flags = %d\nrestricted_init = %d\n",
		source, cfg.boxRoot, cfg.lockRoot, ids.uid, ids.gid, ids.count, cfg.syscallFlags, restricted), nil
}
