//go:build !unix

package cli

import (
	"context"
	"time"
)

// onResize polls, since no signal tells of a new size.
func onResize(ctx context.Context, resized func()) {
	for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
		resized()
	}
}
