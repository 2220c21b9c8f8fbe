package replica

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const mostRegions = 16 << 10

// A description is what capture.py says of the process, apart from its memory.
type description struct {
	// The C library keeps the thread's id at threadID, and has the kernel clear clearedAtExit.
	threadID, clearedAtExit uintptr
	rseqOffset, rseqSize    uintptr

	name    string
	layout  layout
	auxv    []byte
	files   map[string]identity
	regions []region
	// busy are the stretches that a short script writes to.
	busy []piece
}

// A layout is the start of the kernel's struct prctl_mm_map.
type layout struct {
	startCode, endCode, startData, endData, startBrk, brk, startStack, argStart, argEnd, envStart, envEnd uintptr
}

// An identity tells a file from the one that an upgrade has put in its place.
type identity struct{ inode, changedSeconds, changedNanoseconds uintptr }

// A region is an entry of /proc/PID/smaps.
type region struct {
	start, end, offset uintptr
	protection         uintptr
	shared             bool
	// name is a path, a word in brackets, or empty.
	name string
	// written says that it has pages of its own.
	written bool
	// isBSS says that it holds the executable's own variables.
	isBSS bool
	flags []string
	// pieces are its content in the image. The rest is the file's, or zero.
	pieces []piece
}

func (r *region) size() uintptr        { return r.end - r.start }
func (r *region) isFile() bool         { return strings.HasPrefix(r.name, "/") }
func (r *region) isKernels() bool      { return r.name == "[vdso]" || strings.HasPrefix(r.name, "[vvar") }
func (r *region) has(flag string) bool { return slices.Contains(r.flags, flag) }

func parseDescription(text string) (d *description, err error) {
	parts := strings.SplitN(text, "\x00", 7)
	if len(parts) != 6 {
		return nil, errors.New("it does not have six parts")
	}
	d = &description{files: map[string]identity{}}
	if _, err := fmt.Sscan(parts[0], &d.threadID, &d.clearedAtExit, &d.rseqOffset, &d.rseqSize); err != nil {
		return nil, err
	}
	if d.auxv, err = hex.DecodeString(parts[2]); err != nil {
		return nil, err
	}
	for line := range strings.Lines(parts[3]) {
		var id identity
		at := strings.IndexByte(line, '/')
		if _, err := fmt.Sscan(line[:max(at, 0)], &id.inode, &id.changedSeconds, &id.changedNanoseconds); err != nil || len(d.files) == mostRegions {
			return nil, fmt.Errorf("the file %.80q", line)
		}
		d.files[strings.TrimSuffix(line[at:], "\n")] = id
	}
	for line := range strings.Lines(parts[5]) {
		var p piece
		if _, err := fmt.Sscan(line, &p.address, &p.size); err != nil || len(d.busy) == mostRegions {
			return nil, fmt.Errorf("the stretch %.80q", line)
		}
		d.busy = append(d.busy, p)
	}
	if err := d.parseStat(parts[1]); err != nil {
		return nil, err
	}
	return d, d.parseRegions(parts[4])
}

func (d *description) parseStat(stat string) error {
	const firstAfterName, last = 3, 51
	open, closed := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	fields := strings.SplitN(strings.TrimSpace(stat[closed+1:]), " ", last)
	if open < 0 || closed < open || len(fields) <= last-firstAfterName {
		return errors.New("its stat is cut short")
	}
	field := func(number int) uintptr {
		n, _ := strconv.ParseUint(fields[number-firstAfterName], 10, 64) // the kernel refuses a zero
		return uintptr(n)
	}
	d.name = stat[open+1 : closed]
	d.layout = layout{field(26), field(27), field(45), field(46), field(47), field(47), field(28), field(48), field(49), field(50), field(51)}
	return nil
}

func (d *description) parseRegions(smaps string) error {
	for line := range strings.Lines(smaps) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if !strings.HasSuffix(key, ":") {
			r, err := parseRegion(key, value)
			if n := len(d.regions); err != nil || n == mostRegions || n > 0 && r.start < d.regions[n-1].end {
				return fmt.Errorf("the mapping %.80q", line)
			}
			d.regions = append(d.regions, r)
			continue
		}
		if len(d.regions) == 0 {
			return errors.New("its mappings have no start")
		}
		switch r := &d.regions[len(d.regions)-1]; key {
		case "Anonymous:", "Swap:":
			r.written = r.written || strings.TrimSpace(value) != "0 kB"
		case "VmFlags:":
			r.flags = strings.SplitN(value, " ", 64)
		}
	}
	d.regions = slices.DeleteFunc(d.regions, func(r region) bool { return r.start >= userEnd || r.start >= base && r.end <= stagingAt })
	for i, r := range d.regions {
		d.regions[i].isBSS = i > 0 && r.name == "" && r.start == d.regions[i-1].end && r.start-d.layout.endData < page
		_, known := d.files[r.name]
		switch {
		case r.end > userEnd || r.start < ownEnd && r.end > base:
			return fmt.Errorf("the mapping at %#x is in the way", r.start)
		case r.isFile() && !known, r.shared && r.protection&unix.PROT_WRITE != 0:
			return fmt.Errorf("%.256q cannot be mapped again", r.name)
		case r.name == "[heap]":
			d.layout.brk = r.end
		}
	}
	return nil
}

func parseRegion(span, rest string) (r region, err error) {
	fields := strings.SplitN(rest, " ", 5)
	if len(fields) < 4 || len(fields[0]) != 4 {
		return r, unix.EINVAL
	}
	if _, err := fmt.Sscanf(span+" "+fields[1], "%x-%x %x", &r.start, &r.end, &r.offset); err != nil || r.start >= r.end || (r.start|r.end)%page != 0 {
		return r, unix.EINVAL
	}
	for i, right := range []uintptr{unix.PROT_READ, unix.PROT_WRITE, unix.PROT_EXEC} {
		if fields[0][i] != '-' {
			r.protection |= right
		}
	}
	if r.shared = fields[0][3] == 's'; len(fields) == 5 {
		r.name = strings.TrimLeft(fields[4], " ")
	}
	return r, nil
}
