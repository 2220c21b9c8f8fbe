package agent

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// rootCapabilities are what the ownership of files and processes needs.
const rootCapabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID |
	1<<unix.CAP_KILL | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID

// mostIDs is how many users and groups a sandbox has.
const mostIDs = 1 << 16

// An identity is who runs a command. Only one that the command named has a home.
type identity struct {
	uid, gid   int
	groups     []uint32
	name, home string
}

// identify looks a command's user up in the sandbox's own tables.
func (a *agent) identify(spec *wire.Command) (who identity, err error) {
	if spec.User == "" {
		return identity{uid: a.setup.UID, gid: a.setup.UID}, nil
	}
	var passwd, group string
	a.chore(func() { passwd, group = readTable("/etc/passwd"), readTable("/etc/group") })
	switch who, err = findUser(spec.User, passwd, group); {
	case !a.setup.Writable:
		err = errors.New("only a writable sandbox has other users")
	case err == nil && a.setup.UID == 0 && who.uid+who.gid != 0:
		err = errors.New("this sandbox has only root, because brig itself does not run as root")
	}
	if err != nil {
		return who, &cannotRun{spec.User, err}
	}
	return who, nil
}

func readTable(name string) string {
	f, err := openRegular(name)
	if err != nil {
		return ""
	}
	defer f.Close()
	text, _ := io.ReadAll(bufio.NewReader(io.LimitReader(f, 1<<20)))
	return string(text)
}

// findUser reads "user" or "user:group", where each is a name or a number. As in Docker, a number that no table
// has is a user of root's group.
func findUser(text, passwd, group string) (who identity, err error) {
	user, named, hasGroup := strings.Cut(text, ":")
	found := false
	if who.uid, found = number(user); user == "root" {
		found = true
	}
	who.home = "/"
	for line := range strings.Lines(passwd) {
		if f := strings.Split(strings.TrimSpace(line), ":"); len(f) >= 6 && (f[0] == user || f[2] == user) {
			uid, uidFits := number(f[2])
			gid, gidFits := number(f[3])
			who, found = identity{uid: uid, gid: gid, name: f[0], home: f[5]}, uidFits && gidFits
			break
		}
	}
	if !found {
		return who, errors.New("the sandbox has no such user")
	}
	if hasGroup {
		who.gid, found = number(named)
	}
	for line := range strings.Lines(group) {
		f := strings.Split(strings.TrimSpace(line), ":")
		if len(f) < 4 {
			continue
		}
		switch gid, fits := number(f[2]); {
		case !fits:
		case hasGroup && f[0] == named:
			who.gid, found = gid, true
		case !hasGroup && who.name != "" && slices.Contains(strings.Split(f[3], ","), who.name) && len(who.groups) < 1024:
			who.groups = append(who.groups, uint32(gid))
		}
	}
	if !found {
		return who, errors.New("the sandbox has no such group")
	}
	return who, nil
}

func number(text string) (id int, fits bool) {
	n, err := strconv.ParseUint(text, 10, 32)
	if err != nil || n >= mostIDs {
		return 0, false
	}
	return int(n), true
}

func (who identity) environment(env []string) []string {
	for _, v := range [][2]string{{"HOME=", who.home}, {"USER=", who.name}, {"LOGNAME=", who.name}} {
		if v[1] != "" && !slices.ContainsFunc(env, func(set string) bool { return strings.HasPrefix(set, v[0]) }) {
			env = append(slices.Clip(env), v[0]+v[1])
		}
	}
	return env
}

func ownCapabilities() (held [2]unix.CapUserData) {
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0])
	return held
}

// become adds the steps that leave the agent's privileges behind.
func (a *agent) become(s *script, who identity) {
	// Root is given its bounding set at exec, so what it holds is what there is to drop.
	held, kept := ownCapabilities(), uint64(0)
	if who.uid == 0 {
		kept = rootCapabilities & uint64(held[0].Permitted)
	}
	for capability := range uintptr(64) {
		if held[capability/32].Permitted>>(capability%32)&1 != 0 && kept>>capability&1 == 0 {
			s.add("dropping capabilities", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability)
		}
	}
	if a.setup.UID != 0 {
		uid, gid, groups := uintptr(who.uid), uintptr(who.gid), append(slices.Clone(who.groups), 0)
		s.add("dropping groups", unix.SYS_SETGROUPS, uintptr(len(who.groups)), address(s, &groups[0]))
		s.add("changing group", unix.SYS_SETRESGID, gid, gid, gid)
		s.add("changing user", unix.SYS_SETRESUID, uid, uid, uid)
	}
	if who.uid == 0 {
		s.add("dropping capabilities", unix.SYS_CAPSET, address(s, &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}),
			address(s, &[2]unix.CapUserData{{Effective: uint32(kept), Permitted: uint32(kept)}}))
	}
}

// overrideModes lets the thread for files reach all that the caller could reach by running a command as root.
// What it makes still belongs to the ordinary user.
func (a *agent) overrideModes() error {
	if !a.setup.Writable {
		return nil
	}
	held := ownCapabilities()
	held[0].Effective |= held[0].Permitted & (1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER)
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0])
}
