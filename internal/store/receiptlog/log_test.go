package receiptlog

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dsse"
	"github.com/brig-sandbox/brig/internal/store/keys"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/receipt"
)

var key = keys.New(bytes.Repeat([]byte{7}, 32))

func signed(k *keys.Key, id int) *brig.Receipt {
	payload, _ := json.Marshal(dsse.Statement[receipt.Record]{
		Type: dsse.StatementType, PredicateType: dsse.PredicateType, Predicate: receipt.Record{ID: fmt.Sprint(id)},
	})
	return k.Sign(payload)
}

type fixture struct {
	testing.TB
	name    string
	trusted string
}

func newFixture(t testing.TB) *fixture {
	return &fixture{t, filepath.Join(t.TempDir(), "log"), key.PublicPEM()}
}

func (f *fixture) open(k *keys.Key) *Log {
	l, err := Open(f.name, "", k)
	testenv.Check(f, err)
	f.Cleanup(func() { l.Close() })
	return l
}

func (f *fixture) add(l *Log, from, to int) {
	for id := from; id < to; id++ {
		testenv.Check(f, l.Append(signed(l.key, id)))
	}
}

// write is one process's life. It returns the checkpoint that it left.
func (f *fixture) write(from, to int) string {
	l := f.open(key)
	f.add(l, from, to)
	testenv.Check(f, l.Close())
	return l.Checkpoint()
}

func (f *fixture) read(suffix string) string {
	text, err := os.ReadFile(f.name + suffix)
	testenv.Check(f, err)
	return string(text)
}

func (f *fixture) put(suffix, text string) {
	testenv.Check(f, os.WriteFile(f.name+suffix, []byte(text), 0o600))
}

func (f *fixture) check(lines string, from int64, kept ...string) (Findings, error) {
	trusted, err := receipt.ParseKeys([]byte(f.trusted))
	testenv.Check(f, err)
	var groups [][]string
	for _, k := range kept {
		groups = append(groups, []string{k})
	}
	c, err := OpenCheck(trusted, TreeOf(f.name), groups, from)
	if err != nil {
		return Findings{}, err
	}
	defer c.Close()
	if err := c.Read("log", strings.NewReader(lines), func([]byte, *receipt.Record) error { return nil }); err != nil {
		return Findings{}, err
	}
	c.Origin = ""
	return c.Findings, c.Finish()
}

func (f *fixture) holds(want Findings, lines string, kept ...string) {
	f.Helper()
	if found, err := f.check(lines, want.From, kept...); err != nil || found != want {
		f.Errorf("got %+v and %v, want %+v", found, err, want)
	}
}

func (f *fixture) fails(why, lines string, kept ...string) {
	f.Helper()
	if _, err := f.check(lines, 0, kept...); !errors.Is(err, receipt.ErrInvalid) || !strings.Contains(err.Error(), why) {
		f.Errorf("got %v, want %q", err, why)
	}
}

func line(r *brig.Receipt) string {
	text, _ := json.Marshal(r)
	return string(text) + "\n"
}

// rootOf follows RFC 6962, section 2.1.
func rootOf(from, to int) [32]byte {
	if to-from == 1 {
		return sha256.Sum256(append([]byte{0}, signed(key, from).Payload...))
	}
	middle := from + 1<<(bits.Len(uint(to-from-1))-1)
	left, right := rootOf(from, middle), rootOf(middle, to)
	return sha256.Sum256(slices.Concat([]byte{1}, left[:], right[:]))
}

func TestTheRootIsRFC6962sAfterEachRestart(t *testing.T) {
	f := newFixture(t)
	trusted, _ := receipt.ParseKeys([]byte(f.trusted))
	size := 0
	for _, next := range []int{1, 2, 3, 6, 8, 13, 21} {
		c, err := trusted.OpenCheckpoint([]byte(f.write(size, next)))
		if size = next; err != nil || c.Size != int64(size) || c.Root != rootOf(0, size) {
			t.Fatalf("at %d: %v, %v", size, c, err)
		}
	}
}

func TestAnyRemovedChangedOrMovedReceiptFails(t *testing.T) {
	f := newFixture(t)
	f.write(0, 6)
	lines := slices.Collect(strings.Lines(f.read("")))
	f.holds(Findings{Size: 6, Signed: 6}, strings.ReplaceAll(f.read(""), "\n", "\r\n"))
	for i := range lines {
		with := func(replacement ...string) string {
			return strings.Join(slices.Replace(slices.Clone(lines), i, i+1, replacement...), "")
		}
		missing := fmt.Sprintf("receipt %d of", i+1)
		f.fails(missing, with())
		f.fails(missing, with(lines[i][:40]+"\n"))
		f.fails(missing, with(line(signed(key, 99))))
		f.fails("not among the trusted", with(line(signed(keys.Generate(), i))))
		f.fails("not a receipt", with(strings.Replace(lines[i], "{", `{"payload":"e30=",`, 1)))
		f.holds(Findings{Size: 6, Signed: 6, Outside: 1}, with(lines[i], lines[i]))
	}
	lines[2], lines[3] = lines[3], lines[2]
	f.fails("receipt 4 of", strings.Join(lines, ""))
}

func TestOnlyAKeptCheckpointShowsALogThatWasCutBackOrRewritten(t *testing.T) {
	f := newFixture(t)
	early := f.write(0, 3)
	lines, hashes := f.read(""), f.read(".tree/hashes")
	late := f.write(3, 5)
	f.holds(Findings{Size: 5, Signed: 5, Kept: 5}, f.read(""), late, early)
	f.fails("not signed", f.read(""), strings.Replace(early, "\n3\n", "\n2\n", 1))

	f.put("", lines)
	f.put(".tree/hashes", hashes)
	f.fails("last ones were removed", lines)
	if _, err := Open(f.name, "", key); !errors.Is(err, ErrAltered) {
		t.Errorf("a tree that is shorter than its checkpoint was opened: %v", err)
	}
	f.put(".tree/checkpoint", early)
	f.holds(Findings{Size: 3, Signed: 3}, lines)
	f.fails("last ones were removed", lines, late)

	f.write(10, 13)
	f.holds(Findings{Size: 6, Signed: 6, Kept: 3}, f.read(""), early)
	f.fails("first 5 receipts are not those", f.read(""), late)

	testenv.Check(t, os.Remove(f.name+".tree/checkpoint"))
	f.fails("no checkpoint", f.read(""))
	testenv.Check(t, os.RemoveAll(TreeOf(f.name)))
	f.fails("no tree", f.read(""))
	f.write(0, 0)
	f.holds(Findings{Size: 6, Signed: 6}, f.read(""))
	f.fails("another log", f.read(""), early)
}

func TestARunningProcessSignsNothingThatLeavesOutWhatItWrote(t *testing.T) {
	f := newFixture(t)
	l := f.open(key)
	f.add(l, 0, 1)
	first := f.read(".tree/hashes")
	f.add(l, 1, 2)
	whole := f.read(".tree/hashes")
	if f.put(".tree/hashes", first); !errors.Is(l.Append(signed(key, 2)), ErrAltered) {
		t.Error("it went on with a shorter tree")
	}
	f.put(".tree/hashes", first+strings.Repeat("x", len(whole)-len(first)))
	f.add(l, 2, 3)
	testenv.Check(t, l.Close())
	if c, err := receipt.ParseCheckpoint([]byte(l.Checkpoint())); err != nil || c.Root != rootOf(0, 3) {
		t.Errorf("it signed %v: %v", c, err)
	}
	f.fails("are not those", f.read(""))
}

func TestACrashInAnAppendLeavesALogThatGoesOn(t *testing.T) {
	f := newFixture(t)
	early := f.write(0, 3)
	lines, hashes := f.read(""), f.read(".tree/hashes")
	f.write(3, 4)
	moreLines, moreHashes := f.read(""), f.read(".tree/hashes")
	for _, c := range []struct {
		lines, hashes int
		want          Findings
	}{
		{len(lines) + 1, len(hashes), Findings{Size: 4, Torn: 1}},
		{len(moreLines) - 2, len(hashes), Findings{Size: 4, Torn: 1}},
		{len(moreLines) - 1, len(hashes), Findings{Size: 4, Outside: 1}},
		{len(moreLines), len(hashes) + 5, Findings{Size: 4, Outside: 1}},
		{len(moreLines), len(moreHashes) - 1, Findings{Size: 4, Outside: 1}},
		{len(moreLines), len(moreHashes), Findings{Size: 5}},
	} {
		f.put("", moreLines[:c.lines])
		f.put(".tree/hashes", moreHashes[:c.hashes])
		f.put(".tree/checkpoint", early)
		f.put(".tree/.new-1", early[:9])
		f.write(7, 8)
		if _, err := os.Stat(f.name + ".tree/.new-1"); err == nil {
			t.Error("half a checkpoint was left")
		}
		c.want.Signed, c.want.Kept = c.want.Size, 3
		f.holds(c.want, f.read(""), early)
	}
}

func TestTheTreeGoesOnThroughRotationsAndKeys(t *testing.T) {
	f := newFixture(t)
	l := f.open(key)
	f.add(l, 0, 2)
	testenv.Check(t, os.Rename(f.name, f.name+".2"))
	f.add(l, 2, 5)
	f.put(".1", f.read(""))
	f.put("", "")
	f.add(l, 5, 6)
	testenv.Check(t, l.Close())
	early, next := l.Checkpoint(), keys.Generate()
	l = f.open(next)
	f.add(l, 6, 7)
	testenv.Check(t, l.Close())
	f.fails("not signed", f.read(""))
	f.trusted += next.PublicPEM()
	f.holds(Findings{Size: 7, Signed: 7, Kept: 6}, f.read(".2")+f.read(".1")+f.read(""), early)
	f.holds(Findings{Size: 7, Signed: 7, From: 5}, f.read(""))
	f.fails("--from", f.read(""))
	f.fails("receipt 3 of", f.read(".2")+f.read(""))
}

func TestMovingALogAndItsTreeAsideBeginsANewOne(t *testing.T) {
	f, old := newFixture(t), newFixture(t)
	l := f.open(key)
	f.add(l, 0, 2)
	testenv.Check(t, errors.Join(l.sign(), os.Rename(f.name, old.name), os.Rename(TreeOf(f.name), TreeOf(old.name))))
	f.add(l, 2, 3)
	testenv.Check(t, l.Close())
	old.holds(Findings{Size: 2, Signed: 2}, old.read(""))
	f.holds(Findings{Size: 1, Signed: 1}, f.read(""))
}

func TestProcessesShareALogWhichIsSignedUnasked(t *testing.T) {
	f := newFixture(t)
	var writers sync.WaitGroup
	logs := make([]*Log, 4)
	for i := range logs {
		writers.Go(func() { logs[i] = f.open(key); f.add(logs[i], 25*i, 25*i+25) })
	}
	writers.Wait()
	testenv.Eventually(t, "a checkpoint of all, and no timer", func() bool {
		return strings.Contains(logs[0].Checkpoint(), "\n100\n") && !slices.ContainsFunc(logs, func(l *Log) bool {
			l.mu.Lock()
			defer l.mu.Unlock()
			return l.due != nil
		})
	})
	f.holds(Findings{Size: 100, Signed: 100}, f.read(""))
}

func TestVersion1IsContinued(t *testing.T) {
	f := newFixture(t)
	testenv.Check(t, os.CopyFS(filepath.Dir(f.name), os.DirFS("testdata/v1")))
	kept := f.read(".tree/checkpoint")
	f.write(3, 4)
	f.holds(Findings{Size: 4, Signed: 4, Kept: 3}, f.read(""), kept)
	f.put(".tree/hashes", strings.Replace(f.read(".tree/hashes"), version, magic+"2 ", 1))
	if _, err := Open(f.name, "", key); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a later version gave %v", err)
	}
}

func FuzzCheck(z *testing.F) {
	seed := &fixture{z, "testdata/v1/log", ""}
	z.Add(seed.read(""), seed.read(".tree/hashes"), seed.read(".tree/checkpoint"))
	z.Fuzz(func(t *testing.T, lines, hashes, checkpoint string) {
		f := newFixture(t)
		testenv.Check(t, os.Mkdir(TreeOf(f.name), 0o700))
		f.put(".tree/hashes", hashes)
		f.put(".tree/checkpoint", checkpoint)
		if found, err := f.check(lines, 0); err == nil && found.Signed != 3 {
			t.Errorf("found %+v, which the key never signed", found)
		}
	})
}

func BenchmarkAppend(b *testing.B) {
	l, r := newFixture(b).open(key), key.Sign(make([]byte, 1500))
	for b.Loop() {
		testenv.Check(b, l.Append(r))
	}
}
