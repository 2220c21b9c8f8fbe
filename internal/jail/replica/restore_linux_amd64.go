package replica

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/script"
)

// robustListAfterID is how far glibc's list of robust mutexes lies after the thread's id.
const robustListAfterID = 16

// A restoration is a replica's script.
type restoration struct {
	*script.Script
	*description
	fromVDSO, checks []uintptr
}

// restore lists the steps, and returns them with the executable that runs them.
func restore(d *description, st state, robustList bool) (*script.Script, []byte) {
	r := &restoration{Script: script.New(scriptAt), description: d}
	r.ReportFD = ChannelFD
	r.Call("close descriptors", "", unix.SYS_CLOSE_RANGE, MemoryFD+1, 1<<32-1, 0)
	r.clearMemory()
	r.mapFiles()
	for _, region := range d.regions {
		if !region.isKernels() && (region.written || !region.isFile()) {
			r.mapOwn(region)
		}
	}
	// A page that is read and then written would fault twice, and while the request waits.
	for _, p := range d.busy {
		r.Call("take memory", "", unix.SYS_MADVISE, p.address, p.size, unix.MADV_POPULATE_WRITE).OnError(script.Next)
	}
	r.Call("close descriptors", "", unix.SYS_CLOSE, MemoryFD)
	r.restoreThread(&st, robustList)
	r.restoreSignals(&st)
	r.restoreLayout().Then(script.Return)

	st.armed, st.threadID = 0, d.threadID
	st.fromVDSO, st.checks = r.Words(append(r.fromVDSO, 0)...), r.Words(append(r.checks, 0)...)
	data := make([]byte, page)
	copy(data, script.Memory(&st))
	return r.Script, executable(append(data, r.Link()...))
}

// clearMemory unmaps what execve gave the process, and moves the vDSO to where the C library has seen it.
func (r *restoration) clearMemory() {
	kernels := slices.DeleteFunc(slices.Clone(r.regions), func(region region) bool { return !region.isKernels() })
	move := func(region region, from, to uintptr) *script.Step {
		return r.Call("move", region.name, unix.SYS_MREMAP, from, region.size(), region.size(), unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED, to)
	}
	var vdso uintptr
	if i := slices.IndexFunc(kernels, func(region region) bool { return region.name == "[vdso]" }); i >= 0 {
		vdso = kernels[i].start
	}
	staged := func(region region) uintptr { return stagingAt + region.start - kernels[0].start }
	for _, region := range kernels {
		r.fromVDSO = append(r.fromVDSO, move(region, region.start-vdso, staged(region)).ArgAddress(0))
	}
	r.Call("unmap the stack", "", unix.SYS_MUNMAP, ownEnd, userEnd-ownEnd)
	for _, region := range kernels {
		move(region, staged(region), region.start)
	}
}

// mapFiles maps what the process has not written to. The entry then checks that each is the file that it was.
func (r *restoration) mapFiles() {
	const fd = MemoryFD + 1
	var stat unix.Stat_t
	var names []string
	clean := map[string][]region{}
	for _, region := range r.regions {
		if region.isFile() && !region.written {
			if clean[region.name] == nil {
				names = append(names, region.name)
			}
			clean[region.name] = append(clean[region.name], region)
		}
	}
	for _, name := range names {
		id, seen := r.files[name], r.Space(unsafe.Sizeof(stat))
		r.Call("open", name, unix.SYS_OPEN, r.String(name), unix.O_RDONLY).Expect(fd)
		r.Call("look at", name, unix.SYS_FSTAT, fd, seen)
		changed := seen + unsafe.Offsetof(stat.Ctim)
		r.checks = append(r.checks, seen+unsafe.Offsetof(stat.Ino), id.inode, changed, id.changedSeconds, changed+8, id.changedNanoseconds)
		for _, region := range clean[name] {
			flags := uintptr(unix.MAP_PRIVATE)
			if region.shared {
				flags = unix.MAP_SHARED
			}
			r.Call("map", name, unix.SYS_MMAP, region.start, region.size(), region.protection, flags|unix.MAP_FIXED, fd, region.offset)
		}
		r.Call("close", name, unix.SYS_CLOSE, fd)
	}
}

// mapOwn makes a region of the process's own memory.
func (r *restoration) mapOwn(region region) {
	protection, flags := region.protection, uintptr(unix.MAP_PRIVATE|unix.MAP_FIXED)
	if region.has("nr") {
		flags |= unix.MAP_NORESERVE
	}
	if slices.ContainsFunc(region.pieces, func(p piece) bool { return !p.mapped }) {
		protection |= unix.PROT_READ | unix.PROT_WRITE
	}
	if len(region.pieces) != 1 || !region.pieces[0].mapped || region.pieces[0].size != region.size() {
		anonymous := flags | unix.MAP_ANONYMOUS
		if region.has("gd") {
			anonymous |= unix.MAP_GROWSDOWN
		}
		r.Call("map memory", region.name, unix.SYS_MMAP, region.start, region.size(), protection, anonymous, ^uintptr(0), 0)
	}
	for _, p := range region.pieces {
		if p.mapped {
			r.Call("map the image", region.name, unix.SYS_MMAP, p.address, p.size, protection, flags, MemoryFD, p.offset)
			continue
		}
		if p.size > page {
			r.Call("take memory", region.name, unix.SYS_MADVISE, p.address, p.size, unix.MADV_POPULATE_WRITE)
		}
		r.Call("read the image", region.name, unix.SYS_PREAD64, MemoryFD, p.address, p.size, p.offset).Expect(int(p.size))
	}
	if protection != region.protection {
		r.Call("protect memory", region.name, unix.SYS_MPROTECT, region.start, region.size(), region.protection)
	}
	if region.has("wf") {
		r.Call("keep memory from forks", region.name, unix.SYS_MADVISE, region.start, region.size(), unix.MADV_WIPEONFORK)
	}
}

// restoreThread tells the kernel again what the C library told it of the first thread.
func (r *restoration) restoreThread(st *state, robustList bool) {
	const setFS, robustListSize, leastRseq, rseqSignature = 0x1002, 24, 32, 0x53053053
	thread := uintptr(st.threadPointer)
	r.Call("set the thread pointer", "", unix.SYS_ARCH_PRCTL, setFS, thread)
	r.Call("set the thread's id", "", unix.SYS_SET_TID_ADDRESS, r.clearedAtExit)
	if robustList {
		r.Call("set the robust list", "", unix.SYS_SET_ROBUST_LIST, r.threadID+robustListAfterID, robustListSize)
	}
	if r.rseqSize > 0 {
		r.Call("register restartable sequences", "", unix.SYS_RSEQ, thread+r.rseqOffset, max(r.rseqSize, leastRseq), 0, rseqSignature)
	}
	r.Call("take the name", r.name, unix.SYS_PRCTL, unix.PR_SET_NAME, r.String(r.name))
}

func (r *restoration) restoreSignals(st *state) {
	const disabled = 2 // SS_DISABLE
	for i, action := range st.actions {
		if action[0] != 0 {
			r.Call("set a signal's action", "", unix.SYS_RT_SIGACTION, uintptr(i+1), script.Value(r.Script, action), 0, 8)
		}
	}
	if st.signalStack[1]&disabled == 0 {
		r.Call("set the signal stack", "", unix.SYS_SIGALTSTACK, script.Value(r.Script, st.signalStack), 0)
	}
	if st.blocked != 0 {
		r.Call("block signals", "", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, script.Value(r.Script, st.blocked), 0, 8)
	}
}

// restoreLayout moves the break, and what /proc shows as the stack and the arguments. That takes no capability.
func (r *restoration) restoreLayout() *script.Step {
	type mmMap struct {
		layout
		auxv            uintptr
		auxvSize, exeFD int32
	}
	m := mmMap{r.layout, r.Bytes(r.auxv), int32(len(r.auxv)), -1}
	return r.Call("move the break", "", unix.SYS_PRCTL, unix.PR_SET_MM, unix.PR_SET_MM_MAP, script.Value(r.Script, m), unsafe.Sizeof(m))
}

// executable is an ELF file of the code and the data that follows it.
func executable(data []byte) []byte {
	type header struct {
		ident                                [16]byte
		kind, machine                        uint16
		version                              uint32
		entry, segmentsAt, _                 uint64
		_                                    uint32
		size, segmentSize, segments, _, _, _ uint16
	}
	type segment struct {
		kind, flags                                     uint32
		offset, address, _, fileSize, memorySize, align uint64
	}
	const (
		program, load, stack    = 2, 1, 0x6474e551
		read, write, execute    = 4, 2, 1
		headerSize, segmentSize = unsafe.Sizeof(header{}), unsafe.Sizeof(segment{})
	)
	code, size := codePage(), uint64(len(data))
	copy(code, script.Memory(&header{
		ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, // 64 bits, little-endian, version 1
		kind:  program, machine: unix.EM_X86_64, version: 1,
		entry: restoreAt, segmentsAt: uint64(headerSize), size: uint16(headerSize), segmentSize: uint16(segmentSize), segments: 3,
	}))
	copy(code[headerSize:], script.Memory(&[3]segment{
		{kind: load, flags: read | execute, address: base, fileSize: page, memorySize: page, align: page},
		{kind: load, flags: read | write, offset: page, address: stateAt, fileSize: size, memorySize: size, align: page},
		{kind: stack, flags: read | write},
	}))
	return append(code, data...)
}
