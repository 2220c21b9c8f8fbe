package hosted

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
)

// A budget caps the time for which sandboxes run, across all the brigs that share a home. A sandbox's whole
// lifetime is charged before it is ordered, so the cap holds when brig crashes.
type budget struct {
	file, table string
	daily       time.Duration
}

type ledger struct {
	Version int `json:"version"`
	// Day is in UTC. A sandbox counts towards the day on which it began.
	Day     string `json:"day"`
	Seconds int64  `json:"seconds"`
	// Open counts the day's charges that may yet be refunded, and Until is when the last of them runs out.
	Open  int       `json:"open,omitempty"`
	Until time.Time `json:"until,omitzero"`
}

// A charge is time that has been set aside for one sandbox.
type charge struct {
	at       time.Time
	lifetime time.Duration
}

func day(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// reserve sets aside as much time as there is, between least and most.
func (b budget) reserve(now time.Time, least, most time.Duration) (c charge, err error) {
	err = b.update(func(l *ledger) error {
		if l.Day < day(now) {
			*l = ledger{Version: l.Version, Day: day(now)}
		}
		left := b.daily - time.Duration(l.Seconds)*time.Second
		if left < least {
			spent := fault.Refuse(brig.ErrAtCapacity, "today's budget of %s has %s left, and the sandbox needs %s", b.daily, max(0, left), least)
			if l.Open == 0 || now.After(l.Until) || least > b.daily {
				spent.RetryAfter = now.Truncate(24 * time.Hour).Add(24 * time.Hour).Sub(now)
			}
			return fault.Hint(spent, "close sessions, wait until midnight UTC, or raise daily_budget under [%s]", b.table)
		}
		c = charge{now, min(left, most).Truncate(time.Second)}
		l.Seconds += int64(c.lifetime.Seconds())
		if l.Open++; now.Add(c.lifetime).After(l.Until) {
			l.Until = now.Add(c.lifetime).UTC()
		}
		return nil
	})
	return c, err
}

// refund returns what a sandbox that is known to be gone has not used.
func (b budget) refund(c charge, now time.Time) error {
	return b.update(func(l *ledger) error {
		if l.Day == day(c.at) {
			l.Open = max(0, l.Open-1)
			l.Seconds = max(0, l.Seconds-max(0, int64((c.lifetime-now.Sub(c.at)).Seconds())))
		}
		return nil
	})
}

func (b budget) update(change func(*ledger) error) error {
	if err := os.MkdirAll(filepath.Dir(b.file), 0o700); err != nil {
		return err
	}
	lock := flock.New(b.file + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	var l ledger
	data, err := os.ReadFile(b.file)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		l.Version = 1
	case err != nil:
		return err
	case json.Unmarshal(data, &l) != nil || l.Version != 1 || l.Seconds < 0:
		return fmt.Errorf("%s is not a budget of version 1: remove it to count today from zero", b.file)
	}
	if err := change(&l); err != nil {
		return err
	}
	data, _ = json.Marshal(l) // nothing in it can fail
	return home.WriteFile(b.file, append(data, '\n'))
}
