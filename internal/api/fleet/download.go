package fleet

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// firstPatience is how long a download may be silent before it begins again. It doubles up to requestTimeout.
const firstPatience = 2 * time.Second

// A sliding context's deadline is always a while away. nats.go takes the deadline anew for each read of an object, and
// without one it would give the whole download only as long as a request.
type sliding struct {
	context.Context
	while time.Duration
}

func (s sliding) Deadline() (time.Time, bool) { return time.Now().Add(s.while), true }

type opener func(context.Context) (jetstream.ObjectResult, error)

// download copies an object. Any replica may serve it, so it begins again where the pieces stop coming or end
// too soon, as they do from one that is lost or behind. An object is named by its content, so each try has the same bytes.
func download(ctx context.Context, to io.Writer, open opener) error {
	var copied int64
	for patience := firstPatience; ; {
		more, short, err := copyFrom(sliding{ctx, patience}, to, copied, open)
		if copied += more; more == 0 {
			patience *= 2
		}
		if !short && !errors.Is(err, os.ErrDeadlineExceeded) || patience > requestTimeout {
			return err
		}
		time.Sleep(patience / 20)
	}
}

// copyFrom copies what follows an offset.
func copyFrom(ctx context.Context, to io.Writer, offset int64, open opener) (copied int64, short bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	object, err := subscribe(ctx, open, func(late jetstream.ObjectResult) { late.Close() })
	if err != nil {
		return 0, false, err
	}
	defer object.Close()
	skipped, err := io.CopyN(io.Discard, object, offset)
	if err == nil {
		copied, err = io.CopyBuffer(struct{ io.Writer }{to}, object, make([]byte, 128<<10))
	}
	info, _ := object.Info()
	return copied, errors.Is(err, jetstream.ErrDigestMismatch) && uint64(skipped+copied) < info.Size, err
}
