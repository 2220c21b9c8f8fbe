package e2bapi

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"strings"
	"sync"
	"time"
)

const (
	// namesLast is how long the names of a sandbox's users and groups are reused, so that a listing reads them once.
	namesLast     = time.Second
	maxNamesBytes = 64 << 10
)

// names are those of a sandbox's users and groups, by their numbers.
type names struct {
	mu            sync.Mutex
	read          time.Time
	users, groups map[string]string
}

// owners names a FileInfo's Owner. An id that has no name stays a number.
func (s *sandbox) owners(ctx context.Context, owner string) (user, group string) {
	n := &s.names
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.read) > namesLast {
		n.users, n.groups = s.readNames(ctx, "/etc/passwd"), s.readNames(ctx, "/etc/group")
		n.read = time.Now()
	}
	uid, gid, _ := strings.Cut(owner, ":")
	return cmp.Or(n.users[uid], uid), cmp.Or(n.groups[gid], gid)
}

func (s *sandbox) readNames(ctx context.Context, file string) map[string]string {
	content, err := s.ReadFile(ctx, file)
	if err != nil {
		return nil
	}
	defer content.Close()
	found := map[string]string{}
	for lines := bufio.NewScanner(io.LimitReader(content, maxNamesBytes)); lines.Scan(); {
		if fields := strings.SplitN(lines.Text(), ":", 4); len(fields) == 4 && len(fields[0]) <= 64 {
			found[fields[2]] = cmp.Or(found[fields[2]], fields[0])
		}
	}
	return found
}
