package wasm

import (
	"cmp"
	"hash/fnv"
	"io"
	"io/fs"
	"path"

	wasisys "github.com/tetratelabs/wazero/experimental/sys"
	"github.com/tetratelabs/wazero/sys"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/hostcall"
)

// These bound a table that lives outside the module's memory. Each of the three mounts has maxOpenFiles.
const (
	maxOpenFiles   = 1024
	maxDescriptors = 4 * maxOpenFiles
)

// A boxFS shows a directory of the box to WASI. No path can reach the host, since the box is not on it.
type boxFS struct {
	wasisys.UnimplementedFS
	host hostcall.Host
	root string
	open int
}

func errno(err error) wasisys.Errno {
	if err == nil {
		return 0
	}
	// wazero has no ENOSPC.
	return cmp.Or(map[string]wasisys.Errno{
		"ENOENT": wasisys.ENOENT, "EEXIST": wasisys.EEXIST, "EISDIR": wasisys.EISDIR, "ENOTDIR": wasisys.ENOTDIR, "EROFS": wasisys.EROFS,
		"ENOTEMPTY": wasisys.ENOTEMPTY, "EINVAL": wasisys.EINVAL, "ENAMETOOLONG": wasisys.ENAMETOOLONG,
	}[err.Error()], wasisys.EIO)
}

func (b *boxFS) do(op hostcall.Op, name string, c hostcall.Call) wasisys.Errno {
	c.Op, c.Name = op, path.Join(b.root, name)
	_, err := b.host(c)
	return errno(err)
}

func (b *boxFS) describe(name string, info brig.FileInfo) sys.Stat_t {
	inode := fnv.New64()
	_, _ = io.WriteString(inode, path.Join(b.root, name))
	at := info.Modified.UnixNano()
	stat := sys.Stat_t{Ino: inode.Sum64(), Mode: fs.FileMode(info.Mode), Nlink: 1, Size: info.Size, Atim: at, Mtim: at, Ctim: at}
	if info.Type == brig.Directory {
		stat.Mode |= fs.ModeDir
	}
	return stat
}

func (b *boxFS) Stat(name string) (sys.Stat_t, wasisys.Errno) {
	info, err := b.host.Stat(path.Join(b.root, name))
	return b.describe(name, info), errno(err)
}

func (b *boxFS) Lstat(name string) (sys.Stat_t, wasisys.Errno) { return b.Stat(name) }

func (b *boxFS) Readlink(name string) (string, wasisys.Errno) {
	_, failure := b.Stat(name)
	return "", cmp.Or(failure, wasisys.EINVAL)
}

func (b *boxFS) Mkdir(name string, _ fs.FileMode) wasisys.Errno {
	return b.do(hostcall.MakeDir, name, hostcall.Call{})
}

func (b *boxFS) Rename(from, to string) wasisys.Errno {
	if len(to) > hostcall.MaxData/2 {
		return wasisys.ENAMETOOLONG
	}
	return b.do(hostcall.Rename, from, hostcall.Call{Data: []byte(path.Join(b.root, to))})
}

func (b *boxFS) Rmdir(name string) wasisys.Errno {
	if stat, failure := b.Stat(name); failure == 0 && !stat.Mode.IsDir() {
		return wasisys.ENOTDIR
	}
	return b.do(hostcall.Remove, name, hostcall.Call{})
}

func (b *boxFS) Unlink(name string) wasisys.Errno {
	if stat, _ := b.Stat(name); stat.Mode.IsDir() {
		return wasisys.EISDIR
	}
	return b.do(hostcall.Remove, name, hostcall.Call{})
}

func (b *boxFS) OpenFile(name string, flag wasisys.Oflag, _ fs.FileMode) (wasisys.File, wasisys.Errno) {
	has := func(bits wasisys.Oflag) bool { return flag&bits != 0 }
	stat, failure := b.Stat(name)
	writes := has(wasisys.O_RDWR | wasisys.O_WRONLY)
	switch {
	case b.open == maxOpenFiles:
		failure = wasisys.EAGAIN
	case failure == 0 && has(wasisys.O_CREAT) && has(wasisys.O_EXCL):
		failure = wasisys.EEXIST
	case failure == 0 && has(wasisys.O_DIRECTORY) && !stat.Mode.IsDir():
		failure = wasisys.ENOTDIR
	case failure == 0 && writes && stat.Mode.IsDir():
		failure = wasisys.EISDIR
	case failure == wasisys.ENOENT && has(wasisys.O_CREAT), failure == 0 && has(wasisys.O_TRUNC):
		failure = b.do(hostcall.Truncate, name, hostcall.Call{})
	}
	if failure != 0 {
		return nil, failure
	}
	b.open++
	return &boxFile{fs: b, name: name, isDir: stat.Mode.IsDir(), writes: writes, appends: has(wasisys.O_APPEND)}, 0
}

// A boxFile stands for a path, so it does not follow a file that is renamed or removed while it is open.
type boxFile struct {
	wasisys.UnimplementedFile
	fs                     *boxFS
	name                   string
	isDir, writes, appends bool
	offset                 int64 // in bytes, or for a directory in entries
	closed                 bool
}

func (f *boxFile) IsDir() (bool, wasisys.Errno)        { return f.isDir, 0 }
func (f *boxFile) IsAppend() bool                      { return f.appends }
func (f *boxFile) SetAppend(enable bool) wasisys.Errno { f.appends = enable; return 0 }
func (f *boxFile) Stat() (sys.Stat_t, wasisys.Errno)   { return f.fs.Stat(f.name) }

func (f *boxFile) Ino() (sys.Inode, wasisys.Errno) {
	return f.fs.describe(f.name, brig.FileInfo{}).Ino, 0
}

func (f *boxFile) Pread(buffer []byte, offset int64) (int, wasisys.Errno) {
	reply, err := f.fs.host(hostcall.Call{Op: hostcall.ReadAt, Name: path.Join(f.fs.root, f.name), At: offset, Size: int64(len(buffer))})
	return copy(buffer, reply.Data), errno(err)
}

func (f *boxFile) Read(buffer []byte) (int, wasisys.Errno) {
	n, failure := f.Pread(buffer, f.offset)
	f.offset += int64(n)
	return n, failure
}

func (f *boxFile) writeAt(data []byte, offset int64) (n int, end int64, failure wasisys.Errno) {
	if !f.writes {
		return 0, 0, wasisys.EBADF
	}
	end, err := f.fs.host.WriteAt(path.Join(f.fs.root, f.name), data, offset)
	if err != nil {
		return 0, 0, errno(err)
	}
	return len(data), end, 0
}

func (f *boxFile) Pwrite(data []byte, offset int64) (int, wasisys.Errno) {
	if offset < 0 {
		return 0, wasisys.EINVAL
	}
	n, _, failure := f.writeAt(data, offset)
	return n, failure
}

func (f *boxFile) Write(data []byte) (int, wasisys.Errno) {
	offset := f.offset
	if f.appends {
		offset = -1
	}
	n, end, failure := f.writeAt(data, offset)
	if failure == 0 {
		f.offset = end
	}
	return n, failure
}

// position keeps go vet from taking wazero's Seek for a mistaken io.Seeker.
type position = int64

func (f *boxFile) Seek(offset position, whence int) (position, wasisys.Errno) {
	switch whence {
	case io.SeekCurrent:
		offset += f.offset
	case io.SeekEnd:
		stat, _ := f.Stat()
		offset += stat.Size
	}
	if offset < 0 || whence > io.SeekEnd {
		return 0, wasisys.EINVAL
	}
	f.offset = offset
	return offset, 0
}

func (f *boxFile) Truncate(size int64) wasisys.Errno {
	if !f.writes {
		return wasisys.EBADF
	}
	return f.fs.do(hostcall.Truncate, f.name, hostcall.Call{Size: size})
}

func (f *boxFile) Readdir(most int) (entries []wasisys.Dirent, failure wasisys.Errno) {
	for most <= 0 || len(entries) < most {
		page, err := f.fs.host.ListPage(path.Join(f.fs.root, f.name), f.offset)
		if err != nil || len(page) == 0 {
			return entries, errno(err)
		}
		if most > 0 {
			page = page[:min(len(page), most-len(entries))]
		}
		for _, info := range page {
			stat := f.fs.describe(path.Join(f.name, info.Name), info)
			entries = append(entries, wasisys.Dirent{Ino: stat.Ino, Name: info.Name, Type: stat.Mode.Type()})
		}
		f.offset += int64(len(page))
	}
	return entries, 0
}

func (f *boxFile) Close() wasisys.Errno {
	if !f.closed {
		f.closed, f.fs.open = true, f.fs.open-1
	}
	return 0
}
