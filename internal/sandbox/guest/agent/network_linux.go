package agent

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// mostLateDoors bounds the doors that the resolver opens. The one that was looked up longest ago makes way.
const mostLateDoors = 400

// doors are the addresses on loopback whose connections go to the host, which decides everything about them.
type doors struct {
	// carried and queries have a value for each in progress.
	carried, queries chan struct{}

	mu   sync.Mutex
	open map[string]*door
	late []string
}

type door struct {
	name     string
	listener *net.TCPListener
}

// openNetwork leaves out what this sandbox cannot have: an address that is not on its loopback, or a port
// below 1024. Programs that use the proxy need neither.
func (a *agent) openNetwork(first map[string]string) error {
	a.doors.carried, a.doors.queries = make(chan struct{}, wire.MaxCarried), make(chan struct{}, wire.MaxQueries)
	a.doors.open = map[string]*door{}
	for address, name := range first {
		err := a.openDoor(address, name)
		if errors.Is(err, unix.EADDRNOTAVAIL) && addToLoopback(address) == nil {
			err = a.openDoor(address, name)
		}
		if err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) && !errors.Is(err, unix.EACCES) {
			return fmt.Errorf("listening for the network: %w", err)
		}
	}
	resolver, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 53})
	if errors.Is(err, unix.EACCES) || errors.Is(err, unix.EADDRINUSE) {
		return nil
	}
	if err == nil {
		go a.resolve(resolver)
	}
	return err
}

// openDoor needs the doors' mu, once the code runs.
func (a *agent) openDoor(address, name string) error {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(at))
	if err != nil {
		return err
	}
	d := &door{name, listener}
	a.doors.open[address] = d
	go func() {
		for {
			conn, err := listener.AcceptTCP()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				time.Sleep(time.Second) // out of descriptors, for now
				continue
			}
			a.doors.carried <- struct{}{}
			a.doors.mu.Lock()
			dial := wire.Dial{Door: d.name}
			a.doors.mu.Unlock()
			go func() {
				a.carry(dial, conn)
				<-a.doors.carried
			}()
		}
	}()
	return nil
}

func (a *agent) resolve(resolver *net.UDPConn) {
	for buffer := make([]byte, 1500); ; {
		n, from, err := resolver.ReadFromUDPAddrPort(buffer)
		if err != nil || n == 0 {
			continue
		}
		a.doors.queries <- struct{}{}
		go func(query []byte) {
			defer func() { <-a.doors.queries }()
			if answer, err := a.ask(query); err == nil && answer.Message != nil {
				a.openLateDoors(answer.Doors)
				_, _ = resolver.WriteToUDPAddrPort(answer.Message, from)
			}
		}(slices.Clone(buffer[:n]))
	}
}

func (a *agent) ask(query []byte) (answer wire.Answer, err error) {
	s, err := a.mux.OpenStream()
	if err != nil {
		return answer, err
	}
	defer s.Close()
	if err := wire.Send(s, wire.Dial{Query: query}); err != nil {
		return answer, err
	}
	return answer, wire.NewReader(s).Receive(&answer)
}

func (a *agent) openLateDoors(wanted map[string]string) {
	all := &a.doors
	all.mu.Lock()
	defer all.mu.Unlock()
	for address, name := range wanted {
		if d := all.open[address]; d != nil {
			d.name = name
		} else if a.openDoor(address, name) != nil {
			continue // the code itself listens on that port
		}
		if all.late = append(slices.DeleteFunc(all.late, func(other string) bool { return other == address }), address); len(all.late) > mostLateDoors {
			all.open[all.late[0]].listener.Close()
			delete(all.open, all.late[0])
			all.late = all.late[1:]
		}
	}
}

// addToLoopback takes CAP_NET_ADMIN. It speaks netlink, since gVisor has no other way.
func addToLoopback(address string) error {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	lo, err := net.InterfaceByName("lo")
	if err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request := struct {
		unix.NlMsghdr
		unix.IfAddrmsg
		unix.RtAttr
		Local [4]byte
	}{
		unix.NlMsghdr{Type: unix.RTM_NEWADDR, Flags: unix.NLM_F_REQUEST | unix.NLM_F_CREATE | unix.NLM_F_EXCL},
		unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: 32, Index: uint32(lo.Index)},
		unix.RtAttr{Len: unix.SizeofRtAttr + 4, Type: unix.IFA_LOCAL}, at.Addr().As4(),
	}
	request.NlMsghdr.Len = uint32(binary.Size(request))
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return err
	}
	return unix.Sendto(socket, message, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK})
}
