//go:build linux && (amd64 || arm64)

package jail

import (
	"cmp"
	"errors"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/census"
	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/jail/script"
)

// rootBuilder fills a new tmpfs. The tmpfs is the working directory, so a relative path is inside the
// sandbox and an absolute one is still the host's.
type rootBuilder struct {
	*launch
	made map[string]bool
	// foreign are the paths beneath which someone else decides what there is.
	foreign []string
	trees   []uintptr
	store   string // where the Store is, once it is mounted
	// While hasStash is set, the mounts that go in its place are waiting.
	hasStash bool
	waiting  []func()
}

// trees returns the detached mounts that the supervisor sends first.
func (l *launch) trees() (trees []int) {
	if l.spec.Root != nil {
		trees = append(trees, l.spec.Root.Tree)
	}
	mounts := l.spec.Mounts
	if l.parent != nil {
		mounts = l.own
	}
	for _, m := range mounts {
		if m.Kind == Bind && m.Tree != 0 {
			trees = append(trees, m.Tree)
		}
	}
	return trees
}

func (l *launch) newRootBuilder() *rootBuilder {
	b := &rootBuilder{launch: l, made: map[string]bool{"/": true}, trees: l.receive("receive the mounts", len(l.trees()))}
	l.Call("set the umask", "", unix.SYS_UMASK, 0)
	return b
}

// buildRoot makes a new root with the mounts, and goes into it.
func (l *launch) buildRoot(mounts []Mount) (*rootBuilder, error) {
	b := l.newRootBuilder()
	l.Call("make mounts private", "", unix.SYS_MOUNT, 0, l.String("/"), 0, unix.MS_REC|unix.MS_PRIVATE)
	var root uintptr
	switch store := l.spec.store(); {
	case l.spec.Root != nil:
		root, b.trees, b.made["/dev"], b.made["/proc"] = b.trees[0], b.trees[1:], true, true
	case store < 0:
		root = b.newFileSystem("tmpfs", tmpfsOptions(mounts, l.spec.ScratchBytes), unix.MOUNT_ATTR_NOSUID)
	default:
		root = b.newFileSystem("tmpfs", tmpfsOptions(mounts[:store], 0), unix.MOUNT_ATTR_NOSUID)
	}
	l.Call("mount the root", "", unix.SYS_MOVE_MOUNT, root, l.String(""), cwd, l.String("/"), unix.MOVE_MOUNT_F_EMPTY_PATH)
	l.Call("enter the root", "", unix.SYS_FCHDIR, root)
	l.close(root)
	return b, b.addAll(mounts)
}

// completeRoot adds to the parent's root what is one sandbox's own.
func (l *launch) completeRoot() (*rootBuilder, error) {
	b := l.newRootBuilder()
	for _, point := range l.parent.points {
		b.made[point] = true
	}
	b.hasStash = !l.privileged
	err := b.addAll(l.own)
	if b.hasStash {
		b.dropStash()
	}
	return b, err
}

func (b *rootBuilder) addAll(mounts []Mount) error {
	var masks []Mount
	for _, m := range mounts {
		if b.isMask(m) {
			masks = append(masks, m)
		} else if err := b.add(m); err != nil {
			return &SetupError{"mount", m.Target, err}
		}
	}
	if b.store != "" {
		attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY, Attr_clr: unix.MOUNT_ATTR_NODEV}
		b.Call("restrict", b.store, unix.SYS_MOUNT_SETATTR, cwd, b.String(b.store[1:]), 0, script.Value(b.Script, attr), unix.MOUNT_ATTR_SIZE_VER0)
	}
	for _, m := range masks { // they take the Store's flags
		b.Call("mount", m.Target, unix.SYS_MOUNT, b.String(m.Source[1:]), b.String(m.Target[1:]), 0, unix.MS_BIND)
	}
	return nil
}

// isMask reports whether a Device covers a file of the new /proc, and the Store has that device already.
func (b *rootBuilder) isMask(m Mount) bool {
	return m.Kind == Device && b.store != "" && b.privileged && path.Dir(m.Target) == Proc.Target && slices.Contains(b.spec.Mounts, Proc) &&
		rootfs.Within(m.Source, b.store) && slices.Contains(b.spec.Mounts, Mount{Kind: Device, Target: m.Source, Source: m.Source})
}

// sendHandles comes early, so that the supervisor writes the program's files while the rest is built.
func (b *rootBuilder) sendHandles() {
	handles := b.openHandles()
	b.send(script.Value(b.Script, note{kind: noteMounted}), noteSize, handles...)
	b.close(handles...)
}

// openHandles opens what the supervisor needs of the sandbox, in the order that takeHandles expects.
func (b *rootBuilder) openHandles() (handles []uintptr) {
	openDir := func(dir string) { handles = append(handles, b.openFile("."+dir, unix.O_RDONLY|unix.O_DIRECTORY, 0)) }
	if b.spec.WorkDir != "" {
		openDir(b.spec.WorkDir)
	}
	if slices.ContainsFunc(b.spec.Mounts, isProc) {
		openDir(Proc.Target)
	} else { // one that is mounted nowhere
		handles = append(handles, b.newFileSystem(Proc.Source, Proc.Options, attributes(Mount{})))
	}
	if !b.spec.needsCensus() {
		return handles
	}
	for i, m := range b.spec.Mounts {
		covered := slices.ContainsFunc(b.spec.Mounts[i+1:], func(later Mount) bool { return rootfs.Within(m.Target, later.Target) })
		if m.Kind == FileSystem && m.Source == "tmpfs" && m.Writable && !covered {
			openDir(m.Target)
			b.tmpfs++
		}
	}
	for _, name := range census.IPCFiles {
		if name = "/proc/" + name; unix.Access(name, unix.F_OK) == nil { // a kernel may lack System V IPC
			handles = append(handles, b.openFile(name, unix.O_RDONLY, 0))
			b.ipc++
		}
	}
	return handles
}

func isProc(m Mount) bool {
	return m.Kind == FileSystem && m.Source == Proc.Source && m.Target == Proc.Target
}

// store returns the place of the Store among the Mounts, or -1.
func (spec *Spec) store() int {
	return slices.IndexFunc(spec.Mounts, func(m Mount) bool { return m.Kind == Store })
}

// tmpfsOptions sizes a tmpfs so that what the mounts put there does not count against the program.
func tmpfsOptions(mounts []Mount, scratchBytes int64) string {
	page := int64(os.Getpagesize())
	pages := func(bytes int64) int64 { return (bytes + page - 1) / page }
	blocks, inodes := max(1, pages(scratchBytes)), 1024+scratchBytes/4096
	for _, m := range mounts {
		inodes += int64(strings.Count(m.Target, "/"))
		const longestInlineLink = 127
		if m.Kind == File || m.Kind == Link && len(m.Source) > longestInlineLink {
			blocks += pages(int64(len(m.Source)))
		}
	}
	return "mode=755,nr_blocks=" + strconv.FormatInt(blocks, 10) + ",nr_inodes=" + strconv.FormatInt(inodes, 10)
}

func (b *rootBuilder) add(m Mount) error {
	if m.Target != path.Clean("/"+m.Target) || m.Target == "/" || hasNUL(m.Target, m.Options) || m.Kind != File && hasNUL(m.Source) {
		return errors.New("the path is not clean and absolute")
	}
	inside := b.String(m.Target[1:])
	nested := slices.ContainsFunc(b.foreign, func(dir string) bool { return rootfs.Within(m.Target, dir) })
	if m.Kind == Device && (nested || !b.privileged) {
		m = Mount{Kind: Bind, Target: m.Target, Source: m.Source, IsFile: true, Devices: true, NoExec: true}
	}
	switch {
	case !nested:
		b.makeDirs(path.Dir(m.Target))
	case m.Kind != Bind && m.Kind != FileSystem:
		return errors.New("nothing can be made beneath another mount")
	}

	switch m.Kind {
	case Link:
		b.Call("make the link", m.Target, unix.SYS_SYMLINKAT, b.String(m.Source), cwd, inside)
	case File:
		b.writeFile(m.Target[1:], m.Source, unix.O_CREAT|unix.O_EXCL)
	case Directory:
		b.makeDirs(m.Target)
		return nil
	case Device:
		var stat unix.Stat_t
		if err := unix.Stat(m.Source, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFCHR {
			return errors.Join(errors.New("the source is not a character device"), err)
		}
		b.Call("make the device", m.Target, unix.SYS_MKNODAT, cwd, inside, unix.S_IFCHR|0o666, uintptr(stat.Rdev))
	case Store:
		// Its Scratch mounts take these flags from it, and addAll then gives it its own.
		b.store = m.Target
		b.mount(Mount{Target: m.Target, Source: "tmpfs", Options: tmpfsOptions(b.spec.Mounts[b.spec.store():], b.spec.ScratchBytes), Writable: true})
		return nil
	case Scratch:
		return b.addScratch(m)
	case FileSystem:
		if nested || b.mustWait(m) {
			b.attach(b.newFileSystem(m.Source, m.Options, attributes(m)), m, nested)
			break
		}
		if b.mount(m); m.Source == "tmpfs" && m.Writable {
			return nil
		}
	case Bind:
		b.attach(b.cloneTree(m), m, nested)
	}
	b.foreign = append(b.foreign, m.Target)
	return nil
}

// addScratch gives a directory a mount of its own, which stays writable when what it lies in becomes read-only.
func (b *rootBuilder) addScratch(m Mount) error {
	source := cmp.Or(m.Source, m.Target)
	if b.store != "" && !rootfs.Within(source, b.store) {
		return errors.New("it does not lie in the store")
	}
	b.makeDirs(source)
	if b.privileged {
		b.withID(b.Call("give away", m.Target, unix.SYS_FCHOWNAT, cwd, b.String(source[1:]), uintptr(b.uid), uintptr(b.gid), unix.AT_SYMLINK_NOFOLLOW), 2, 3)
	}
	if b.store == "" {
		b.attach(b.cloneTree(Mount{Target: m.Target, Source: source[1:], Writable: true}), m, false)
		return nil
	}
	b.makeDirs(m.Target)
	b.Call("mount", m.Target, unix.SYS_MOUNT, b.String(source[1:]), b.String(m.Target[1:]), 0, unix.MS_BIND)
	return nil
}

// mount puts a new file system on a directory of our own. It takes one call, where a detached mount takes six.
func (b *rootBuilder) mount(m Mount) {
	b.makeDirs(m.Target)
	// The attributes have the values of the older flags.
	b.Call("make a file system of type", m.Source, unix.SYS_MOUNT, b.String("none"), b.String(m.Target[1:]), b.String(m.Source), attributes(m), b.String(m.Options))
	b.forgetBeneath(m.Target)
}

func (b *rootBuilder) makeDirs(dir string) {
	if !b.made[dir] {
		b.makeDirs(path.Dir(dir))
		b.Call("make the directory", dir, unix.SYS_MKDIRAT, cwd, b.String(dir[1:]), 0o755)
		b.made[dir] = true
	}
}

func (b *rootBuilder) forgetBeneath(dir string) {
	for made := range b.made {
		if made != dir && rootfs.Within(made, dir) {
			delete(b.made, made)
		}
	}
}

func attributes(m Mount) uintptr {
	set := uintptr(unix.MOUNT_ATTR_NOSUID)
	if !m.Writable {
		set |= unix.MOUNT_ATTR_RDONLY
	}
	if !m.Devices {
		set |= unix.MOUNT_ATTR_NODEV
	}
	if m.NoExec {
		set |= unix.MOUNT_ATTR_NOEXEC
	}
	return set
}

func (m Mount) treeFlags() uint {
	if m.NotRecursive {
		return unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC
	}
	return unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_RECURSIVE
}

// cloneTree returns a detached mount that already has its restrictions.
func (b *rootBuilder) cloneTree(m Mount) (tree uintptr) {
	if m.Tree != 0 {
		tree, b.trees = b.trees[0], b.trees[1:]
	} else {
		tree = b.opened(b.Call("bind", m.Source, unix.SYS_OPEN_TREE, cwd, b.String(m.Source), uintptr(m.treeFlags())))
	}
	attr := unix.MountAttr{Attr_set: uint64(attributes(m)), Propagation: unix.MS_PRIVATE}
	b.Call("restrict", m.Target, unix.SYS_MOUNT_SETATTR, tree, b.String(""), unix.AT_EMPTY_PATH|unix.AT_RECURSIVE,
		script.Value(b.Script, attr), unix.MOUNT_ATTR_SIZE_VER0)
	return tree
}

// newFileSystem returns a detached mount of a new file system.
func (b *rootBuilder) newFileSystem(kind, options string, attributes uintptr) uintptr {
	const what = "make a file system of type"
	context := b.opened(b.Call(what, kind, unix.SYS_FSOPEN, b.String(kind), unix.FSOPEN_CLOEXEC))
	for option := range strings.FieldsFuncSeq(options, func(r rune) bool { return r == ',' }) {
		if key, value, ok := strings.Cut(option, "="); ok {
			b.Call(what, kind, unix.SYS_FSCONFIG, context, unix.FSCONFIG_SET_STRING, b.String(key), b.String(value))
		} else {
			b.Call(what, kind, unix.SYS_FSCONFIG, context, unix.FSCONFIG_SET_FLAG, b.String(key))
		}
	}
	b.Call(what, kind, unix.SYS_FSCONFIG, context, unix.FSCONFIG_CMD_CREATE)
	mount := b.opened(b.Call(what, kind, unix.SYS_FSMOUNT, context, unix.FSMOUNT_CLOEXEC, attributes))
	b.close(context)
	return mount
}

// attach puts a detached mount on its target. In our own tmpfs, which nobody else can reach, the target is
// made and named by path. Elsewhere it is opened without following links, and named by descriptor.
func (b *rootBuilder) attach(mount uintptr, m Mount, nested bool) {
	if b.mustWait(m) {
		b.waiting = append(b.waiting, func() { b.attach(mount, m, nested) })
		return
	}
	empty, inside := b.String(""), b.String(m.Target[1:])
	if nested {
		how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
		target := b.opened(b.Call("find the mount point", m.Target, unix.SYS_OPENAT2, cwd, inside, script.Value(b.Script, how), unix.SizeofOpenHow))
		b.Call("mount", m.Target, unix.SYS_MOVE_MOUNT, mount, empty, target, empty, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
		b.close(target, mount)
		return
	}
	if m.IsFile {
		b.Call("make the mount point", m.Target, unix.SYS_MKNODAT, cwd, inside, unix.S_IFREG|0o444, 0)
	} else {
		b.makeDirs(m.Target)
	}
	b.Call("mount", m.Target, unix.SYS_MOVE_MOUNT, mount, empty, cwd, inside, unix.MOVE_MOUNT_F_EMPTY_PATH)
	b.close(mount)
}

// pivot makes the new root read-only unless it is a WritableRoot, moves into it, and lets go of the host's.
func (l *launch) pivot() {
	here := l.String(".")
	if l.spec.Root == nil {
		l.Call("make the root read-only", "", unix.SYS_MOUNT_SETATTR, cwd, here, 0,
			script.Value(l.Script, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}), unix.MOUNT_ATTR_SIZE_VER0)
	}
	l.Call("change the root", "", unix.SYS_PIVOT_ROOT, here, here)
	l.Call("detach the host's root", "", unix.SYS_UMOUNT2, here, unix.MNT_DETACH)
	l.Call("enter the root", "", unix.SYS_CHDIR, l.String("/"))
}
