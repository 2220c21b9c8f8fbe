package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

var kernelFlag = flag.String("kernel", "", "Linux `image` for the qemu scenario (default: as brig setup finds one)")

const systemPython = "[languages.python]\ncommand = \"/usr/bin/python3\"\n"

var printOne = brig.Request{Language: "python", Code: "print(1)"}

// hasTools notes what a scenario lacks.
func (b *bench) hasTools(tools ...string) bool {
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			b.note("left out: %s is not installed", tool)
			return false
		}
	}
	os.Setenv("BRIG_GUEST", b.binary("brig-guest")) // as a release has it, beside brig
	return true
}

// runscRun is the least that runs a program of the host's under gVisor: no limits, no files, no cgroups.
func (b *bench) runscRun(argv ...string) contender {
	dir := b.tempDir()
	for _, name := range []string{"usr", "proc", "dev", "tmp", "sys", "etc"} {
		b.check(os.MkdirAll(filepath.Join(dir, "root", name), 0o755))
	}
	for _, name := range []string{"bin", "lib", "lib64"} {
		b.check(os.Symlink("usr/"+name, filepath.Join(dir, "root", name)))
	}
	type object = map[string]any
	config, err := json.Marshal(object{
		"ociVersion": "1.0.2", "root": object{"path": "root", "readonly": true},
		"process": object{"args": argv, "cwd": "/", "env": []string{"PATH=/usr/bin"}},
		"mounts":  []object{{"destination": "/usr", "source": "/usr", "type": "bind", "options": []string{"rbind", "ro"}}},
		"linux":   object{"namespaces": []object{{"type": "pid"}, {"type": "mount"}, {"type": "network"}}},
	})
	b.check(errors.Join(err, os.WriteFile(dir+"/config.json", config, 0o644)))
	return b.process("runsc run", "runsc", "--root="+dir+"/state", "--network=none", "--ignore-cgroups",
		fmt.Sprint("--rootless=", os.Geteuid() != 0), "run", "--bundle="+dir, filepath.Base(b.work))
}

// brigRun is the whole command, from its start to the end of its clean-up.
func (b *bench) brigRun(config string, args ...string) contender {
	return b.process("brig run", append([]string{b.binary("brig"), "run", "--config", b.file("config.toml", []byte(config))}, args...)...)
}

func coldGVisor(b *bench) error {
	if !b.hasTools("runsc", "/usr/bin/python3") {
		return nil
	}
	const config = "providers = [\"gvisor\"]\n" + systemPython
	runner := b.runner(config)
	for _, argv := range [][]string{{"/usr/bin/true"}, {"/usr/bin/python3", "-c", "print(1)"}} {
		name := filepath.Base(argv[0])
		t := b.compare(name, b.runscRun(argv...), b.brigRun(config, append([]string{"--"}, argv...)...), b.request("library", runner, brig.Request{Argv: argv}))
		b.atMost("brig run against runsc run, of "+name, t.row("brig run").Ratio, 1.2)
	}
	return nil
}

// smallRoot returns a root with the system's Python, which is also packed as its name with ".tar".
func (b *bench) smallRoot() string {
	root := filepath.Join(b.tempDir(), "root")
	b.check(walltest.Root(root))
	return root
}

func coldDocker(b *bench) error {
	if os.Geteuid() != 0 {
		b.note("left out: starting an engine needs root")
		return nil
	}
	if !b.hasTools("dockerd", "docker") {
		return nil
	}
	engine, err := walltest.StartEngine(nil)
	b.check(err)
	b.cleanup(func() { _ = engine.Stop() })
	_, err = engine.Docker("import", b.smallRoot()+".tar", "bench")
	b.check(err)
	config := fmt.Sprintf("providers = [\"docker\"]\n[docker]\nhost = %q\nimage = \"bench\"\n", engine.Host)
	t := b.compare("true", b.process("docker run --rm", engine.Command("run", "--rm", "--network=none", "bench", "/usr/bin/true")...),
		b.brigRun(config, "--", "/usr/bin/true"), b.request("library", b.runner(config), brig.Request{Argv: []string{"/usr/bin/true"}}))
	b.atMost("brig run against docker run --rm", t.row("brig run").Ratio, 1)
	return nil
}

// qemuConfig sets up a machine with Python. Keys of [qemu] may be added to what it returns.
func (b *bench) qemuConfig() string {
	config := fmt.Sprintf("providers = [\"qemu\"]\n[qemu]\nroot = %q\nkernel = %q\n", b.smallRoot(), *kernelFlag)
	if out, err := exec.CommandContext(b.ctx, b.binary("brig"), "setup", "qemu", "--config", b.file("config.toml", []byte(config))).CombinedOutput(); err != nil {
		b.check(fmt.Errorf("brig setup qemu: %w: %s", err, out))
	}
	return config
}

func (b *bench) bootAndRun(config string) contender {
	return b.request("boot and run", b.runner(config+"snapshots = false"), printOne)
}

func restoredQEMU(b *bench) error {
	if !b.hasTools("qemu-system-x86_64", "/usr/bin/python3") {
		return nil
	}
	config := b.qemuConfig()
	runner := b.runner(config)
	res, err := b.expect(runner, printOne, brig.OK)
	b.check(err)
	b.note("the tier is %s; below vm, the machine is emulated", res.Tier)
	b.compare("print(1)", b.bootAndRun(config), b.request("restore and run", runner, printOne))
	return nil
}
