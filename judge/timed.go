package judge

import (
	"context"
	"io"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/grading/clock"
)

// timed runs a solution against a clock that leaves out the time for which it is kept waiting.
func (j *judgement) timed(ctx context.Context, run runFunc, req brig.Request) (*brig.Result, error) {
	c := clock.On(&req, j.bench.Ceilings.Wall)
	if req.Live.Stdout != nil {
		req.Live.Stdout = handing{req.Live.Stdout, c}
	}
	return c.Stop(run(ctx, req))
}

// handing tells a clock of each write that may have found the solution waiting at a full pipe.
type handing struct {
	io.Writer
	clock *clock.Clock
}

func (h handing) Write(p []byte) (int, error) {
	const large = 16 << 10
	if len(p) >= large {
		h.clock.Handoff()
	}
	return h.Writer.Write(p)
}
