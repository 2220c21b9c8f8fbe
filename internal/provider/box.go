package provider

import (
	"errors"
	"strconv"
)

// What every box with Linux inside looks like.
const (
	WorkDir = "/box"
	Path    = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// UID is the user and group id that the code sees.
	UID = 1000
)

// Errors about files in a box.
var (
	ErrNotRegular   = errors.New("not a regular file")
	ErrNotDirectory = errors.New("not a directory")
	ErrDiskFull     = errors.New("the sandbox's disk is full")
)

// NeverStarted is Wait's error where the box turned out, with certainty, not to have started the command.
type NeverStarted struct{ Err error }

func (e NeverStarted) Error() string { return e.Err.Error() }

// GrantAddress is where a box's i'th grant listens, on the box's own loopback.
func GrantAddress(i int) string {
	const firstPort = 29100 // below the ephemeral range, and clear of the usual development ports
	return "127.0.0.1:" + strconv.Itoa(firstPort+i)
}

// GrantURL is the base URL of a box's i'th grant.
func GrantURL(i int) string { return "http://" + GrantAddress(i) }
