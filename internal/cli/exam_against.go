package cli

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/exam"
	"github.com/brig-sandbox/brig/internal/base/bom"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/setup"
	"github.com/brig-sandbox/brig/internal/store/keys"
	"github.com/brig-sandbox/brig/receipt"
)

// readExamResult reads a saved result of an exam, and refuses one that was edited or has another seed.
func readExamResult(name, of, seed string) (*exam.Result, error) {
	const most = 256 << 20
	file, err := os.Open(name)
	if err != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "--against: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(bom.NewReader(file), most+1))
	if len(data) > most {
		return nil, fault.Refuse(brig.ErrTooLarge, "%s is larger than %s, which no exam's result is", name, units.Size(most))
	}
	res := &exam.Result{}
	if err == nil {
		err = strictjson.UnmarshalOpen(data, res)
	}
	if err != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%s is not an exam's result in JSON: %w", name, err)
	}
	if res.Exam != of {
		return nil, fault.Refuse(brig.ErrInvalidRequest, `%s is not a result that "brig exam %s --json" printed`, name, of)
	}
	if err := exam.WriteHTML(io.Discard, exam.Replay{Title: name, Result: res}); err != nil {
		return nil, fault.Before(err)
	}
	if seed != "" && res.Seed() != "" && seed != res.Seed() {
		return nil, fault.Hint(fault.Refuse(brig.ErrInvalidRequest, "%s has the seed %.80q, so it cannot be compared with a run on %.80q", name, res.Seed(), seed),
			"leave out --seed, and the saved one is used")
	}
	return res, nil
}

// isVouchedFor reports whether a receipt is signed by the daemon in use, this user, or $BRIG_PUBLIC_KEY.
func (a *app) isVouchedFor(ctx context.Context, runner brig.Runner, signed *brig.Receipt) bool {
	opens := func(trusted *receipt.Keys, err error) bool {
		if err == nil {
			_, err = trusted.Open(signed)
		}
		return err == nil
	}
	if pinned := os.Getenv("BRIG_PUBLIC_KEY"); pinned != "" && opens(keys.ReadPublic(pinned)) {
		return true
	}
	if a.client != nil && !a.client.Pinned() {
		if info, err := runner.Info(ctx); err == nil && opens(receipt.ParseKeys([]byte(info.PublicKey))) {
			return true
		}
	}
	return opens(a.ownKeys())
}

func (a *app) ownKeys() (*receipt.Keys, error) {
	s, err := a.settings()
	if err != nil {
		return nil, err
	}
	store := setup.KeyStore(s)
	key, err := store.Load()
	if err != nil {
		return nil, err
	}
	all, err := store.PublicPEM(key)
	if err != nil {
		return nil, err
	}
	return receipt.ParseKeys([]byte(all))
}

// sayDoubts repeats what the page says of a saved run beside a new one.
func sayDoubts(res *exam.Result, saved exam.Replay) {
	if saved.Unverified {
		say("no key that is trusted here signed %s, so the page marks it unverified; BRIG_PUBLIC_KEY names the signer's", saved.Title)
	}
	if saved.Result.Seed() == "" {
		say("%s holds no seed, so the two runs may have met different scenarios", saved.Title)
	}
	if saved.Result.SimulatorSHA256 != res.SimulatorSHA256 {
		say("%s was made by another build of the simulator, whose world may differ", saved.Title)
	}
}

// distinctTitles returns the shortest ends of two paths that tell them apart, since a page may be published.
func distinctTitles(first, second string) (string, string) {
	a, b := strings.Split(filepath.ToSlash(filepath.Clean(first)), "/"), strings.Split(filepath.ToSlash(filepath.Clean(second)), "/")
	end := func(parts []string, n int) string { return strings.Join(parts[max(0, len(parts)-n):], "/") }
	for n := 1; n <= max(len(a), len(b)); n++ {
		if end(a, n) != end(b, n) {
			return end(a, n), end(b, n)
		}
	}
	return end(a, 1), end(b, 1)
}
