package builder

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig/internal/store/image"
)

type owner struct{ uid, gid int }

// findOwner reads USER or USER:GROUP, by names in the image or by numbers. The empty user is root.
func findOwner(view *image.View, spec string) (o owner, err error) {
	user, group, _ := strings.Cut(spec, ":")
	if uid, isNumber := number(user); isNumber || user == "" || user == "root" {
		o = owner{uid, uid}
	} else if o, err = account(view, "/etc/passwd", user); err != nil {
		return o, err
	}
	if gid, isNumber := number(group); isNumber || group == "root" {
		o.gid = gid
	} else if group != "" {
		found, err := account(view, "/etc/group", group)
		return owner{o.uid, found.uid}, err
	}
	return o, nil
}

func number(text string) (int, bool) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, false
	}
	return int(n), true
}

// account returns the third and fourth fields of a name's line.
func account(view *image.View, table, name string) (owner, error) {
	missing := fmt.Errorf("the image's %s has no %q: add it in an earlier step, or give a number", table, name)
	e, err := follow(view, table)
	if err != nil {
		return owner{}, missing
	}
	f, err := view.Open(e.Path)
	if err != nil {
		return owner{}, err
	}
	defer f.Close()
	for lines := bufio.NewScanner(io.LimitReader(f, 16<<20)); lines.Scan(); {
		if fields := strings.Split(lines.Text(), ":"); len(fields) > 3 && fields[0] == name {
			if id, ok := number(fields[2]); ok {
				gid, _ := number(fields[3])
				return owner{id, gid}, nil
			}
		}
	}
	return owner{}, missing
}
