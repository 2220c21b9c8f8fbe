package cgroup

import (
	"testing"
	"time"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestYieldLowersTheWeightAndRestoresIt(t *testing.T) {
	testenv.Root(t)
	h := Find("")
	defer h.Close()
	g, err := h.New(Limits{})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Remove() //nolint:errcheck // it is empty
	weight := func() (sum int64) {
		for _, d := range g.dirs {
			for _, file := range []string{"cpu.weight", "cpu.shares"} {
				text, _ := d.read(file)
				sum += field(text, "")
			}
		}
		return sum
	}
	usual := weight()
	if usual == 0 {
		testenv.Missing(t, "no cpu controller: %s", h.Obstacle)
	}
	if !g.Yield(true) || weight() > usual/30 || g.Renew() {
		t.Errorf("yielding, the weight is %d of %d, or the group would serve again", weight(), usual)
	}
	if !g.Yield(false) || weight() != usual {
		t.Errorf("afterwards the weight is %d of %d", weight(), usual)
	}
}

func TestAKillIsTheGroupsOwnOnlyJustAfterItMetItsLimit(t *testing.T) {
	var k kills
	start := time.Now()
	for _, step := range []struct {
		after                     time.Duration
		killed, met, own, foreign int64
	}{
		{0, 1, 0, 0, 1}, {time.Minute, 1, 5, 0, 1}, {time.Minute + time.Millisecond, 2, 5, 1, 1},
		{time.Hour, 3, 5, 1, 2}, {2 * time.Hour, 5, 6, 3, 2},
	} {
		if k.note(step.killed, step.met, start.Add(step.after)); k.own != step.own || k.foreign != step.foreign {
			t.Errorf("after %+v: %+v", step, k)
		}
	}
}
