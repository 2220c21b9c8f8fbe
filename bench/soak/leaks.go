//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig/internal/testing/daemontest"
)

// How much a server's memory may grow from its first calm stretch to its last.
const (
	heapSlack     = 4 << 20
	residentSlack = 24 << 20
)

// holdings are what sandboxes could leave on the machine.
type holdings struct {
	Processes, Cgroups, Files int
	Mounts                    string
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
	return h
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

// descriptors leaves out the first of each sealed program, which a server makes when it first needs it.
func descriptors(pid int) (n int) {
	unseen := map[string]bool{"brig": true, "brig-init": true, "brig-loop": true}
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, link := range links {
		target, _ := os.Readlink(link)
		if name := strings.TrimSuffix(strings.TrimPrefix(target, "/memfd:"), " (deleted)"); unseen[name] {
			delete(unseen, name)
		} else {
			n++
		}
	}
	return n
}

// calm runs a stretch with no kills and lets the servers come to rest. It keeps the reading of each that
// has none yet, and with compare it holds each to that.
func (s *soak) calm(n int, first map[*daemontest.Daemon]reading, compare bool) error {
	n = max(n, 500) // enough for each server to collect its garbage a few times
	heaps, residents := map[*server][]int{}, map[*server][]int{}
	goal := s.answers.Load() + int64(n)
	err := s.load(n, func() error {
		for more := true; more; more = s.answers.Load() < goal && s.ctx.Err() == nil {
			time.Sleep(50 * time.Millisecond)
			for _, v := range s.servers() {
				heap := figure(metrics(v.Load()), "go_memstats_heap_inuse_bytes ")
				resident := figure(readFile(fmt.Sprintf("/proc/%d/status", v.Load().Process.Pid)), "RssAnon:") << 10
				if heap == 0 || resident == 0 {
					return fmt.Errorf("%s does not tell its memory", v.name)
				}
				heaps[v], residents[v] = append(heaps[v], heap), append(residents[v], resident)
			}
		}
		return nil
	})
	if err == nil {
		err = s.until(s.atRest)
	}
	if err != nil {
		return err
	}
	for _, v := range s.servers() {
		d := v.Load()
		now := reading{heap: slices.Min(heaps[v]), resident: slices.Sorted(slices.Values(residents[v]))[len(residents[v])/2]}
		then, known := first[d]
		leak := s.until(func() error {
			now.descriptors, now.goroutines = descriptors(d.Process.Pid), figure(metrics(d), "go_goroutines ")
			return unless(!compare || now.descriptors <= then.descriptors && now.goroutines <= then.goroutines, "%s holds more at rest than it did", v.name)
		})
		if !known {
			first[d] = now
		}
		if compare {
			log.Printf("%s: heap %.1f to %.1f MiB, resident %.1f to %.1f MiB, descriptors %d to %d, goroutines %d to %d", v.name, mib(then.heap), mib(now.heap),
				mib(then.resident), mib(now.resident), then.descriptors, now.descriptors, then.goroutines, now.goroutines)
			err = errors.Join(err, leak, unless(now.heap <= then.heap+heapSlack && now.resident <= then.resident+residentSlack, "the memory of %s grew", v.name))
		}
	}
	log.Printf("at rest after %d answers, with no sandbox's process or cgroup left", s.answers.Load())
	return err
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
	return unless(h.Processes == len(s.servers())+2 && h.Cgroups == len(s.cgroups), "%d processes and %d cgroups are left", h.Processes-len(s.servers())-2, h.Cgroups-len(s.cgroups))
}
