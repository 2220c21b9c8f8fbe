// Package hostcall is all that an embedded engine can ask of the world: a few calls on streams and files.
// They are answered by a box in memory, or inside a Linux sandbox by the operating system.
package hostcall

import (
	"context"
	"encoding/json"
	"io"

	"github.com/brig-sandbox/brig"
)

// MaxData is the most that one call or reply carries.
const MaxData = 1 << 20

// An Op says what a Call asks for, and which of its fields count.
type Op byte

// The calls. Paths are absolute.
const (
	Read     Op = iota + 1 // up to Size bytes of stream At; none at its end
	Write                  // Data to stream At
	Dial                   // the grant Name, as the new stream N
	Close                  // stream At
	Stat                   // Name, as a brig.FileInfo in JSON
	List                   // some entries of Name, from number At on, in JSON
	ReadAt                 // up to Size bytes of Name, from offset At
	WriteAt                // Data to Name at offset At, or at its end for -1; N is the offset after it
	Truncate               // Name to Size, creating it if need be
	MakeDir                // Name, in a directory that exists
	Remove                 // Name, a file or an empty directory
	Rename                 // Name to the path in Data

	// These frame a worker's life, and no Host sees them.
	begin
	interrupt
	end
)

// The streams that a program starts with.
const (
	Stdin = iota
	Stdout
	Stderr
	Channel
)

// A Call is one request.
type Call struct {
	Op       Op
	Name     string
	At, Size int64
	Data     []byte
}

// An Errno is an error by its POSIX name, such as ENOENT.
type Errno string

func (e Errno) Error() string { return string(e) }

// A Reply is a call's result.
type Reply struct {
	N    int64
	Data []byte
}

// A Host answers calls, also at once. Its errors are Errnos, and it keeps no call's Data.
type Host func(Call) (Reply, error)

// A Program is a command as an engine receives it.
type Program struct {
	Argv, Env []string
	Dir       string
	// Builtin is set where Argv[0] is a role.
	Builtin bool
	// MemoryBytes bounds what the engine allocates for the code. Zero leaves that to the sandbox around it.
	MemoryBytes int64

	Host Host `json:"-"`
	// Interrupts receives for each SIGINT.
	Interrupts <-chan struct{} `json:"-"`
	// Holds, if set, is told how much memory the code has whenever that grows.
	Holds func(bytes int64) `json:"-"`
}

// An Exit is how a program ended.
type Exit struct {
	Code, Signal int
	OutOfMemory  bool
}

// The signals that an engine's end is reported as, by their Linux numbers.
const (
	SigInt  = 2
	SigAbrt = 6
	SigKill = 9
)

// An Engine runs a program to its end.
type Engine func(context.Context, *Program) Exit

// Stat describes a file.
func (h Host) Stat(name string) (info brig.FileInfo, err error) {
	reply, err := h(Call{Op: Stat, Name: name})
	if err == nil {
		err = json.Unmarshal(reply.Data, &info)
	}
	return info, err
}

// List returns a whole directory.
func (h Host) List(name string) ([]brig.FileInfo, error) {
	all := []brig.FileInfo{}
	for {
		some, err := h.ListPage(name, int64(len(all)))
		if all = append(all, some...); err != nil || len(some) < pageEntries {
			return all, err
		}
	}
}

// ListPage returns some of a directory's entries, and none past its end.
func (h Host) ListPage(name string, from int64) (page []brig.FileInfo, err error) {
	reply, err := h(Call{Op: List, Name: name, At: from})
	if err == nil {
		err = json.Unmarshal(reply.Data, &page)
	}
	return page, err
}

// pageEntries fit in MaxData even if each byte of each name needs an escape.
const pageEntries = 512

// Page answers List from a directory's sorted names.
func Page(names []string, from int64, describe func(name string) brig.FileInfo) (Reply, error) {
	names = names[min(max(from, 0), int64(len(names))):]
	page := make([]brig.FileInfo, min(len(names), pageEntries))
	for i := range page {
		page[i] = describe(names[i])
	}
	data, err := json.Marshal(page)
	return Reply{Data: data}, err
}

// ReadFile returns a whole file.
func (h Host) ReadFile(name string) (content []byte, err error) {
	for {
		reply, err := h(Call{Op: ReadAt, Name: name, At: int64(len(content)), Size: MaxData})
		if content = append(content, reply.Data...); err != nil || len(reply.Data) < MaxData {
			return content, err
		}
	}
}

// WriteFile creates or replaces a file.
func (h Host) WriteFile(name string, content []byte) error {
	_, err := h(Call{Op: Truncate, Name: name})
	if err == nil {
		_, err = h.WriteAt(name, content, 0)
	}
	return err
}

// WriteAt writes to a file that exists, at its end for offset -1, and returns the offset after the data.
func (h Host) WriteAt(name string, data []byte, offset int64) (int64, error) {
	for {
		n := min(len(data), MaxData)
		reply, err := h(Call{Op: WriteAt, Name: name, At: offset, Data: data[:n]})
		if data, offset = data[n:], reply.N; err != nil || len(data) == 0 {
			return offset, err
		}
	}
}

// Stream returns one of the program's streams.
func (h Host) Stream(number int64) io.ReadWriteCloser { return stream{h, number} }

type stream struct {
	host   Host
	number int64
}

func (s stream) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	reply, err := s.host(Call{Op: Read, At: s.number, Size: int64(min(len(p), MaxData))})
	if err == nil && len(reply.Data) == 0 {
		err = io.EOF
	}
	return copy(p, reply.Data), err
}

func (s stream) Write(p []byte) (written int, err error) {
	for written < len(p) {
		n := min(len(p)-written, MaxData)
		if _, err := s.host(Call{Op: Write, At: s.number, Data: p[written : written+n]}); err != nil {
			return written, err
		}
		written += n
	}
	return written, nil
}

func (s stream) Close() error {
	_, err := s.host(Call{Op: Close, At: s.number})
	return err
}
