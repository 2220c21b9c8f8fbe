//go:build !linux

package layer

import (
	"context"
	"errors"
	"fmt"
	"os"
)

var errNeedsLinux = fmt.Errorf("layer directories need Linux: %w", errors.ErrUnsupported)

// Pack needs Linux.
func (w *Writer) Pack(context.Context, *os.File, PackOptions) error { return errNeedsLinux }

// Unpack needs Linux.
func Unpack(context.Context, *Reader, *os.File, UnpackOptions) (int64, error) {
	return 0, errNeedsLinux
}

func seekData(_ *os.File, at, _ int64) (int64, error) { return at, nil }
