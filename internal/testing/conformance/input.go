package conformance

import (
	"crypto/sha256"
	"fmt"
	"io"
	"strings"

	"github.com/brig-sandbox/brig"
)

var inputCases = []Case{
	{Name: "input/file", Needs: Linux, Run: inputIsAFile},
	{Name: "input/live-and-large", Run: largeLiveInput},
	{Name: "input/live-and-unread", Run: unreadLiveInput},
	{Name: "input/live-in-a-session", Needs: Sessions, Run: liveInputInASession},
}

// readsAFile takes its input in each of the ways that a pipe does not allow.
const readsAFile = `
import mmap, os
data = os.read(0, os.fstat(0).st_size)
print(data, mmap.mmap(0, 0, access=mmap.ACCESS_READ)[:] == data, open("/dev/stdin", "rb").read() == data, os.lseek(0, 0, 0))
try:
    os.write(os.open("/dev/stdin", os.O_WRONLY), b"x")
except OSError:
    print("sealed")
`

func inputIsAFile(t *T) {
	const want = "b'6 7\\n' True True 0\nsealed\n"
	req := Python(readsAFile)
	req.Stdin, req.Cold = "6 7\n", true
	t.Prints(req, want)
	t.Equal("a session's cold run", t.Open(brig.SessionRequest{}).Want(req, brig.OK).Stdout, want)
}

// echo copies its input to its output.
func (t *T) echo() brig.Request {
	if t.Has(Linux) {
		return Bash("cat")
	}
	return JavaScript(`process.stdout.write(require("fs").readFileSync(0))`)
}

func sha256Hex(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func largeLiveInput(t *T) {
	input := strings.Repeat("\x00\xbb\r\n\x04\xff", 100_000)
	req := t.echo()
	req.Live.Stdin = strings.NewReader(input)
	res := t.Want(req, brig.OK)
	t.Equal("the output's digest", sha256Hex(string(res.StdoutBytes)), sha256Hex(input))
	record, err := t.Keys.VerifyResult(res)
	t.Check(err)
	t.Equal("the input's digest in the receipt", record.Request.Stdin, sha256Hex(input))
}

// unreadLiveInput neither comes nor ends, and must not delay the result.
func unreadLiveInput(t *T) {
	idle, _ := io.Pipe()
	defer idle.Close()
	req := t.marked()
	req.Live.Stdin = idle
	t.Prints(req, "ran\n")
}

func liveInputInASession(t *T) {
	s := t.Open(brig.SessionRequest{})
	req := t.Either("print(input())", `console.log(require("fs").readFileSync(0, "utf8"))`)
	req.Live.Stdin = strings.NewReader("typed")
	_, err := s.Run(t.Ctx(), req)
	t.WantRefusal(err, brig.ErrInvalidRequest) // a cell takes its input whole
	req.Cold = true
	t.Equal("a program, with the input that the refusal left", s.Want(req, brig.OK).Stdout, "typed\n")
}
