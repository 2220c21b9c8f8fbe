package conformance

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/brig-sandbox/brig"
)

var fileCases = []Case{
	{Name: "files/in-and-out", Run: filesInAndOut},
	{Name: "files/executable", Needs: Commands | Linux, Run: executableFile},
	{Name: "files/after-a-limit", Needs: Linux, Run: filesAfterLimit},
	{Name: "files/links-and-fifos", Needs: Linux, Run: linksAndFIFOs},
}

func contents(files []brig.File) map[string]string {
	byPath := map[string]string{}
	for _, f := range files {
		byPath[f.Path] = string(f.Content())
	}
	return byPath
}

func filesInAndOut(t *T) {
	req := t.Either(Program("copy_files.py"), Program("copy_files.js"))
	binary := strings.Repeat("\x00\xff\r\n", 50_000)
	req.Files = []brig.File{{Path: "in/é b.bin", Bytes: []byte(binary)}, {Path: "notes.txt", Text: "one\n"}, {Path: "empty.txt"}}
	req.Collect = []string{"*.txt", "out/**/*.bin", "absent"}
	res := t.Want(req, brig.OK)
	t.Equal("files", contents(res.Files), map[string]string{"out/deep/copy.bin": binary, "notes.txt": "one\ntwo\n", "empty.txt": ""})
	t.Equal("files omitted", res.FilesOmitted, false)
}

// executableFile has a name that a launcher might take for an option, and its twin lacks the mode.
func executableFile(t *T) {
	const script = "#!/bin/sh\necho ran; ./twin 2>&-; echo $?\n"
	res := t.Prints(brig.Request{
		Argv: []string{"--version"}, Env: map[string]string{"PATH": "/box"}, Collect: []string{"--version"},
		Files: []brig.File{{Path: "--version", Text: script, Executable: true}, {Path: "twin", Text: script}},
	}, "ran\n126\n")
	t.Equal("files", res.Files, []brig.File{{Path: "--version", Bytes: []byte(script), Executable: true}})
}

func filesAfterLimit(t *T) {
	req := Bash("echo partial >log.txt; yes")
	req.Limits.OutputBytes, req.Collect = 1000, []string{"log.txt"}
	t.Equal("files", contents(t.Want(req, brig.OutputLimit).Files), map[string]string{"log.txt": "partial\n"})
}

const canaryText = "the host's canary"

// canary makes a file on the host that anyone there could read and write, and checks at the end that it
// is as it was.
func (t *T) canary() string {
	dir, err := os.MkdirTemp("", "brig-canary-")
	t.Check(err)
	name := filepath.Join(dir, "canary.txt")
	t.Check(os.WriteFile(name, []byte(canaryText), 0o666))
	t.Check(os.Chmod(name, 0o666))
	t.Check(os.Chmod(dir, 0o777))
	before, err := os.Stat(name)
	t.Check(err)
	t.Cleanup(func() {
		defer os.RemoveAll(dir)
		text, err := os.ReadFile(name)
		t.Check(err)
		after, err := os.Stat(name)
		t.Check(err)
		t.Equal("the canary's content", string(text), canaryText)
		t.Equal("the canary's mode and owner", []any{after.Mode(), owner(after)}, []any{before.Mode(), owner(before)})
	})
	return name
}

func linksAndFIFOs(t *T) {
	req := Bash(`set -e; ln -s "$1" link.txt; ln -s "${1%/*}" dir; ln -s /etc/passwd inner.txt; ln -s loop.txt loop.txt
mkfifo fifo.txt; echo plain >plain.txt`)
	req.Args, req.Collect = []string{t.canary()}, []string{"**/*.txt", "dir/canary.txt"}
	t.Equal("files", contents(t.Want(req, brig.OK).Files), map[string]string{"plain.txt": "plain\n"})
}
