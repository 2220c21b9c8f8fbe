// Package layer turns a tree of files into a stream and back, for images, workspaces and snapshots.
//
// A layer directory is in the format of overlayfs mounted with userxattr: a whiteout is the character
// device 0:0, and an opaque directory has the attribute user.overlay.opaque=y. It holds directories,
// files, links and FIFOs, and no other devices or sockets. Of the files' own attributes it can hold those named user.*.
//
// A layer stream is a PAX tar with clean relative paths. A whiteout is a character device there too and
// opacity is a PAX record, so a file named .wh.x is only a file. A file that is large or has holes is
// a header that gives its size, and then one member for each run of data.
package layer

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"
	"time"
)

// A Type is a kind of entry.
type Type uint8

// The kinds of entry.
const (
	Dir Type = iota + 1
	File
	Link
	HardLink
	FIFO
	Whiteout
)

const (
	// MaxPath bounds the bytes of a path and of a link's target.
	MaxPath = 4096
	maxName = 255
	// block is the unit of holes, and of what an entry costs on a disk.
	block = 4096

	opaqueRecord = "BRIG.opaque"
	sizeRecord   = "BRIG.size"
	offsetRecord = "BRIG.offset"
)

var (
	// ErrInvalid is in the errors for a stream or an entry that breaks the format.
	ErrInvalid = errors.New("not a valid layer")
	// ErrTooLarge is in the error for a stream that unpacks to more than MaxBytes.
	ErrTooLarge = errors.New("the layer is too large")
	// ErrPathTooLong is in the error for a tree with a path of more than MaxPath bytes.
	ErrPathTooLong = errors.New("a path is longer than 4096 bytes")
)

// An Entry is one name in a layer.
type Entry struct {
	// Path is clean, relative and not ".". It need not be UTF-8.
	Path string
	Type Type
	// Opaque says that a directory hides what lower layers have in it.
	Opaque bool
	// Mode has the permission, set-id and sticky bits, and no type.
	Mode     fs.FileMode
	UID, GID int
	Modified time.Time
	// Target is a Link's text, or the Path of the earlier File that a HardLink names.
	Target string
	// Size is a File's length, holes included.
	Size int64
	// Attrs are those of a File or a Dir.
	Attrs Attrs
}

// PackOptions adjust Pack.
type PackOptions struct {
	// Prefix is the directory's own path in the stream. If it is empty, only what is inside is added.
	Prefix string
	// Overlay honours whiteouts and opaque marks. Without it, whiteouts are skipped as all devices are.
	Overlay bool
	// UIDBase is subtracted from owners and groups. Those below it become 0, and
	// a file of such an owner that others may not read is left out: a sandbox can move one, and must not get to read it.
	UIDBase int
	// Opaque marks the directory itself so.
	Opaque bool
	// Attrs keeps extended attributes.
	Attrs bool
	// Skip, if set, leaves out a path of the stream with all that is beneath it.
	Skip func(path string) bool
}

// UnpackOptions adjust Unpack.
type UnpackOptions struct {
	// Overlay makes a layer directory: whiteouts and opaque marks are kept, and an ordinary user keeps
	// the right to read and write everything. Without it they are carried out, by deleting.
	Overlay bool
	// KeepAccess lets an ordinary user keep those rights without Overlay too.
	KeepAccess bool
	// Owners gives files the stream's owners.
	Owners bool
	// Attrs gives them its extended attributes, where the file system has any.
	Attrs bool
	// MaxBytes, unless 0, bounds the count that Unpack returns.
	MaxBytes int64
}

func validPath(p string) bool {
	if len(p) > MaxPath || strings.Contains(p, "\x00") {
		return false
	}
	for name := range strings.SplitSeq(p, "/") {
		if name == "" || name == "." || name == ".." || len(name) > maxName {
			return false
		}
	}
	return true
}

func validID(id int) bool { return id >= 0 && int64(id) < math.MaxUint32 }

func (e *Entry) check() error {
	var fault string
	switch isLink := e.Type == Link || e.Type == HardLink; {
	case !validPath(e.Path):
		fault = "is not a clean relative path of at most 4096 bytes"
	case e.Type < Dir || e.Type > Whiteout:
		fault = "is of a type that a layer cannot hold"
	case e.Opaque && e.Type != Dir:
		fault = "is opaque and no directory"
	case e.Size < 0 || e.Size > 0 && e.Type != File:
		fault = "has an impossible size"
	case e.Attrs != "" && (e.Type != File && e.Type != Dir || !e.Attrs.valid()):
		fault = "has impossible extended attributes"
	case !validID(e.UID) || !validID(e.GID):
		fault = "has an impossible owner"
	case isLink != (e.Target != ""), len(e.Target) > MaxPath, strings.Contains(e.Target, "\x00"),
		e.Type == HardLink && (!validPath(e.Target) || strings.HasPrefix(e.Target+"/", e.Path+"/")):
		fault = "has an impossible target"
	default:
		return nil
	}
	return invalid(e.Path, fault)
}

func invalid(path, fault string) error { return fmt.Errorf("%w: %.200q %s", ErrInvalid, path, fault) }

// FileMode converts the permission, set-id and sticky bits of a Unix mode.
func FileMode(unix uint32) fs.FileMode {
	mode := fs.FileMode(unix) & fs.ModePerm
	for i, bit := range specialBits {
		if unix&(0o1000<<i) != 0 {
			mode |= bit
		}
	}
	return mode
}

func unixMode(mode fs.FileMode) uint32 {
	unix := uint32(mode.Perm())
	for i, bit := range specialBits {
		if mode&bit != 0 {
			unix |= 0o1000 << i
		}
	}
	return unix
}

var specialBits = [...]fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid}
