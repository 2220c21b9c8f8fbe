package server

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/internal/base/units"
)

// scarce leaves memory for one large call at a time. Call it before the first request.
func (f *fixture) scarce(patience time.Duration) {
	f.spools = spool.NewStore(spool.Config{Memory: 1 << 20, Most: 256 << 20, Patience: patience, Dirs: []string{f.TempDir(), "/var/tmp"}})
}

var longCode = `{"language":"python","code":"` + strings.Repeat("x", 1<<20) + `"}`

func TestLargeRequestsOfAllCallersShareOneAllowance(t *testing.T) {
	open, held := gate()
	f := start(t, Settings{}, held)
	f.scarce(50 * time.Millisecond)
	first := make(chan answer)
	go func() { first <- f.ask("a", "POST /v1/runs", longCode) }()
	f.awaitLoad(1, 0)
	f.refused(f.ask("b", "POST /v1/runs", longCode), 429, "room for large content")
	small := f.later("b")
	f.awaitLoad(2, 0)
	close(open)
	f.want(<-first, 200, "xxx")
	f.want(<-small, 200, "hello")
	f.want(f.ask("b", "POST /v1/runs", longCode), 200, "xxx")
}

func TestAStalledClientKeepsNoMemoryFromOthers(t *testing.T) {
	hour := units.Time{Duration: time.Hour}
	f := start(t, Settings{ReadTimeout: hour, WriteTimeout: hour}, nil)
	f.scarce(time.Millisecond)
	body := `{"language":"python","code":"` + strings.Repeat("x", 16<<20) + `"}`
	request := fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", asCallerA, len(body), body)
	f.raw(request[:len(request)-1])
	if _, err := f.raw(request).Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	f.want(f.ask("b", "POST /v1/runs", longCode), 200, "xxx")
}

func TestASlowReaderOfWhatIsInMemoryGivesWay(t *testing.T) {
	f := start(t, Settings{}, nil)
	f.scarce(time.Minute)
	holding, cut := make(chan error), make(chan error, 1)
	f.Handle(Route{Method: "GET", Path: "/held", Handler: func(c *Call) (_ any, err error) {
		holding <- c.Hold(8 << 20)
		c.reply.waited = c.reply.patience + 1 // as a slow reader would have left it
		for ; err == nil; time.Sleep(time.Millisecond) {
			_, err = io.WriteString(c.Writer, "x")
		}
		cut <- err
		return nil, err
	}})
	go f.ask("a", "GET /held", "")
	if err := <-holding; err != nil {
		t.Fatal(err)
	}
	select {
	case err := <-cut:
		t.Fatalf("it was cut off while nobody waited: %v", err)
	case <-time.After(20 * time.Millisecond):
	}
	f.want(f.ask("b", "POST /v1/runs", longCode), 200, "xxx")
	if err := <-cut; !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
