package snapshot

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv("VICTIM_DIR"); dir != "" {
		seed, _ := strconv.ParseUint(os.Getenv("VICTIM_SEED"), 10, 64)
		fmt.Println("failed", toil(New(Config{Dir: dir}), seed))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// toil saves, pauses, restores and removes until it is killed, and says what it has been told is done.
func toil(s *Store, seed uint64) error {
	ctx, r := context.Background(), rand.New(rand.NewPCG(seed, 0))
	fmt.Println("ready -")
	for n := 0; ; n++ {
		list, err := s.List(ctx, ada, "")
		if err != nil {
			return err
		}
		var parent *Held
		if len(list) > 0 {
			if parent, err = s.Open(ctx, ada, "", list[r.IntN(len(list))].ID); err != nil {
				return err
			}
			if err := holds(parent, parent.Name, parent.Name); err != nil {
				return err
			}
		}
		next := Record{Snapshot: brig.Snapshot{Name: fmt.Sprintf("%d-%d", seed, n)}}
		release := func() {}
		if r.IntN(3) == 0 {
			paused, err := s.FindPausedByKey(ctx, ada, "", "chat")
			if err != nil {
				return err
			}
			if release, err = s.Claim(ctx, paused); errors.Is(err, ErrBusy) { // a sweep tries each lock
				continue
			} else if err != nil {
				return err
			}
			next.Session, next.SessionKey = "s", "chat"
		}
		if len(list) > 2+r.IntN(4) && next.Session == "" {
			fmt.Println("removing", parent.ID)
			if err := s.Remove(ctx, ada, "", parent.ID); err != nil {
				return err
			}
			fmt.Println("removed", parent.ID)
		} else {
			fmt.Println("saving", next.Name)
			h, err := trySave(s, parent, next, next.Name, next.Name)
			if err != nil {
				return err
			}
			fmt.Println(map[string]string{"": "saved", "s": "paused"}[next.Session], h.ID)
			h.Release()
		}
		if release(); parent != nil {
			parent.Release()
		}
	}
}

func TestKillsLoseNothingAndLeaveNoGarbage(t *testing.T) {
	s, ctx, r := newStore(t, Config{}), t.Context(), rand.New(rand.NewPCG(1, 2))
	first := save(t, s, nil, Record{Snapshot: brig.Snapshot{Name: "first"}, Session: "s", SessionKey: "chat"}, "first", "first")
	first.Release()
	state, pause, heard := map[string]string{}, first.ID, map[string]int{}
	for round := range 200 {
		victim := exec.Command(os.Args[0])
		victim.Env, victim.Stderr = append(os.Environ(), "VICTIM_DIR="+s.config.Dir, fmt.Sprint("VICTIM_SEED=", round)), os.Stderr
		out, err := victim.StdoutPipe()
		check(t, errors.Join(err, victim.Start()))
		// The kill follows a random step, so that it lands in the work however slow the machine is.
		lines, said := bufio.NewReader(out), ""
		for range 1 + r.IntN(4) {
			line, _ := lines.ReadString('\n')
			said += line
		}
		time.Sleep(time.Duration(r.IntN(1<<(6+r.IntN(8)))) * time.Microsecond)
		_ = victim.Process.Kill()
		rest, _ := io.ReadAll(lines)
		_ = victim.Wait()
		unfinished := ""
		for line := range strings.Lines(said + string(rest)) {
			what, id, _ := strings.Cut(strings.TrimSpace(line), " ")
			switch heard[what]++; what {
			case "failed":
				t.Fatal(line)
			case "saving":
				unfinished = id
			case "paused":
				pause, unfinished = id, ""
			case "saved", "removing", "removed":
				state[id] = what
			}
		}

		paused, err := s.FindPausedByKey(ctx, ada, "", "chat")
		if check(t, err); paused.ID != pause && paused.Name != unfinished {
			t.Fatalf("round %d: the pause %s gave way to %s", round, pause, paused.ID)
		}
		pause = paused.ID
		list, err := s.List(ctx, ada, "")
		check(t, err)
		present, layers := map[string]bool{}, map[string]bool{}
		for _, snapshot := range append(list, paused.Snapshot) {
			h, err := newStore(t, s.config).Open(ctx, ada, "", snapshot.ID)
			check(t, err)
			if present[h.ID] = true; round%4 == 0 {
				check(t, holds(h, h.Name, h.Name))
			}
			for _, l := range h.Files.Layers {
				layers[unpackedName(l.SHA256)] = true
			}
			h.Release()
		}
		for id, what := range state {
			if what != "removing" && present[id] != (what == "saved") {
				t.Fatalf("round %d: %s was %s", round, id, what)
			}
		}
		if round%3 != 1 { // otherwise the next victim meets the garbage
			continue
		}
		check(t, s.Sweep(ctx))
		all, _ := filepath.Glob(s.folder.path("*", "*"))
		index, _ := names(s.folder.path(indexDir, keyOf(ada)))
		for _, name := range all {
			if base := filepath.Base(name); base != keyOf(ada) && !layers[base] && !present[strings.TrimPrefix(base, keyOf(ada)+"-")] || len(index) != len(present)+2 {
				t.Fatalf("round %d: garbage: %s or among %v", round, name, index)
			}
		}
	}
	if t.Log(heard); min(heard["saved"], heard["paused"], heard["removed"]) == 0 {
		t.Error("a kind of work was never done")
	}
	check(t, s.RemoveCaller(ctx, ada))
	wantEmpty(t, s)
}

func TestAFullDiskLeavesEarlierSnapshotsWhole(t *testing.T) {
	testenv.Root(t)
	if os.Getenv("OWN_MOUNTS") == "" {
		again := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env, again.SysProcAttr = append(os.Environ(), "OWN_MOUNTS=1"), &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if out, err := again.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	dir, ctx := t.TempDir(), t.Context()
	check(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"))
	defer func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) }()
	s := newStore(t, Config{Dir: dir})
	first := save(t, s, nil, Record{Session: "s"}, "a", noise(1, 100_000))
	before, full := diskUse(t, dir), 0
	// Each size finds the disk full at a later step.
	for size := 1<<20 - int(before) + 4096; ; size -= 2048 {
		h, err := trySave(s, first, Record{Session: "s"}, "b", noise(2, size))
		if err == nil {
			wantError(t, second(h.Layers(ctx)), brig.ErrTooLarge, "is full")
			check(t, s.Remove(ctx, ada, "", h.ID))
			h.Release()
			break
		}
		if full++; !errors.Is(err, syscall.ENOSPC) {
			t.Fatal(err)
		}
		paused, err := s.FindPaused(ctx, ada, "s")
		if check(t, errors.Join(err, s.Sweep(ctx))); paused.ID != first.ID || diskUse(t, dir) != before {
			t.Fatalf("%d: the pause is %s, and the disk has %d for %d", size, paused.ID, diskUse(t, dir), before)
		}
	}
	if check(t, holds(first, "a", noise(1, 100_000))); full < 8 {
		t.Errorf("the disk was full only %d times", full)
	}
	wantError(t, second(trySave(s, nil, Record{}, "c", noise(3, 2<<20))), brig.ErrTooLarge, "is full")
}
