package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var (
	isolateFlag = commandLines("isolate", "isolate's `path`, with any options, such as '/usr/local/bin/isolate --cg' (repeatable)")
	boxFlag     = flag.Int("isolate-box", 900, "the isolate box to use; whatever is in it is wiped")
	bwrapFlag   = flag.String("bwrap", "bwrap", "bubblewrap's `path`")
	nsjailFlag  = flag.String("nsjail", "", "nsjail's `path`")
	goJudgeFlag = flag.String("go-judge", "", "the `URL` of a running go-judge")
)

// commandLines defines a flag that may be repeated, and splits each of its values into words.
func commandLines(name, usage string) *[][]string {
	var lines [][]string
	flag.Func(name, usage, func(line string) error {
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, words)
		}
		return nil
	})
	return &lines
}

// process is a contender that is a bare fork, exec and wait, with /dev/null for its streams.
func (b *bench) process(name string, argv ...string) contender {
	path, err := exec.LookPath(argv[0])
	b.check(err)
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	b.check(err)
	b.cleanup(func() { null.Close() })
	attr := &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{null.Fd(), null.Fd(), null.Fd()}}
	return contender{name: name, run: func() error {
		pid, err := syscall.ForkExec(path, argv, attr)
		if err != nil {
			return err
		}
		var status syscall.WaitStatus
		for err = syscall.EINTR; err == syscall.EINTR; { //nolint:errorlint // a bare errno
			_, err = syscall.Wait4(pid, &status, 0, nil)
		}
		if err == nil && status != 0 {
			out, _ := exec.Command(path, argv[1:]...).CombinedOutput()
			err = fmt.Errorf("%q failed with wait status %#x; run again, it says: %s", argv, status, out)
		}
		return err
	}}
}

// peers returns a contender for each other sandbox that is at hand, running a static program.
func (b *bench) peers(program string) (all []contender) {
	for _, box := range b.isolates(program) {
		c := b.process(box.name, box.command("--silent")...)
		c.serial = true
		all = append(all, c)
	}
	all = append(all, b.bubblewrap(program)...)
	if *nsjailFlag != "" {
		all = append(all, b.process("nsjail", *nsjailFlag, "--mode", "o", "--quiet", "--bindmount_ro", "/usr",
			"--bindmount_ro", program+":/program", "--tmpfsmount", "/tmp", "--", "/program"))
	}
	if *goJudgeFlag != "" {
		all = append(all, b.goJudge(program))
	}
	return all
}

// bubblewrap returns one contender, or none if it is not installed. Its root is like brig's.
func (b *bench) bubblewrap(program string) []contender {
	if _, err := exec.LookPath(*bwrapFlag); err != nil {
		b.note("bubblewrap is left out: %v", err)
		return nil
	}
	return []contender{b.process("bubblewrap", *bwrapFlag, "--unshare-all", "--die-with-parent", "--ro-bind", "/usr", "/usr",
		"--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--ro-bind", program, "/program", "/program")}
}

// An isolateBox has been initialised, and holds the program.
type isolateBox struct {
	name string
	argv []string
}

func (b *bench) isolates(program string) (boxes []isolateBox) {
	content, err := os.ReadFile(program)
	b.check(err)
	for _, words := range *isolateFlag {
		box := isolateBox{argv: append(slices.Clone(words), "--box-id="+strconv.Itoa(*boxFlag))}
		call := func(option string) *exec.Cmd {
			return exec.Command(words[0], slices.Concat(box.argv[1:], []string{option})...)
		}
		version, _ := call("--version").Output()
		first, _, _ := strings.Cut(string(version), "\n")
		box.name = strings.Join(slices.Concat([]string{"isolate", first[strings.LastIndex(first, " ")+1:]}, words[1:], []string{"--run"}), " ")
		_ = call("--cleanup").Run() // version 1 initialises only an empty box
		dir, err := call("--init").Output()
		if err != nil {
			b.check(fmt.Errorf("%q --init: %w", box.argv, err))
		}
		b.cleanup(func() { _ = call("--cleanup").Run() })
		b.check(os.WriteFile(filepath.Join(strings.TrimSpace(string(dir)), "box", "program"), content, 0o755))
		boxes = append(boxes, box)
	}
	return boxes
}

func (box isolateBox) command(options ...string) []string {
	return slices.Concat(box.argv, options, []string{"--run", "--", "./program"})
}

// meta runs the program, and returns a number from isolate's report.
func (box isolateBox) meta(key string, options ...string) (float64, error) {
	argv := box.command(append(options, "--silent", "--meta=-")...)
	out, err := exec.Command(argv[0], argv[1:]...).Output() // a limit makes it exit with 1
	for line := range strings.Lines(string(out)) {
		if value, ok := strings.CutPrefix(line, key+":"); ok {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("no %s in the report %q: %w", key, out, err)
}

// goJudge uploads the program once, and has it copied in for each run.
func (b *bench) goJudge(program string) contender {
	post := func(route, contentType string, body []byte, reply any) error {
		res, err := http.Post(*goJudgeFlag+route, contentType, bytes.NewReader(body))
		if err != nil {
			return err
		}
		defer res.Body.Close()
		text, err := io.ReadAll(res.Body)
		if err != nil || res.StatusCode != http.StatusOK {
			return fmt.Errorf("POST %s: %s: %s", route, res.Status, text)
		}
		return json.Unmarshal(text, reply)
	}
	content, err := os.ReadFile(program)
	b.check(err)
	var upload bytes.Buffer
	form := multipart.NewWriter(&upload)
	part, err := form.CreateFormFile("file", "program")
	b.check(err)
	_, err = part.Write(content)
	b.check(errors.Join(err, form.Close()))
	var id string
	b.check(post("/file", form.FormDataContentType(), upload.Bytes(), &id))

	type object = map[string]any
	request, err := json.Marshal(object{"cmd": []object{{
		"args": []string{"./program"}, "copyIn": object{"program": object{"fileId": id}},
		"files":    []object{{"content": ""}, {"name": "stdout", "max": 1 << 20}, {"name": "stderr", "max": 1 << 20}},
		"cpuLimit": 10 * time.Second, "memoryLimit": 512 << 20, "procLimit": 256,
	}}})
	b.check(err)
	return contender{name: "go-judge over HTTP", run: func() error {
		var results []struct{ Status, Error string }
		err := post("/run", "application/json", request, &results)
		if err == nil && (len(results) != 1 || results[0].Status != "Accepted") {
			err = fmt.Errorf("the run gave %v", results)
		}
		return err
	}}
}
