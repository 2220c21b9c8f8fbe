// Package walltest builds what the tests and benchmarks of gvisor, docker and qemu stand on, from the packages of
// a Debian machine and with no registry.
package walltest

import (
	"bytes"
	_ "embed"
	"fmt"
	"os/exec"
)

//go:embed root.sh
var rootScript string

func output(argv ...string) (string, error) {
	out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", argv[0], err, out)
	}
	return string(bytes.TrimSpace(out)), nil
}

// Root makes dir a small root with the system's Python, Bash and core utilities, and writes it to dir.tar too.
func Root(dir string) error {
	_, err := output("bash", "-c", rootScript, "root.sh", dir)
	return err
}

// Pack writes a directory's content as a tar archive.
func Pack(dir, archive string) error {
	_, err := output("tar", "-C", dir, "-cf", archive, ".")
	return err
}
