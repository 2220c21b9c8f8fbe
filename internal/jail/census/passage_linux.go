//go:build amd64 || arm64

package census

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// watchBytes is one watch of an epoll, and markBytes one of an inotify with the inode that it keeps.
const watchBytes, markBytes = 256, nodeBytes

// newPipeBytes is what a pipe can hold until it is resized.
func newPipeBytes() int64 { return 16 * int64(os.Getpagesize()) }

// eventsBytes is an inotify's full queue.
var eventsBytes = sync.OnceValue(func() int64 {
	const largestEvent = 512
	return largestEvent * setting("fs/inotify/max_queued_events", 16384)
})

func setting(name string, usual int64) int64 {
	text, _ := os.ReadFile("/proc/sys/" + name)
	if n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
		return n
	}
	return usual
}

// A passage bounds the pipes, epolls and inotifies that have been sent through a socket and not received.
//
// Nothing shows which those are: a filter cannot read a message, another thread can change it after a tracer
// has, and the socket that holds it may be in passage itself. But the calls that make room in them can be seen.
// So while anything is in passage, all the room that there has been since nothing was is taken to be full.
type passage struct {
	// room is what there may be. recent is the same by the last survey alone, which may have missed some.
	room, recent int64
	// named is the room of named pipes, which can be opened at any time.
	named atomic.Int64
	// made is the room that no survey has yet begun with.
	made atomic.Int64
}

func (p *passage) add(bytes int64) { p.made.Add(bytes) }

// begin comes before a survey, which may miss what is made while it looks.
func (p *passage) begin() {
	made := p.made.Swap(0)
	p.room, p.recent = p.room+made, p.recent+made
}

// bytes takes a survey's descriptors, and whether any others are in passage.
func (p *passage) bytes(open *descriptors, others bool) int64 {
	if p.room = max(p.room, open.room); others {
		p.recent = p.room
		return p.room + p.made.Load() + p.named.Load() - open.pipeRoom
	}
	p.room, p.recent = min(p.room, max(p.recent, open.room)), open.room
	return 0
}

// hiddenUnixSocket reports whether a Unix socket that can hold descriptors has none itself: it is in passage,
// or has not been accepted.
func hiddenUnixSocket(pid int, open *descriptors) bool {
	const inodeColumn = 6
	for line := range strings.Lines(read(pid, "net/unix")) {
		if fields := strings.Fields(line); len(fields) > inodeColumn {
			if inode, err := strconv.ParseUint(fields[inodeColumn], 10, 64); err == nil && !open.sockets[inode] {
				return true
			}
		}
	}
	return false
}

// pins bound the pages that sendfile has left in sockets. The kernel charges a socket for the bytes, but
// one byte keeps a whole page, also after its file has let go of it.
type pins struct {
	bytes int64
	made  atomic.Int64
}

// add takes one call, whose first and last pages may be nearly unused.
func (p *pins) add() { p.made.Add(2 * int64(os.Getpagesize())) }

func (p *pins) begin() { p.bytes += p.made.Swap(0) }

// within forgets the pages that cannot be in so many bytes of buffers.
func (p *pins) within(buffers int64) int64 {
	const pagesInPacket, smallestPacket = 17, 512
	p.bytes = min(p.bytes, buffers/smallestPacket*pagesInPacket*int64(os.Getpagesize()))
	return p.bytes
}
