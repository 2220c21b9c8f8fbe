package layer

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// attrNames has none on a file system without attributes.
func attrNames(fd int) ([]string, error) {
	size, err := unix.Flistxattr(fd, nil)
	if size <= 0 {
		return nil, unlessUnsupported(err)
	}
	list := make([]byte, size+maxAttrBytes) // it may have grown since
	if size, err = unix.Flistxattr(fd, list); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(strings.Split(string(list[:size]), "\x00"), func(name string) bool { return !isOwnAttr(name) }), nil
}

func unlessUnsupported(err error) error {
	if errors.Is(err, unix.ENOTSUP) || errors.Is(err, unix.ENOSYS) {
		return nil
	}
	return err
}

// attrs reads those of an open file or directory, unless the sandbox could not have.
func (p *packer) attrs(fd int, stat *unix.Stat_t) (Attrs, error) {
	if !p.o.Attrs || p.isHidden(stat) {
		return "", nil
	}
	names, err := attrNames(fd)
	if len(names) == 0 {
		return "", err
	}
	values, size := url.Values{}, 0
	for _, name := range names {
		n, err := unix.Fgetxattr(fd, name, p.buf[:maxAttrBytes])
		if size += attrBytes + len(name) + n; errors.Is(err, unix.ERANGE) || size > maxAttrBytes {
			return "", ErrAttrsTooLarge
		} else if err == nil {
			values.Set(name, string(p.buf[:n]))
		} else if !errors.Is(err, unix.ENODATA) {
			return "", err
		}
	}
	return Attrs(values.Encode()), nil
}

// setAttrs comes before the mode, since it needs the right to write. A directory that existed loses its others.
func (u *unpacker) setAttrs(fd int, e *Entry, existed bool) (err error) {
	if !u.o.Attrs {
		return nil
	}
	if existed {
		var old []string
		old, err = attrNames(fd)
		for _, name := range old {
			err = errors.Join(err, unix.Fremovexattr(fd, name))
		}
	}
	if e.Attrs != "" {
		for name, value := range e.Attrs.values() {
			err = errors.Join(err, unlessUnsupported(unix.Fsetxattr(fd, name, []byte(value[0]), 0)))
		}
	}
	return err
}
