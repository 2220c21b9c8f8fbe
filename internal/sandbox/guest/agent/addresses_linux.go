package agent

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"
)

// gVisor restores sockets on a new loopback, which lacks the addresses that were added for doors. A listener
// survives that. A connection makes the restore fail, even one that is only waiting out its last packets.

// lingerTime covers FIN-WAIT-2 and TIME-WAIT, in which a connection that has been closed does not show in /proc.
const lingerTime = 2*time.Minute + 5*time.Second

func (a *agent) addedDoors() (added []netip.AddrPort) {
	for address := range a.setup.Doors {
		if at, err := netip.ParseAddrPort(address); err == nil && at.Addr().Is4() && !at.Addr().IsLoopback() {
			added = append(added, at)
		}
	}
	return added
}

func (a *agent) restoreAddresses() {
	for _, at := range a.addedDoors() {
		_ = addToLoopback(at.String()) // another kernel still has the address
	}
}

func (a *agent) noteClosed(conn *net.TCPConn) {
	if at, ok := conn.LocalAddr().(*net.TCPAddr); ok && !at.IP.IsLoopback() {
		a.addedUsed.Store(new(time.Now()))
	}
}

// checkAddresses refuses a checkpoint that could not be restored.
func (a *agent) checkAddresses() error {
	if !a.onGVisor() {
		return nil
	}
	inUse := false
	for _, at := range a.addedDoors() {
		ending := fmt.Sprintf("%08X:", binary.NativeEndian.Uint32(at.Addr().AsSlice()))
		for _, table := range []string{"tcp", "tcp6", "udp", "udp6"} {
			rows, _ := os.ReadFile("/proc/net/" + table)
			for row := range strings.Lines(string(rows)) {
				fields := strings.Fields(row)
				inUse = inUse || len(fields) > 2 && strings.Contains(fields[2], ending)
			}
		}
	}
	if last := a.addedUsed.Load(); inUse || last != nil && time.Since(*last) < lingerTime {
		return errors.New("gVisor cannot save a direct connection to a listed IP address, or for two minutes after it has closed: use a host's name, or the proxy")
	}
	return nil
}
