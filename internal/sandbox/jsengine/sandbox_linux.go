package jsengine

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/egress/broker/clients"
	"github.com/brig-sandbox/brig/internal/sandbox/hostcall"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/subprocess"
)

// Inside a Linux sandbox the engine is an ordinary program. The sandbox is its wall and holds its limits.
func init() {
	if !slices.ContainsFunc([]string{language.RoleJavaScript, language.RoleTypeScript, roleCells, RoleRewrite}, subprocess.InRole) {
		return
	}
	runtime.GOMAXPROCS(1) // threads count against the process limit
	dir, _ := os.Getwd()
	p := &hostcall.Program{Argv: os.Args, Env: os.Environ(), Dir: dir, Builtin: true}
	var channel io.ReadWriteCloser
	if os.Args[0] == roleCells {
		channel, p.Interrupts = os.NewFile(hostcall.Channel, "channel"), interrupts()
	}
	streams := hostcall.NewStreams(os.Stdin, os.Stdout, os.Stderr, channel, dialGrant)
	p.Host = func(c hostcall.Call) (hostcall.Reply, error) {
		if c.Op.OnStream() {
			return streams.Do(c)
		}
		reply, err := onFiles(c)
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			err = hostcall.Errno(unix.ErrnoName(errno))
		}
		return reply, err
	}
	exit := Engine{NewVM: NewTranslatedVM}.Run(context.Background(), p)
	if exit.Signal != 0 {
		exit.Code = 128 + exit.Signal
	}
	os.Exit(exit.Code)
}

func interrupts() <-chan struct{} {
	signals, relayed := make(chan os.Signal, 1), make(chan struct{}, 1)
	signal.Notify(signals, os.Interrupt)
	go func() {
		for range signals {
			if len(relayed) == 0 {
				relayed <- struct{}{}
			}
		}
	}()
	return relayed
}

func dialGrant(grant string) (io.ReadWriteCloser, error) {
	i := slices.Index(strings.Split(os.Getenv(clients.NamesVariable), ","), grant)
	if i < 0 {
		return nil, fs.ErrNotExist
	}
	return net.Dial("tcp", clients.Address(i))
}

func onFiles(c hostcall.Call) (reply hostcall.Reply, err error) {
	switch c.Op {
	case hostcall.Stat:
		info, err := describeFile(c.Name)
		if err == nil {
			reply.Data, err = json.Marshal(info)
		}
		return reply, err
	case hostcall.List:
		entries, err := os.ReadDir(c.Name)
		if err != nil {
			return reply, err
		}
		names := make([]string, len(entries))
		for i, entry := range entries {
			names[i] = entry.Name()
		}
		return hostcall.Page(names, c.At, func(name string) brig.FileInfo {
			info, _ := describeFile(filepath.Join(c.Name, name))
			return info
		})
	case hostcall.MakeDir:
		return reply, os.Mkdir(c.Name, 0o755)
	case hostcall.Remove:
		return reply, os.Remove(c.Name)
	case hostcall.Rename:
		return reply, unix.Rename(c.Name, string(c.Data))
	}
	return onContent(c)
}

func onContent(c hostcall.Call) (reply hostcall.Reply, err error) {
	flags := map[hostcall.Op]int{hostcall.WriteAt: os.O_WRONLY, hostcall.Truncate: os.O_WRONLY | os.O_CREATE}[c.Op]
	f, err := os.OpenFile(c.Name, flags, 0o644)
	if err != nil {
		return reply, err
	}
	defer f.Close()
	switch c.Op {
	case hostcall.Truncate:
		return reply, f.Truncate(c.Size)
	case hostcall.ReadAt:
		reply.Data, err = io.ReadAll(io.NewSectionReader(f, c.At, min(c.Size, hostcall.MaxData)))
		return reply, err
	}
	if c.At == -1 {
		if c.At, err = f.Seek(0, io.SeekEnd); err != nil {
			return reply, err
		}
	}
	n, err := f.WriteAt(c.Data, c.At)
	return hostcall.Reply{N: c.At + int64(n)}, err
}

func describeFile(name string) (brig.FileInfo, error) {
	described := brig.FileInfo{Name: filepath.Base(name), Type: brig.OtherFile}
	info, err := os.Stat(name)
	if err != nil {
		return described, err
	}
	described.Size, described.Mode, described.Modified = info.Size(), uint32(info.Mode().Perm()), info.ModTime()
	if info.IsDir() {
		described.Type = brig.Directory
	} else if info.Mode().IsRegular() {
		described.Type = brig.RegularFile
	}
	return described, nil
}
