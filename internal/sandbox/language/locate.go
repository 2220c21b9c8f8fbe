package language

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A locator returns the real program behind the one that was found, and the directories that it cannot work without.
type locator func(ctx context.Context, program string) (command string, prefixes []string, err error)

func locatePython(ctx context.Context, program string) (string, []string, error) {
	out, _, err := ask(ctx, program, "-I", "-c", `import sys; print(sys.executable, sys.prefix, sys.base_prefix, sep="\n")`)
	lines := strings.Split(out, "\n")
	lines = lines[max(0, len(lines)-3):] // a site-packages hook may have printed first
	return lines[0], lines[1:], err
}

func locateNode(ctx context.Context, program string) (string, []string, error) {
	out, _, err := ask(ctx, program, "-p", "process.execPath")
	return out, nil, err
}

// locateBy is for an interpreter that prints its own path when it is given these arguments.
func locateBy(args ...string) locator {
	return func(ctx context.Context, program string) (string, []string, error) {
		out, _, err := ask(ctx, program, args...)
		return out, nil, err
	}
}

// unlessInSystem takes a program among the system's files for the real one.
func unlessInSystem(locate locator) locator {
	return func(ctx context.Context, program string) (string, []string, error) {
		if inSystem(program) && inSystem(resolve(program)) {
			return program, nil, nil
		}
		return locate(ctx, program)
	}
}

func locateGo(ctx context.Context, program string) (string, []string, error) {
	root, _, err := ask(ctx, program, "env", "GOROOT")
	return filepath.Join(root, "bin/go"), []string{root}, err
}

func locateRust(ctx context.Context, program string) (string, []string, error) {
	root, _, err := ask(ctx, program, "--print", "sysroot")
	return filepath.Join(root, "bin/rustc"), []string{root}, err
}

func locateJava(ctx context.Context, program string) (string, []string, error) {
	_, settings, err := ask(ctx, program, "-J-XshowSettings:properties", "-version")
	if err != nil {
		return "", nil, err
	}
	_, root, _ := strings.Cut(settings, "java.home = ")
	root, _, _ = strings.Cut(root, "\n")
	root = strings.TrimSuffix(root, "/jre")
	prefixes := []string{root}
	// Distributions keep a JDK's settings in /etc, behind links.
	for _, dir := range []string{"conf", "lib", "jre"} {
		_ = filepath.WalkDir(filepath.Join(root, dir), func(name string, _ fs.DirEntry, _ error) error {
			target, _ := os.Readlink(name)
			if parts := strings.Split(target, "/"); len(parts) > 2 && parts[1] == "etc" && strings.HasPrefix(parts[2], "java") {
				prefixes = append(prefixes, "/etc/"+parts[2])
			}
			return nil
		})
	}
	return filepath.Join(root, "bin/javac"), outermost(prefixes), nil
}

// ask runs one of the operator's programs with fixed arguments. It runs in /, because version managers
// obey files in the working directory, which untrusted code may have written.
func ask(ctx context.Context, program string, args ...string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = "/", &complaint, time.Second
	cmd.Env = append(managerEnv(), "GOTOOLCHAIN=local", "RUSTUP_AUTO_INSTALL=0")
	out, err := cmd.Output()
	if err != nil {
		first, _, _ := strings.Cut(strings.TrimSpace(complaint.String()), "\n")
		return "", "", fmt.Errorf("%s does not work (%w): %.200s", program, err, first)
	}
	return strings.TrimSpace(string(out)), complaint.String(), nil
}

// managerEnv is the part of brig's environment by which version managers choose a toolchain.
func managerEnv() (env []string) {
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		switch name {
		case "PATH":
			dirs := slices.DeleteFunc(filepath.SplitList(value), func(dir string) bool { return !filepath.IsAbs(dir) })
			env = append(env, "PATH="+strings.Join(slices.Concat(dirs, systemPath), string(filepath.ListSeparator)))
		case "HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "PYENV_ROOT", "PYENV_VERSION", "NODENV_ROOT", "NODENV_VERSION", "VOLTA_HOME",
			"RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "CARGO_HOME", "JAVA_HOME", "JENV_ROOT", "JENV_VERSION", "RBENV_ROOT", "RBENV_VERSION",
			"ASDF_DATA_DIR", "MISE_DATA_DIR":
			env = append(env, pair)
		default:
			if (strings.HasPrefix(name, "ASDF_") || strings.HasPrefix(name, "MISE_")) && strings.HasSuffix(name, "_VERSION") {
				env = append(env, pair)
			}
		}
	}
	slices.Sort(env)
	return env
}
