package daemontest

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// AsUser is an Options.Start for root. The daemon runs as that user, who has no cgroup, in a home of its own.
func AsUser(uid int) func(*exec.Cmd) error {
	return func(cmd *exec.Cmd) error {
		dir := filepath.Dir(cmd.Args[3]) // that of its configuration and its home
		// The user may have no way to where the programs were built.
		programs, _ := filepath.Glob(filepath.Join(filepath.Dir(cmd.Path), "brig*"))
		if err := exec.Command("cp", append(programs, dir)...).Run(); err != nil {
			return err
		}
		if err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error { return os.Lchown(path, uid, uid) }); err != nil {
			return err
		}
		cmd.Path, cmd.Dir = filepath.Join(dir, filepath.Base(cmd.Path)), dir
		cmd.Env = append(cmd.Env, "PATH=/usr/bin:/bin", "HOME="+dir, "TMPDIR="+dir)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(uid)}}
		return cmd.Start()
	}
}
