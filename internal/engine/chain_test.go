package engine

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/grading"
	"github.com/brig-sandbox/brig/receipt"
)

func chainWithLog(t *testing.T, log string) (*Engine, *chain, *receipt.Keys) {
	t.Helper()
	e := New(Config{Receipts: NewReceipts(nil, log, "")})
	t.Cleanup(func() { e.Close() })
	c, chainErr := e.newChain("s", "caller", "")
	trusted, err := receipt.ParseKeys([]byte(e.PublicKey()))
	if err := errors.Join(chainErr, err); err != nil {
		t.Fatal(err)
	}
	return e, c, trusted
}

func TestConcurrentCallsMakeOneChainAndTheLogOnlyGrows(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	if err := os.WriteFile(log, []byte(`{"cut by a cr`), 0o600); err != nil {
		t.Fatal(err)
	}
	e, c, trusted := chainWithLog(t, log)
	var group sync.WaitGroup
	for range 20 {
		group.Go(func() { _ = remove(e, c, "a") })
	}
	group.Wait()
	first, _ := e.sealClose(c, "closed", nil)
	again, _ := e.sealClose(c, "idle", nil)
	if err := remove(e, c, "a"); err == nil || receipt.Digest(first) != receipt.Digest(again) {
		t.Error("the chain went on after its closing")
	}
	all, _ := c.receipts()
	if records, err := trusted.VerifyChain(all); err != nil || records[20].Session.Sequence != 20 {
		t.Error(err)
	}
	if text, _ := os.ReadFile(log); !strings.HasPrefix(string(text), "{\"cut by a cr\n{") || strings.Count(string(text), "\n") != 22 {
		t.Errorf("the log is %s", text)
	}
}

func TestALongChainLeavesMemoryAndStaysWhole(t *testing.T) {
	for _, calls := range []int{8, 70} {
		e, c, trusted := chainWithLog(t, "")
		e.config.Home = home.Home(t.TempDir())
		for range calls {
			if err := remove(e, c, strings.Repeat("a", 64<<10)); err != nil || len(c.links) > 2 {
				t.Fatalf("%d receipts are in memory: %v", len(c.links), err)
			}
		}
		_, closeErr := e.sealClose(c, "closed", nil)
		all, readErr := c.receipts()
		if _, err := trusted.VerifyChain(all); errors.Join(closeErr, readErr, err) != nil || len(all) != calls+1 {
			t.Errorf("got %d receipts of %d: %v", len(all), calls+1, errors.Join(closeErr, readErr, err))
		}
	}
}

func TestAChainThatMissedACallIsNeverClosed(t *testing.T) {
	e, c, _ := chainWithLog(t, filepath.Join(t.TempDir(), "log"))
	s := e.config.Receipts.signer
	s.log.Close()
	if err := remove(e, c, "a"); err == nil || brig.NothingRan(err) {
		t.Errorf("a call that is not in the log gave %v", err)
	}
	s.log = nil // signing works again
	if _, err := e.sealClose(c, "closed", nil); err == nil || !brig.NothingRan(c.room()) {
		t.Error("the chain goes on as if it were whole")
	}
}

func TestAFullChainRefusesCallsAndStillCloses(t *testing.T) {
	e, c, _ := chainWithLog(t, "")
	c.bytes = maxChainBytes
	if err := errors.Join(c.room(), remove(e, c, "a")); err != nil {
		t.Fatal(err)
	}
	if _, err := e.sealClose(c, "closed", nil); err != nil || !errors.Is(c.room(), brig.ErrTooLarge) {
		t.Errorf("closing gave %v, and a call %v", err, c.room())
	}
}

func TestAnAttestationCannotPassForARun(t *testing.T) {
	e, _, trusted := chainWithLog(t, "")
	if _, err := e.attest(t.Context(), grading.Attestation{Kind: receipt.Run}); err == nil {
		t.Error("it was signed")
	}
	signed, _ := e.attest(t.Context(), grading.Attestation{Kind: "exam", Report: map[string]bool{"passed": true}})
	if record, err := trusted.Open(signed); err != nil || string(record.Report) != `{"passed":true}` {
		t.Errorf("got %+v, %v", record, err)
	}
}

func remove(e *Engine, c *chain, path string) error {
	_, err := e.note(c, &receipt.Record{Kind: receipt.Remove, File: &receipt.File{Path: path}}, nil)
	return err
}
