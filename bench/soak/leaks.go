//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig/internal/store/snapshot"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
)

// How much a server's memory may grow from its first calm stretch to its last.
const (
	heapSlack     = 4 << 20
	residentSlack = 24 << 20
)

const (
	countedStarved = "during faults: shortages of descriptors @"
	countedLoops   = "checked: loop devices, seen in use"
	countedSampled = "checked: runs, held to their limits without cgroups"
)

// holdings are what sandboxes could leave on the machine.
type holdings struct {
	Processes, Cgroups, Files, LoopDevices int
	Mounts                                 string
}

func (s *soak) survey() (h holdings) {
	pids := map[string]bool{}
	for _, top := range s.cgroups {
		_ = filepath.WalkDir(top, func(dir string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				h.Cgroups++
				for pid := range strings.FieldsSeq(readFile(dir + "/cgroup.procs")) {
					pids[pid] = true
				}
			}
			return nil
		})
	}
	files, _ := os.ReadDir(os.TempDir())
	h.Processes, h.Files, h.Mounts = len(pids), len(files), readFile("/proc/self/mountinfo")
	h.LoopDevices = s.loopDevices()
	return h
}

// loopDevices counts those that hold a file of the soak's, apart from its own disk.
func (s *soak) loopDevices() (n int) {
	names, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, name := range names {
		if file := readFile(name); strings.Contains(file, s.dir) && !strings.Contains(file, "disk.img") {
			n++
		}
	}
	return n
}

// checkFiles comes when every snapshot and session has been removed. A worker's copies of the fleet's snapshots may
// stay for an hour.
func (s *soak) checkFiles() {
	lasting := regexp.MustCompile(`^(keys|tokens|images|usage|cache/(packages|toolchains)|snapshots/(locks|fleet))/[^.]|^images/[.]`)
	for _, v := range s.servers() {
		if v.home == "" {
			continue
		}
		// Without descriptors, a daemon cannot delete a snapshot's directory either, and leaves it to its next sweep.
		store := filepath.Join(v.home, "snapshots")
		if dirs, _ := os.ReadDir(store + "/data"); len(dirs) > 0 && len(dirs) <= 2*s.counted(countedStarved+v.name) {
			sweeper := snapshot.New(snapshot.Config{Dir: store})
			s.complain(sweeper.Sweep(s.ctx))
			sweeper.Close()
			s.count("checked: stores that needed a sweep after a shortage of descriptors")
		}
		var left []string
		_ = fs.WalkDir(os.DirFS(v.home), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !lasting.MatchString(name) {
				left = append(left, name)
			}
			return nil
		})
		s.complain(unless(len(left) == 0, "the %s left %d files in its home: %.2000s", v.name, len(left), strings.Join(left, " ")))
	}
}

func readFile(name string) string {
	text, _ := os.ReadFile(name)
	return string(text)
}

// A reading is one server's memory under load, and what it holds at rest.
type reading struct {
	// heap is the least that was seen, which is near what a collection leaves. resident is the median.
	heap, resident          int
	descriptors, goroutines int
}

func figure(text, name string) (n int) {
	_, rest, _ := strings.Cut(text, "\n"+name)
	_, _ = fmt.Sscan(rest, &n)
	return n
}

func metrics(d *daemontest.Daemon) string {
	reply, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}).Get(d.URL + "/metrics")
	if err != nil {
		return ""
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return string(text)
}

// descriptors leaves out the first of each sealed program and of the count of sockets, which a server opens when it first needs it.
func descriptors(pid int) (targets []string) {
	unseen := map[string]bool{"brig": true, "brig-init": true, "brig-loop": true, "brig-guest": true, fmt.Sprintf("/proc/%d/net/sockstat", pid): true}
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, link := range links {
		target, _ := os.Readlink(link)
		if name := strings.TrimSuffix(strings.TrimPrefix(target, "/memfd:"), " (deleted)"); unseen[name] {
			delete(unseen, name)
		} else {
			targets = append(targets, target)
		}
	}
	return targets
}

func resident(d *daemontest.Daemon) int {
	return figure(readFile(fmt.Sprintf("/proc/%d/status", d.Process.Pid)), "RssAnon:") << 10
}

func heap(d *daemontest.Daemon) int { return figure(metrics(d), "go_memstats_heap_inuse_bytes ") }

// watchHeap widens the last reading, since a server that collects seldom may not do so in a calm stretch.
func (v *server) watchHeap(ctx context.Context) {
	const interval = 500 * time.Millisecond
	for sleep(ctx, interval) {
		if now := heap(v.Load()); now > 0 {
			v.heaps = append(v.heaps[max(0, len(v.heaps)-int(time.Minute/interval)):], now)
		}
	}
}

// calm sends every server ordinary runs with no faults, lets them come to rest, and reads them. Each that has a
// reading in first is held to that.
func (s *soak) calm(first map[*daemontest.Daemon]reading) (map[*daemontest.Daemon]reading, error) {
	const runs = 80
	var senders sync.WaitGroup
	var finished atomic.Int64
	for _, v := range s.fronts() {
		senders.Go(func() {
			defer finished.Add(1)
			g := s.guest(v, callers[0])
			defer g.Close()
			for i := 0; i < runs && s.ctx.Err() == nil; i++ {
				_ = s.tolerate(v, "ordinary run", func(ctx context.Context) error { id := s.newID(); return g.try(ctx, g.Run, id, mix[i%len(mix)](id)) })
			}
		})
	}
	heaps, residents := map[*server][]int{}, map[*server][]int{}
	for more := true; more; more = finished.Load() < int64(len(s.fronts())) {
		time.Sleep(50 * time.Millisecond)
		for _, v := range s.servers() {
			heaps[v] = append(heaps[v], heap(v.Load()))
			residents[v] = append(residents[v], resident(v.Load()))
		}
	}
	senders.Wait()
	for _, v := range s.fronts() {
		s.complain(s.tidy(v, first != nil))
	}
	if err := s.until(s.atRest); s.ctx.Err() != nil {
		return nil, err
	} else if s.complain(err); err == nil {
		log.Printf("at rest after %d answers, with no sandbox's process, cgroup or loop device left", s.answers.Load())
	}
	readings := map[*daemontest.Daemon]reading{}
	for _, v := range s.servers() {
		d := v.Load()
		now := reading{heap: slices.Min(slices.Concat(heaps[v], v.heaps)), resident: slices.Sorted(slices.Values(residents[v]))[len(residents[v])/2]}
		s.complain(unless(now.heap > 0 && now.resident > 0, "the %s does not tell its memory", v.name))
		then, compare := first[d]
		s.complain(s.within(patience/6, func() error {
			held := descriptors(d.Process.Pid)
			now.descriptors, now.goroutines = len(held), figure(metrics(d), "go_goroutines ")
			return unless(!compare || now.descriptors <= then.descriptors && now.goroutines <= then.goroutines, "the %s holds more at rest than it did: %s", v.name, held)
		}))
		if readings[d] = now; compare {
			log.Printf("%s: heap %.1f to %.1f MiB, resident %.1f to %.1f MiB, descriptors %d to %d, goroutines %d to %d", v.name, mib(then.heap), mib(now.heap),
				mib(then.resident), mib(now.resident), then.descriptors, now.descriptors, then.goroutines, now.goroutines)
			s.complain(unless(now.heap <= then.heap+heapSlack && now.resident <= then.resident+residentSlack, "the memory of the %s grew", v.name))
		}
	}
	return readings, nil
}

func mib(bytes int) float64 { return float64(bytes) / (1 << 20) }

// atRest passes when the servers, NATS and the soak are the only processes, and no sandbox has a cgroup.
func (s *soak) atRest() error {
	for _, v := range s.servers() {
		// A zombie is in no cgroup's list.
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", v.Load().Process.Pid))
		for _, list := range lists {
			if children := readFile(list); children != "" {
				return fmt.Errorf("%s still has the children %s", v.name, children)
			}
		}
	}
	h := s.survey()
	processes, cgroups := h.Processes-len(s.servers())-len(s.fleet.Servers)-1, h.Cgroups-s.ownCgroups
	return unless(processes == 0 && cgroups <= 0 && h.LoopDevices == 0, "%d processes, %d cgroups and %d loop devices are left", processes, cgroups, h.LoopDevices)
}
