//go:build linux

package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/tinyelf"
)

// A trial is a request with its one right answer.
type trial struct {
	req            brig.Request
	status         brig.Status
	stdout, stderr string
	// holds, if set, checks the output in their place.
	holds func(*brig.Result) bool
	// witnessed code tells the soak's own server when it begins.
	witnessed bool
	// inSession leaves the memory limit to the session.
	inSession bool
}

// modestMemory lets several sandboxes fit in the cramped daemon.
const modestMemory = 48 << 20

func (t trial) check(res *brig.Result) error {
	if res.Status != t.status || t.holds != nil && !t.holds(res) || t.holds == nil && (res.Stdout != t.stdout || res.Stderr != t.stderr) {
		return fmt.Errorf("%q gave %s, with %.200q and %.200q; want %s, with %.200q", t.req.Argv, res.Status, res.Stdout, res.Stderr, t.status, t.stdout)
	}
	return nil
}

func shell(script string, limits brig.Limits) brig.Request {
	return brig.Request{Argv: []string{"sh", "-c", script}, Limits: limits}
}

func program(content []byte, limits brig.Limits) brig.Request {
	return brig.Request{Argv: []string{"./a"}, Files: []brig.File{{Path: "a", Bytes: content, Executable: true}}, Limits: limits}
}

func flipped(id string) string { return strings.Map(func(r rune) rune { return r ^ 1 }, id) }

// flip is the cheapest run whose answer depends on its input.
func flip(id string) trial {
	req := program(tinyelf.Flip(), brig.Limits{})
	req.Argv = append(req.Argv, id)
	return trial{req: req, status: brig.OK, stdout: flipped(id)}
}

// tell is a script that tells the witness at $u that $0 began, stays for $1 seconds, and prints $0.
const tell = `exec 3<>/dev/tcp/${u%%:*}/${u##*:} || exit
printf 'POST /ran/%s HTTP/1.1\r\nHost: %s\r\nContent-Length: 0\r\n\r\n' "$0" "$u" >&3; read -r _ status _ <&3
[ "$status" = 200 ] && sleep "$1" && echo "$0"`

// witnessed stays for a while after it has told the witness, so that kills find it running.
func witnessed(id string, stay time.Duration) trial {
	req := brig.Request{Argv: []string{"bash", "-c", "u=${BRIG_GRANT_WITNESS_URL#http://}; " + tell, id, fmt.Sprint(stay.Seconds())}, Grants: []string{"witness"}}
	return trial{req: req, status: brig.OK, stdout: id + "\n", witnessed: true}
}

// mix has the ordinary runs.
var mix = []func(id string) trial{
	flip,
	func(id string) trial {
		input := strings.Repeat(id, 100)
		return trial{req: brig.Request{Argv: []string{"cat"}, Stdin: input}, status: brig.OK, stdout: input}
	},
	func(id string) trial {
		return trial{req: shell("echo "+id+" >&2; exit 3", brig.Limits{}), status: brig.Failed, stderr: id + "\n"}
	},
	func(id string) trial { // a file that an earlier run had left would show
		req := shell("echo "+id+" >> out", brig.Limits{})
		req.Collect = []string{"*"}
		return trial{req: req, status: brig.OK, holds: func(r *brig.Result) bool { return len(r.Files) == 1 && string(r.Files[0].Bytes) == id+"\n" }}
	},
	func(id string) trial {
		t, streamed := flip(id), new(bytes.Buffer)
		t.req.Live.Stdout, t.holds = streamed, func(r *brig.Result) bool { return r.Stdout == flipped(id) && streamed.String() == r.Stdout }
		return t
	},
	func(string) trial { return spin(2 * time.Millisecond) },
	func(string) trial {
		return trial{req: program(tinyelf.Touch(1<<30), brig.Limits{MemoryBytes: 8 << 20}), status: brig.MemoryLimit}
	},
	func(string) trial {
		req := shell("i=0; while [ $((i += 1)) -lt 100 ]; do sleep 999 & done", brig.Limits{Processes: 4})
		return trial{req: req, status: brig.Failed, holds: func(r *brig.Result) bool {
			return slices.Contains(r.LimitsHit, brig.LimitProcesses) || r.Enforced[brig.LimitProcesses] == brig.ByRlimit && strings.Contains(r.Stderr, "fork")
		}}
	},
	func(id string) trial {
		req := brig.Request{Argv: []string{"yes", id}, Limits: brig.Limits{OutputBytes: 256 << 10, KeepBytes: 4 << 10}}
		return trial{req: req, status: brig.OutputLimit, holds: func(r *brig.Result) bool { return strings.HasPrefix(r.Stdout, id+"\n"+id) }}
	},
	func(string) trial {
		return trial{req: brig.Request{Argv: []string{"sleep", "999"}, Limits: brig.Limits{Wall: 10 * time.Millisecond}}, status: brig.WallLimit}
	},
	func(id string) trial {
		return trial{req: brig.Request{Language: "python", Code: fmt.Sprintf("print(%q)", id)}, status: brig.OK, stdout: id + "\n"}
	},
	func(id string) trial { return witnessed(id, 0) },
}

func spin(cpu time.Duration) trial {
	return trial{req: program(tinyelf.Spin(), brig.Limits{CPU: cpu}), status: brig.CPULimit}
}
