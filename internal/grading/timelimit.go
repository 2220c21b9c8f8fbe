package grading

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
)

// A TimeLimit is one that was derived from the jury's solutions, as it is stored.
type TimeLimit struct {
	CPU time.Duration `json:"cpu_ns"`
	// Notes say how it came about.
	Notes []string `json:"notes"`
}

// KeptLimit returns the limit that is kept under a key, and derives it if there is none. Where several
// processes derive at once, all take the figure of the first to finish.
func KeptLimit(ctx context.Context, h home.Home, key string, derive func() (TimeLimit, error)) (TimeLimit, error) {
	file, err := h.State("time-limits", key+".json")
	if err != nil {
		return TimeLimit{}, cannotKeep(err)
	}
	if limit, err := readLimit(file); !errors.Is(err, fs.ErrNotExist) {
		return limit, err
	}
	done, err := alone(ctx, file)
	if err != nil {
		return TimeLimit{}, err
	}
	defer done()
	if limit, err := readLimit(file); !errors.Is(err, fs.ErrNotExist) {
		return limit, err
	}
	limit, err := derive()
	if err != nil {
		return TimeLimit{}, err
	}
	data, _ := json.Marshal(limit)
	draft := file + "." + rand.Text()
	defer os.Remove(draft)
	if err = home.WriteFile(draft, data); err == nil {
		// A link, unlike a new name, never replaces another's file. Some file systems have none.
		if err = os.Link(draft, file); err != nil && !errors.Is(err, fs.ErrExist) {
			err = os.Rename(draft, file)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return TimeLimit{}, cannotKeep(err)
	}
	return readLimit(file)
}

func cannotKeep(err error) error {
	return fault.Hint(fault.New(brig.ErrInternal, "keeping the time limit that the package leaves to be derived: %w", err),
		"set a CPU limit, or set BRIG_HOME to a directory that brig may write")
}

func readLimit(file string) (limit TimeLimit, _ error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return limit, cannotKeep(err)
	}
	if json.Unmarshal(data, &limit) != nil || limit.CPU <= 0 {
		return TimeLimit{}, fault.Hint(fault.New(brig.ErrInternal, "%s does not hold a time limit", file), "remove it, and the limit is derived again")
	}
	return limit, nil
}

// deriving has a channel for each limit that this process is deriving, which is closed at the end.
var deriving sync.Map

// alone keeps judgements from deriving one limit together, each slowing the others' runs.
func alone(ctx context.Context, file string) (done func(), err error) {
	for {
		mine := make(chan struct{})
		theirs, taken := deriving.LoadOrStore(file, mine)
		if !taken {
			return func() { deriving.Delete(file); close(mine) }, nil
		}
		select {
		case <-theirs.(chan struct{}):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
