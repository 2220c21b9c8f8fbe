package language

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// An installation is a program, and what a box must see of the host to run it.
type installation struct {
	Command string   `json:"command"`
	Mounts  []string `json:"mounts"`
}

func (l *Language) inspect(ctx context.Context, program string) (found installation, err error) {
	var prefixes []string
	if l.locate != nil {
		found.Command, prefixes, err = l.locate(ctx, program)
	} else {
		found.Command, err = followToInstallation(program)
	}
	if err != nil {
		return found, err
	}
	if !filepath.IsAbs(found.Command) {
		return found, fmt.Errorf("%s did not say where it is installed: is it %s?", program, l.Name)
	}
	resolved, err := filepath.EvalSymlinks(found.Command)
	if err != nil {
		return found, err
	}
	if prefix := filepath.Dir(filepath.Dir(resolved)); len(prefixes) == 0 && !inSystem(resolved) && isPrefix(prefix) && l.set.checkMount(prefix) == nil {
		prefixes = []string{prefix}
	}
	for _, prefix := range slices.DeleteFunc(prefixes, inSystem) {
		if err := l.set.checkMount(prefix); err != nil {
			return found, fmt.Errorf("%s is installed in %s, and %w", program, prefix, err)
		}
		found.Mounts = append(found.Mounts, prefix)
	}
	found.Mounts = outermost(reach(found.Command, found.Mounts))
	return found, nil
}

// followToInstallation resolves links, but for those among the system's files: a box has them too, and a
// program there may act on the name that it is called by.
func followToInstallation(program string) (string, error) {
	resolved, err := filepath.EvalSymlinks(program)
	if inSystem(program) && inSystem(resolved) {
		return program, err
	}
	return resolved, err
}

// reach adds to mounts whatever a box needs to follow the links from a program's name to its file.
func reach(name string, mounts []string) []string {
	for range 40 {
		if !inSystem(name) && !slices.ContainsFunc(mounts, func(m string) bool { return within(name, m) }) {
			prefix := filepath.Dir(filepath.Dir(name))
			if !slices.ContainsFunc(mounts, func(m string) bool { return resolve(m) == resolve(prefix) }) {
				return append(mounts, name)
			}
			mounts = append(mounts, prefix) // another name for what is mounted already
		}
		target, err := os.Readlink(name)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(name), target)
		}
		name = target
	}
	return mounts
}

// isPrefix tells an installation from a directory that merely has a bin, such as ~/.cargo with its credentials.
func isPrefix(dir string) bool {
	return stamp(dir+"/bin") != "" && (stamp(dir+"/lib") != "" || stamp(dir+"/libexec") != "")
}

// inSystem reports whether every box on the host's root sees a path already.
func inSystem(name string) bool {
	return slices.ContainsFunc([]string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives"},
		func(dir string) bool { return within(name, dir) })
}

func within(name, dir string) bool {
	return name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

func resolve(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	return name
}

// outermost sorts paths, and drops those that lie inside another.
func outermost(paths []string) (kept []string) {
	for _, name := range slices.Sorted(slices.Values(paths)) {
		if !slices.ContainsFunc(kept, func(dir string) bool { return within(name, dir) }) {
			kept = append(kept, name)
		}
	}
	return kept
}

// checkMount refuses a path that is, or holds, a home directory or another place where secrets are kept.
func (s *Set) checkMount(name string) error {
	if _, err := os.Stat(name); err != nil {
		return err
	}
	name = resolve(name)
	private := []string{"/etc", "/run", "/tmp", "/var/lib", "/proc", "/sys", "/dev"}
	if keys, err := s.home.State(); err == nil {
		private = append(private, keys)
	}
	for _, dir := range homes() {
		private = append(private, dir, dir+"/.local/share", dir+"/.config", dir+"/.cache", dir+"/.ssh")
	}
	for _, dir := range private {
		if within(resolve(dir), name) {
			return fmt.Errorf("a sandbox may not see %s, which would show it %s", name, dir)
		}
	}
	return nil
}

func homes() []string {
	dirs, _ := filepath.Glob("/home/*")
	dirs = append(dirs, "/root", "/home")
	if own := os.Getenv("HOME"); filepath.IsAbs(own) {
		dirs = append(dirs, filepath.Clean(own))
	}
	passwd, _ := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(passwd)) {
		if fields := strings.Split(line, ":"); len(fields) == 7 && filepath.IsAbs(fields[5]) {
			if uid, _ := strconv.Atoi(fields[2]); uid >= 1000 {
				dirs = append(dirs, filepath.Clean(fields[5]))
			}
		}
	}
	return dirs
}
