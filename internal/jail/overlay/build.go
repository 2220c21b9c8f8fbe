//go:build linux && (amd64 || arm64)

package overlay

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A builder works in a tmpfs that is its working directory, in a mount namespace of its own. In that tmpfs are
// the disk, the root, the two layers of skeleton.go, and each other layer under a number.
type builder struct {
	Spec
	root       *Root
	privileged bool
	// nobody is a user namespace that lacks the host's ids, for Served.
	nobody *os.File
	// owners is one in which the user has what belongs to the workspace's owner.
	owners   *os.File
	attached int
}

const (
	workspacePart = "box"
	localPart     = "usr/local"
	sealed        = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
)

// build lists the steps.
func (b *builder) build() error {
	defer func() { b.nobody.Close(); b.owners.Close() }()
	for _, step := range []func() error{b.makeNamespaces, b.enter, b.mountDisk, b.writeSkeleton, b.mountRoot, b.limitDisk} {
		if err := step(); err != nil {
			return err
		}
	}
	tree, err := unix.OpenTree(unix.AT_FDCWD, "root", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return fmt.Errorf("detaching the root: %w", err)
	}
	b.root.Tree = os.NewFile(uintptr(tree), "root")
	b.root.Box, err = os.Open("root/box")
	return err
}

// enter puts the tmpfs on top of the host's root, where an absolute path does not see it.
func (b *builder) enter() error {
	unix.Umask(0)
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	context, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return fmt.Errorf("making a tmpfs: %w", err)
	}
	defer unix.Close(context)
	work := -1
	if err = unix.FsconfigCreate(context); err == nil {
		work, err = unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID)
	}
	if err != nil {
		return fmt.Errorf("making a tmpfs: %w", err)
	}
	defer unix.Close(work)
	return errors.Join(unix.MoveMount(work, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH), unix.Fchdir(work), os.Mkdir("root", 0o755))
}

// makeNamespaces comes first: Linux makes none for a thread whose root is covered.
func (b *builder) makeNamespaces() (err error) {
	if !b.privileged {
		return nil
	}
	all := fmt.Sprintln(0, b.Base, IDs)
	if b.root.Users, err = newUsers(all, all); err == nil && b.Served {
		none := fmt.Sprintln(1<<31-2, IDs-3, 1)
		b.nobody, err = newUsers(none, none)
	}
	var stat unix.Stat_t
	if err == nil && b.Workspace != "" {
		if err = unix.Stat(b.Workspace, &stat); err == nil {
			b.owners, err = newUsers(swapped(int(stat.Uid), b.User, b.Base), swapped(int(stat.Gid), b.User, b.Base))
		}
	}
	return err
}

// mountRoot goes from the root down. The top layer of each part has made the mount points, so no link is followed.
func (b *builder) mountRoot() error {
	image, err := b.attachAll(b.Image)
	if err != nil {
		return err
	}
	layers, err := b.attachAll(b.Layers)
	if err != nil {
		return err
	}
	if err := b.mountPart("", 0o777|os.ModeSticky, 0, slices.Concat(image, []string{settingsLayer}, layers, []string{pointsLayer})); err != nil {
		return err
	}
	for _, e := range b.Entries {
		if slices.Contains(b.root.Bound, e.Path) {
			if err := bind(e.Source, "root"+e.Path, unix.AT_RECURSIVE, b.nobody); err != nil {
				return err
			}
		}
	}
	if b.hasLocal() {
		host, err := b.attach("/"+localPart, b.nobody)
		if err != nil {
			return err
		}
		lower := []string{host}
		for _, layer := range append([]string{settingsLayer}, layers...) {
			if isDir(layer+"/usr") && isDir(layer+"/"+localPart) {
				lower = append(lower, layer+"/"+localPart)
			}
		}
		if err := b.mountPart(localPart, 0o755, b.User, lower); err != nil {
			return err
		}
	}
	if b.Workspace != "" {
		if err := b.mountWorkspace(); err != nil {
			return fmt.Errorf("%w: %w", ErrWorkspace, err)
		}
	}
	return nil
}

func isDir(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && info.IsDir()
}

func (b *builder) hasLocal() bool { return len(b.Image) == 0 && isDir("/usr") && isDir("/"+localPart) }

func (b *builder) mountWorkspace() error {
	lower, err := b.attach(b.Workspace, b.owners)
	if err != nil {
		return err
	}
	return b.mountPart(workspacePart, 0o755, b.User, []string{lower})
}

// mountPart mounts an overlay. Nothing on it has to survive a crash, so it syncs nothing.
func (b *builder) mountPart(part string, mode os.FileMode, owner int, lower []string) error {
	upper := "disk/" + strconv.Itoa(len(b.root.Parts))
	if err := errors.Join(b.makeDir(upper, mode, owner), os.Mkdir(upper+"w", 0o700)); err != nil {
		return err
	}
	dir, err := os.Open(upper)
	if err != nil {
		return err
	}
	b.root.Parts = append(b.root.Parts, Part{part, dir})
	slices.Reverse(lower)
	options := fmt.Sprintf("userxattr,volatile,upperdir=%s,workdir=%[1]sw,lowerdir=%s", upper, strings.Join(lower, ":"))
	if len(options) >= os.Getpagesize() {
		return fmt.Errorf("%d layers are more than Linux can stack", len(lower))
	}
	if err := unix.Mount("overlay", path.Join("root", part), "overlay", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mounting an overlay on /%s: %w", part, err)
	}
	return nil
}

func (b *builder) attachAll(layers []string) (names []string, err error) {
	users := b.root.Users
	if b.Base == 0 {
		users = nil
	}
	for _, layer := range layers {
		name, err := b.attach(layer, users)
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

// attach gives a layer a short name, which tells the sandbox nothing of the host.
func (b *builder) attach(dir string, users *os.File) (name string, err error) {
	b.attached++
	name = strconv.Itoa(b.attached)
	if err := os.Mkdir(name, 0o755); err != nil {
		return "", err
	}
	return name, bind(dir, name, 0, users)
}

// bind mounts read-only, with the owners seen through a user namespace if one is given.
func bind(source, target string, recursive uint, users *os.File) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|recursive)
	if err != nil {
		return fmt.Errorf("binding %s: %w", source, err)
	}
	defer unix.Close(tree)
	attr := unix.MountAttr{Attr_set: sealed | unix.MOUNT_ATTR_RDONLY}
	if users != nil {
		attr.Attr_set, attr.Userns_fd = attr.Attr_set|unix.MOUNT_ATTR_IDMAP, uint64(users.Fd())
	}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr); err != nil {
		return fmt.Errorf("mapping the owners of %s, which takes Linux 5.19 and a file system such as ext4, XFS or Btrfs: %w", source, err)
	}
	if err := unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return fmt.Errorf("mounting %s: %w", source, err)
	}
	return nil
}
