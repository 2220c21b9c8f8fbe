package engine

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
)

const (
	sigContinue, sigStop = 18, 19
	// settleTime after a call, the keeper takes its first look. Calls that follow each other sooner pay nothing.
	settleTime = 20 * time.Millisecond
	// A session yields once it has used lightWork since a call, so that a quiet server stays quick to answer.
	// Until then it is looked at less and less often, down to quietPoll.
	lightWork, quietPoll = 100 * time.Millisecond, time.Second
	// A paused session is looked at this often, in case its code has found a way to go on.
	pausedPoll = 2 * time.Second
	// signalPatience bounds a request to an agent that the code may have stopped.
	signalPatience = 10 * time.Second
)

// A keeper looks after a session's sandbox between runs. It meters what goes on there and makes it yield to
// runs. When that has used its allowance with no call in progress, or has grown into memory that the
// machine has promised to others, or its caller has no CPU time left, the keeper pauses it, and nothing is lost. It is a budget.Resident.
type keeper struct {
	box   atomic.Pointer[sessionBox]
	total *atomic.Int64
	tab   *tab
	alarm *time.Timer
	// The budget sets these, and must not wait for mu.
	squeezed, evicted atomic.Bool

	mu          sync.Mutex
	calls, runs int
	dismissed   bool
	allowance   time.Duration
	yielding    bool
	poll        time.Duration
	// While metering, mark is the sandbox's CPU time at the last look, which was at marked.
	metering bool
	mark     time.Duration
	marked   time.Time
	// spent counts against the allowance. Time in which a call was attended does not.
	spent    time.Duration
	attended bool
	paused   bool
	strikes  int
	between  between
}

// between is what a session did since its last run.
type between struct {
	cpu       time.Duration
	exhausted bool
}

func (b between) report(res *brig.Result) {
	if res.Usage.Background = b.cpu; b.exhausted {
		res.LimitsHit = append(res.LimitsHit, brig.LimitBackground)
		slices.Sort(res.LimitsHit)
	}
}

func newKeeper(allowance time.Duration, total *atomic.Int64, t *tab) *keeper {
	k := &keeper{allowance: allowance, total: total, tab: t}
	t.onQuota = k.look
	k.alarm = time.AfterFunc(time.Hour, k.look)
	return k
}

// keep starts on a new sandbox.
func (k *keeper) keep(box *sessionBox) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.box.Store(box)
	k.tab.look()
	k.tab.follow(box)
	k.metering, k.yielding, k.paused, k.strikes = false, false, false, 0
}

// dismiss comes before the sandbox is destroyed, which would be slow while it yields.
func (k *keeper) dismiss() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.dismissed = true
	k.alarm.Stop()
	k.tab.look()
	k.tab.follow(nil)
	if box := k.box.Swap(nil); box != nil {
		k.yield(box, false)
	}
}

// allow raises the allowance to the CPU limit that a background command has named.
func (k *keeper) allow(cpu time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.allowance = max(k.allowance, cpu)
}

func (k *keeper) callBegins() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.calls++
	k.spent, k.attended, k.poll = 0, true, settleTime
	if box := k.box.Load(); box != nil {
		k.yield(box, false)
		k.pause(box, k.paused && (k.squeezed.Load() || k.overQuota()))
	}
}

func (k *keeper) callEnds() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.calls--; !k.dismissed {
		k.alarm.Reset(settleTime)
	}
}

// runBegins ends the stretch between runs. The run has been promised its memory.
func (k *keeper) runBegins() (since between) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.runs++
	k.squeezed.Store(false)
	if box := k.box.Load(); box != nil {
		if k.metering {
			k.meter(box)
		}
		k.pause(box, false)
	}
	since, k.between, k.metering = k.between, between{}, false
	return since
}

// standBack leaves the sandbox's processes to the caller, and running, until it calls runEnds.
func (k *keeper) standBack() {
	since := k.runBegins()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.between = since
}

func (k *keeper) runEnds() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.runs--
	if box := k.box.Load(); box != nil && k.runs == 0 && k.overQuota() {
		k.pause(box, true)
	}
}

func (k *keeper) overQuota() bool { return k.tab.account.CheckCPU() != nil }

// meter returns the share of one core that the sandbox has used since the last look.
func (k *keeper) meter(box *sessionBox) float64 {
	reading, err := box.Read()
	if err != nil {
		return 0
	}
	k.tab.note(box, reading)
	used, took := max(0, reading.CPU-k.mark), time.Since(k.marked)
	if k.mark, k.marked = reading.CPU, time.Now(); !k.metering {
		k.metering, k.attended = true, k.calls > 0
		return 0
	}
	k.between.cpu += used
	k.total.Add(int64(used))
	if !k.attended {
		k.spent += used
	}
	k.attended = k.calls > 0
	return float64(used) / float64(max(took, pausedPoll))
}

func (k *keeper) look() {
	k.mu.Lock()
	defer k.mu.Unlock()
	box := k.box.Load()
	if box == nil || k.runs > 0 && !k.evicted.Load() || box.gone() {
		return
	}
	if k.runs > 0 {
		k.evicted.Store(false)
		k.strike(box)
		return
	}
	share := k.meter(box)
	const restless = 0.25 // an idle runtime, such as an emulator, stays below this
	if k.evicted.Swap(false) || k.paused && share > restless {
		k.strike(box)
	}
	exhausted := k.spent >= k.allowance
	k.between.exhausted = k.between.exhausted || exhausted
	k.pause(box, exhausted || k.squeezed.Load() || k.overQuota())
	k.yield(box, k.spent >= lightWork)
	switch k.poll = min(2*max(k.poll, settleTime), quietPoll); {
	case k.paused:
		k.alarm.Reset(pausedPoll)
	case k.yielding:
		k.alarm.Reset(max(settleTime, (k.allowance-k.spent)/time.Duration(runtime.NumCPU())))
	default:
		k.alarm.Reset(k.poll)
	}
}

func (k *keeper) yield(box *sessionBox, yield bool) {
	if yield != k.yielding {
		k.yielding = yield
		box.Yield(yield)
	}
}

func (k *keeper) pause(box *sessionBox, pause bool) {
	if pause == k.paused {
		return
	}
	signal := sigContinue
	if k.paused, k.strikes = pause, 0; pause {
		signal = sigStop
	}
	// A sandbox that cannot be stopped shows that by its CPU time, and one that cannot be woken is no use.
	if k.signal(box, signal) != nil && !pause {
		box.Close()
	}
}

// strike first ends the processes and keeps the files. If that did not help, it ends the sandbox, and the
// next call gets a fresh one.
func (k *keeper) strike(box *sessionBox) {
	if k.strikes++; k.strikes > 1 || k.signal(box, sigKill) != nil {
		k.yield(box, false)
		box.Close()
	}
}

func (k *keeper) signal(box *sessionBox, signal int) error {
	ctx, cancel := context.WithTimeout(context.Background(), signalPatience)
	defer cancel()
	k.yield(box, false) // or the agent might wait long for a core
	return box.SignalAll(ctx, signal)
}

func (k *keeper) HeldBytes() int64 {
	if box := k.box.Load(); box != nil {
		return heldBy(box)
	}
	return 0
}

func (k *keeper) Squeeze(squeeze bool) {
	k.squeezed.Store(squeeze)
	k.alarm.Reset(0)
}

func (k *keeper) Evict() {
	k.evicted.Store(true)
	k.alarm.Reset(0)
}
