// Package unit has the drivers that run unit tests in one sandbox and a solution in another, and the frames
// that brig carries between them.
package unit

import (
	"embed"
	"encoding/binary"
	"io"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dialogue"
)

//go:embed python/*.py node/*.cjs
var scripts embed.FS

func script(name string) string {
	text, _ := scripts.ReadFile(name)
	return string(text)
}

// A Driver is the two programs of a language. Each makes a request into the one that runs it.
type Driver struct{ Tests, Solution func(*brig.Request) }

// For returns a language's driver, if it has one.
func For(language string) (Driver, bool) {
	switch language {
	case "python":
		return Driver{pythonTests(), pythonSolution()}, true
	case "javascript":
		return Driver{node("wire.cjs", "remote.cjs", "suite.cjs", "tests.cjs"), node("wire.cjs", "solution.cjs")}, true
	}
	return Driver{}, false
}

var (
	pythonTests    = python("_brig_wire", "_brig_remote", "_brig_tests")
	pythonSolution = python("_brig_wire", "_brig_solution")
)

// python takes modules, of which the last has the main function.
func python(modules ...string) func() func(*brig.Request) {
	return sync.OnceValue(func() func(*brig.Request) {
		library := &dialogue.Library{}
		for _, name := range modules {
			library.Modules = append(library.Modules, dialogue.Module{Name: name + ".py", Source: script("python/" + name + ".py")})
		}
		return func(req *brig.Request) {
			req.Code, req.Live.Peer.Library = "__import__('"+modules[len(modules)-1]+"').main()", library
			// The order of a set of strings would otherwise differ from run to run, and between the two sides.
			req.Env = map[string]string{"PYTHONHASHSEED": "0"}
		}
	})
}

// node takes files, of which the last is the program.
func node(files ...string) func(*brig.Request) {
	const folder = ".brig/"
	return func(req *brig.Request) {
		req.Code = `require("./` + folder + files[len(files)-1] + `");`
		for _, name := range files {
			req.Files = append(req.Files, brig.File{Path: folder + name, Text: script("node/" + name)})
		}
	}
}

// A Kind is the first byte of a frame. The length of the rest follows in four bytes.
type Kind byte

// What the tests' driver writes.
const (
	Plan    Kind = 'P' // a JSON list of tests that are to come
	Begin   Kind = 'B' // a test's name
	Verdict Kind = 'V' // a failure or SKIP, a space, and why; outside a test it stands for those that do not run
	End     Kind = 'E'
	Call    Kind = 'C' // for the solution, which must reply
	Wary    Kind = 'W' // the last reply may be far larger than its bytes
	Done    Kind = 'Z' // empty if the tests never used the solution
)

// What the solution's driver writes. Only its first frame comes before the solution can have had a say.
const (
	Hello    Kind = 'H' // it has started; the tests' driver says so too
	Unparsed Kind = 'U' // the compiler's message
	Reply    Kind = 'R'
	Gone     Kind = 'X' // why it is ending
)

// What brig writes, besides passing on a Call, a Reply, and an empty Gone.
const (
	Source Kind = 'S' // each driver's first frame: the solution, or the tests as JSON
	Part   Kind = 'D' // the beginning of a Reply, which may yet be cut short by Gone
)

// ReadHead reads the beginning of a frame.
func ReadHead(r io.Reader) (kind Kind, size int64, err error) {
	var head [5]byte
	_, err = io.ReadFull(r, head[:])
	return Kind(head[0]), int64(binary.BigEndian.Uint32(head[1:])), err
}

// ReadText reads the rest of a frame, and keeps no more than so much of it.
func ReadText(r io.Reader, size, keep int64) (string, error) {
	text := make([]byte, min(size, keep))
	_, err := io.ReadFull(r, text)
	if err == nil {
		_, err = io.CopyN(io.Discard, r, size-int64(len(text)))
	}
	return string(text), err
}

// Head returns the beginning of a frame.
func Head(kind Kind, size int64) []byte {
	return binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(size))
}

// Frame returns a whole frame.
func Frame(kind Kind, payload []byte) []byte {
	return append(Head(kind, int64(len(payload))), payload...)
}
