//go:build linux && (amd64 || arm64)

package overlay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Go program cannot enter a user namespace, so this one runs again inside, with one of these as its argv[0].
const buildRole, enterRole = "brig-overlay", "brig-overlay-enter"

// workspaceExit is the builder's exit code for ErrWorkspace.
const workspaceExit = 3

func init() {
	// A set-uid program must not hand its privileges to whoever chooses its argv[0].
	if len(os.Args) == 0 || os.Geteuid() != os.Getuid() || os.Getegid() != os.Getgid() {
		return
	}
	var err error
	switch os.Args[0] {
	case buildRole:
		err = buildForParent()
	case enterRole:
		err = enterAndExec(os.Args[1:])
	default:
		return
	}
	if err == nil {
		os.Exit(0)
	}
	if fmt.Fprintln(os.Stderr, err); errors.Is(err, ErrWorkspace) {
		os.Exit(workspaceExit)
	}
	os.Exit(1)
}

// unshare gives a command a mount namespace, in which it may mount.
func unshare(attr *syscall.SysProcAttr) *syscall.SysProcAttr {
	if attr.Cloneflags |= unix.CLONE_NEWNS; os.Geteuid() != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attr
}

// runBuilder does without os/exec, which asks for a pidfd. If there is no descriptor left for that, Go leaks the
// pipe that it made for the uid map.
func runBuilder(spec []byte, socket int) (status syscall.WaitStatus, said []byte, err error) {
	var files [2]int // its input, and its output
	for i := range files {
		if files[i], err = unix.MemfdCreate("brig-builder", unix.MFD_CLOEXEC); err != nil {
			return 0, nil, err
		}
		defer unix.Close(files[i])
	}
	if _, err := unix.Pwrite(files[0], spec, 0); err != nil {
		return 0, nil, err
	}
	pid, err := syscall.ForkExec("/proc/self/exe", []string{buildRole}, &syscall.ProcAttr{
		Files: []uintptr{uintptr(files[0]), uintptr(files[1]), uintptr(files[1]), uintptr(socket)}, Sys: unshare(&syscall.SysProcAttr{Setsid: true}),
	})
	if errors.Is(err, unix.EBADF) { // the child moves its descriptors above the others, and so past the limit
		err = unix.EMFILE
	}
	if err != nil {
		return 0, nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = syscall.Wait4(pid, &status, 0, nil)
	}
	said = make([]byte, 8<<10)
	n, _ := unix.Pread(files[1], said, 0)
	return status, bytes.TrimSpace(said[:max(n, 0)]), err
}

func buildAsUser(spec Spec) (*Root, error) {
	text, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])
	switch status, said, err := runBuilder(text, pair[1]); {
	case err != nil:
		return nil, fmt.Errorf("building a writable root: %w", err)
	case status.ExitStatus() == workspaceExit:
		return nil, ErrWorkspace
	case status.Signaled():
		return nil, fmt.Errorf("building a writable root: signal: %s: %s", status.Signal(), said)
	case status.ExitStatus() != 0:
		return nil, fmt.Errorf("building a writable root: exit status %d: %s", status.ExitStatus(), said)
	}

	names, rights := make([]byte, 256), make([]byte, 256)
	size, rightsSize, _, _, err := unix.Recvmsg(pair[0], names, rights, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(rights[:max(rightsSize, 0)]); len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	parts := strings.Split(string(names[:max(size, 0)]), ":")[1:]
	if err != nil || len(fds) != 2+len(parts) {
		for _, fd := range fds {
			unix.Close(fd)
		}
		return nil, fmt.Errorf("receiving a writable root: %w", errors.Join(err, unix.EMFILE))
	}
	root := &Root{Tree: os.NewFile(uintptr(fds[0]), "root"), Box: os.NewFile(uintptr(fds[1]), "box")}
	for i, part := range parts {
		root.Parts = append(root.Parts, Part{part, os.NewFile(uintptr(fds[2+i]), "layer")})
	}
	return root, nil
}

// buildForParent reads a Spec from stdin, and sends the root on descriptor 3.
func buildForParent() error {
	b := &builder{root: &Root{}}
	if err := errors.Join(json.NewDecoder(os.Stdin).Decode(&b.Spec), requireOwnMounts()); err != nil {
		return err
	}
	if err := b.build(); err != nil {
		return err
	}
	var names string
	var fds []int
	for _, part := range b.root.Parts {
		names += ":" + part.Path
	}
	for _, f := range b.root.files() {
		fds = append(fds, int(f.Fd()))
	}
	defer b.root.Close()
	return unix.Sendmsg(3, []byte(names), unix.UnixRights(fds...), nil, 0)
}

// requireOwnMounts keeps a role that is started by hand from changing the machine's mounts. Its parent's
// namespace cannot be read from another user namespace.
func requireOwnMounts() error {
	own, err := os.Readlink("/proc/self/ns/mnt")
	if parents, _ := os.Readlink("/proc/" + strconv.Itoa(os.Getppid()) + "/ns/mnt"); err != nil || own == parents {
		return errors.Join(errors.New("only brig starts this, in a mount namespace of its own"), err)
	}
	return nil
}

// Enter makes a command run in a mount namespace of its own, with the root mounted on a directory.
func (r *Root) Enter(cmd *exec.Cmd, dir string) {
	cmd.ExtraFiles = append(cmd.ExtraFiles, r.Tree)
	cmd.Args = append([]string{enterRole, strconv.Itoa(2 + len(cmd.ExtraFiles)), dir, cmd.Path}, cmd.Args[1:]...)
	cmd.Path, cmd.SysProcAttr = "/proc/self/exe", unshare(cmd.SysProcAttr)
}

func enterAndExec(args []string) error {
	if err := requireOwnMounts(); err != nil || len(args) < 3 {
		return errors.Join(err, unix.EINVAL)
	}
	tree, err := strconv.Atoi(args[0])
	if err == nil {
		err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	}
	if err == nil {
		err = unix.MoveMount(tree, "", unix.AT_FDCWD, args[1], unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil {
		return fmt.Errorf("mounting the writable root: %w", err)
	}
	unix.Close(tree)
	return unix.Exec(args[2], args[2:], os.Environ())
}
