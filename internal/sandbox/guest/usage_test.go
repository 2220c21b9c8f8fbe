package guest

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/xtaci/smux"

	"github.com/brig-sandbox/brig/internal/jail/meter"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

type spent struct{ atomic.Int64 }

func (s *spent) Read() (meter.Reading, error) {
	return meter.Reading{CPU: time.Duration(s.Load())}, nil
}

func TestALimitThatIsMetDuringALookIsFoundByTheNext(t *testing.T) {
	var cpu spent
	var looks atomic.Int64
	box := impostor(t, Options{LimitProcesses: true}, func(_ wire.Request, s *smux.Stream, _ *smux.Session) {
		full := looks.Add(1) - 1
		cpu.Add(int64(time.Second)) // the code's last forks, and then it sleeps
		_ = wire.Send(s, wire.Reply{Usage: &wire.Usage{OutOfProcesses: full}})
	})
	box.options.Meter = &cpu
	cpu.Add(int64(time.Second))
	var r meter.Reading
	for range 5 {
		r, _ = box.Read()
		box.Inspect(false)
	}
	if r.OutOfProcesses != 1 || looks.Load() != 2 {
		t.Errorf("%d looks found %d full tables, want 2 and 1", looks.Load(), r.OutOfProcesses)
	}
}
