package qemu

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail"
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/sandbox/guest"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/boot"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

const (
	leastRAM = 256 << 20
	// kernelBytes covers a guest's kernel and agent, and qemuBytes QEMU itself with its translated code.
	kernelBytes = 160 << 20
	qemuBytes   = 320 << 20

	// QEMU's descriptors, after stdout and stderr.
	portFD, monitorFD, snapshotFD = 3, 4, 5
)

// ramFor rounds up to a power of two, so that few snapshots serve all limits. The limits themselves hold in
// the guest, and memory that it never touches costs the host nothing.
func ramFor(spec provider.Spec) int64 {
	ram, need := int64(leastRAM), spec.Limits.MemoryBytes+spec.Limits.DiskBytes+spec.StdinBytes
	for ram < need+need/32+kernelBytes {
		ram *= 2
	}
	return ram
}

// A machine is one QEMU in a jail, which dies with brig.
type machine struct {
	*host
	sandbox *jail.Sandbox
	port    *net.UnixConn
	monitor *monitor
	onKVM   bool
	console runtimes.Tail
	// exited is closed once exit is set and the console has been read.
	exited  chan struct{}
	exit    jail.Exit
	exitErr error
	box     *guest.Box
}

// jail shows QEMU the host's /usr, and nothing to write to.
func (h *host) jail(ram int64) jail.Spec {
	mounts := slices.Concat([]jail.Mount{jail.Proc}, jail.Dev(), jail.Root(h.system))
	if h.Accel == KVM {
		mounts = append(mounts, jail.Mount{Kind: jail.Device, Target: "/dev/kvm", Source: "/dev/kvm"})
	}
	spec := jail.Spec{Mounts: mounts, InnerID: provider.UID, Cgroups: h.cgroups, Limits: cgroup.Limits{Processes: int64(128 + h.CPUs)}}
	if h.cgroups.Memory() { // otherwise the size of the guest's memory is the bound
		spec.Limits.MemoryBytes = ram + qemuBytes
	}
	return spec
}

// arguments give the guest a disk, a port and a console. It has no network device, no PCI bus and no display.
func (h *host) arguments(ram int64) []string {
	accel, cpu := "kvm", "host"
	kernel := "console=ttyS0 quiet panic=-1 reboot=t no_timer_check"
	if h.Accel != KVM {
		// An emulated guest cannot time its own clock, and hangs trying. It ticks with the host's, which
		// the host's kernel gives as half its BogoMIPS. Emulating AVX, and defences against a
		// speculation that does not happen, would nearly double the cost of a short run.
		mips, _ := strconv.ParseFloat(h.cpu["bogomips"], 64)
		accel, cpu = "tcg,tb-size=128", "Nehalem"
		kernel += fmt.Sprintf(" mitigations=off init_on_alloc=0 tsc=reliable tsc_early_khz=%.0f", mips*500)
	}
	return []string{
		h.Command, "-machine", "microvm,rtc=on", "-accel", accel, "-cpu", cpu, "-smp", strconv.Itoa(max(1, h.CPUs)),
		"-m", strconv.FormatInt(ram>>20, 10), "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
		"-kernel", "/vm/kernel", "-initrd", "/vm/initramfs", "-append", kernel + " rdinit=" + boot.Program + " -- " + boot.VMArgument,
		"-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console",
		"-chardev", fmt.Sprintf("socket,id=monitor,fd=%d", monitorFD), "-mon", "chardev=monitor,mode=control",
		"-chardev", fmt.Sprintf("socket,id=port,fd=%d", portFD),
		"-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=port,nr=1",
		"-drive", "id=disk,if=none,format=raw,readonly=on,file.locking=off,file.filename=/vm/disk", "-device", "virtio-blk-device,drive=disk",
	}
}

// launch boots a machine until that waits for its Params, or restores it if snapshot is not nil.
func (h *host) launch(ctx context.Context, ram int64, initramfs string, snapshot io.Reader) (_ *machine, err error) {
	spec := h.jail(ram)
	for target, source := range map[string]string{"kernel": filepath.Join(h.dir, kernelFile), "disk": filepath.Join(h.dir, diskFile), "initramfs": initramfs} {
		spec.Mounts = append(spec.Mounts, jail.Mount{Kind: jail.Bind, Target: "/vm/" + target, Source: source, IsFile: true, NoExec: true})
	}
	m := &machine{host: h}
	if m.sandbox, err = jail.Start(spec); err != nil {
		return nil, fmt.Errorf("QEMU's jail: %w", err)
	}
	if err := m.exec(ram, snapshot); err != nil {
		return nil, errors.Join(fmt.Errorf("starting QEMU: %w", err), m.remove())
	}
	stop := context.AfterFunc(ctx, m.sandbox.Kill)
	err = m.awaitReady(snapshot != nil)
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		_, why := m.whyDied()
		return nil, errors.Join(fmt.Errorf("the machine did not start (%w): %w%s", err, why, h.remedy()), m.remove())
	}
	return m, nil
}

func (h *host) remedy() string {
	if h.Accel == KVM {
		return "; if KVM does not work here, `accel = \"tcg\"` under [qemu] gives the container tier"
	}
	return `; check QEMU and the kernel, and run "brig setup qemu" again`
}

// exec hands QEMU only sockets and pipes: with a file's descriptor it could open that file again, to write.
func (m *machine) exec(ram int64, snapshot io.Reader) error {
	program := jail.Program{Argv: m.arguments(ram), Files: map[int]int{}, Agent: true}
	ours := map[int]*net.UnixConn{}
	for _, fd := range []int{1, portFD, monitorFD, snapshotFD} {
		conn, theirs, err := socketPair()
		if err != nil {
			closeAll(ours)
			return err
		}
		defer unix.Close(theirs)
		ours[fd], program.Files[fd] = conn, theirs
	}
	program.Files[0], program.Files[2] = program.Files[1], program.Files[1]
	if snapshot != nil {
		program.Argv = append(program.Argv, "-incoming", fmt.Sprintf("fd:%d", snapshotFD))
	} else {
		delete(program.Files, snapshotFD)
	}
	if err := m.sandbox.Exec(program); err != nil {
		closeAll(ours)
		return err
	}
	m.port, m.monitor, m.exited = ours[portFD], newMonitor(ours[monitorFD]), make(chan struct{})
	go func() {
		defer ours[snapshotFD].Close()
		if snapshot != nil {
			_, _ = io.Copy(ours[snapshotFD], snapshot) // if this fails, so does QEMU
		}
	}()
	read := make(chan struct{})
	go func() {
		defer close(read)
		defer ours[1].Close()
		_, _ = io.Copy(&m.console, ours[1])
	}()
	go func() {
		defer close(m.exited)
		m.exit, m.exitErr = m.sandbox.Wait()
		<-read
	}()
	return nil
}

func closeAll(conns map[int]*net.UnixConn) {
	for _, conn := range conns {
		conn.Close()
	}
}

func socketPair() (ours *net.UnixConn, theirs int, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, 0, err
	}
	file := os.NewFile(uintptr(pair[0]), "qemu")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, 0, errors.Join(err, unix.Close(pair[1]))
	}
	return conn.(*net.UnixConn), pair[1], nil
}

// awaitReady checks the accelerator in every machine, before any code can have reached it.
func (m *machine) awaitReady(restored bool) error {
	var kvm struct{ Enabled bool }
	if err := m.monitor.greet(); err != nil {
		return err
	}
	if err := m.monitor.call("query-kvm", nil, &kvm); err != nil {
		return err
	}
	if m.onKVM = kvm.Enabled; m.onKVM != (m.Accel == KVM) {
		return fmt.Errorf("QEMU does not use the accelerator %s", m.Accel)
	}
	if restored {
		return m.monitor.awaitMigration()
	}
	said := make([]byte, len(boot.Ready))
	if _, err := io.ReadFull(m.port, said); err != nil || string(said) != boot.Ready {
		return cmp.Or(err, fmt.Errorf("its init said %q", said))
	}
	return nil
}

func (p *qemu) start(ctx context.Context, spec provider.Spec) (*machine, error) {
	h, err := p.host.Get(p.find)
	if err != nil {
		return nil, err
	}
	if spec.Mounts != "" {
		return nil, fmt.Errorf("a machine cannot have the host's %s: put it in the root, and leave out `mounts`", spec.Mounts.List()[0])
	}
	if h, err = h.on(ctx, spec.Root); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, runtimes.StartTime, errors.New("it took too long"))
	defer cancel()
	options := guest.Options{Spec: spec, UID: provider.UID, Cgroup: boot.CgroupDir, Patience: runtimes.Patience, Machine: true}
	saver, restored := h.saver(options), spec.Restore.Dir != ""
	var m *machine
	var note runtimes.Note
	if restored {
		m, note, err = saver.restore(ctx, spec.Restore)
	} else if m, err = h.waitingMachine(ctx, ramFor(spec)); err == nil {
		m.sendParams(spec)
	}
	if err != nil {
		return nil, err
	}
	above := &runtimes.Above{Meter: m.sandbox}
	options.Meter, options.Died, options.Yield = above, m.whyDied, m.sandbox.Yield
	options.Save = func(ctx context.Context, dir string) (string, error) { return saver.save(ctx, m, above, dir) }
	options.Room = func(extra int64) error {
		if spare := ramFor(spec) - kernelBytes - spec.Limits.MemoryBytes - spec.StdinBytes; extra > spare {
			return fmt.Errorf("the machine has room for %d MiB of input: raise disk_bytes", spare>>20)
		}
		return nil
	}
	options.Destroy = func() error {
		m.sandbox.Kill()
		p.cleaner.Go(m.remove)
		return nil
	}
	if m.box, err = guest.Connect(ctx, m.port, options); err != nil {
		return nil, err
	}
	if restored {
		above.Inherit(note.Levels)
	} else {
		above.Zero()
	}
	return m, nil
}

func (m *machine) sendParams(spec provider.Spec) {
	params := boot.Params{
		DiskBytes: spec.Limits.DiskBytes, Late: m.Late, MemoryBytes: spec.Limits.MemoryBytes, Processes: spec.Limits.Processes,
		Entropy: make([]byte, 64), UnixNano: time.Now().UnixNano(),
	}
	_, _ = rand.Read(params.Entropy) // it cannot fail
	text := params.String()
	_, _ = m.port.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...)) // if this fails, so does the greeting
}

func (m *machine) whyDied() (brig.Limit, error) {
	m.sandbox.Kill()
	<-m.exited
	if m.exit.OutOfMemory {
		return brig.LimitMemory, errors.New("QEMU ran out of memory")
	}
	return "", cmp.Or(m.exitErr, m.console.Err("QEMU"))
}

func (m *machine) remove() error {
	m.sandbox.Kill()
	if m.exited != nil {
		<-m.exited
		m.port.Close()
		m.monitor.conn.Close()
	}
	return m.sandbox.Close()
}
