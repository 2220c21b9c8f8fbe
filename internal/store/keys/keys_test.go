package keys

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestFirstUseHasOneWinner(t *testing.T) {
	s := Store{Home: home.Home(filepath.Join(t.TempDir(), "new"))}
	ids := make([]string, 8)
	var group sync.WaitGroup
	for i := range ids {
		group.Go(func() { ids[i] = must(s.Load()).ID() })
	}
	group.Wait()
	if want := must(s.Load()).ID(); strings.Join(ids, "") != strings.Repeat(want, len(ids)) {
		t.Errorf("got %q, and %s is stored", ids, want)
	}
	files := must(os.ReadDir(filepath.Join(string(s.Home), "keys")))
	if len(files) != 1 || runtime.GOOS != "windows" && must(files[0].Info()).Mode() != 0o600 {
		t.Errorf("want one private file, got %v", files)
	}
}

func TestFilesAreStandardPEM(t *testing.T) {
	key := Generate()
	private := ed25519.NewKeyFromSeed(key.seed)
	privatePEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})
	publicPEM := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(private.Public()))})
	if string(key.privatePEM()) != string(privatePEM) || key.PublicPEM() != string(publicPEM) {
		t.Error("the PEM differs from crypto/x509's")
	}
	if must(parse([]byte("\uFEFF"+strings.ReplaceAll(string(privatePEM), "\n", "\r\n")))).ID() != key.ID() {
		t.Error("a key with a byte order mark and CRLF is another key")
	}
}

func TestRotationKeepsOldReceiptsValidUnlessRevoked(t *testing.T) {
	s := Store{Home: home.Home(t.TempDir())}
	first := must(s.Load())
	second := must(s.Rotate(false))
	third := must(s.Rotate(true))
	if got := must(s.PublicPEM(must(s.Load()))); got != third.PublicPEM()+first.PublicPEM() || second.ID() == first.ID() {
		t.Errorf("want the third key and then the first, got\n%s", got)
	}
	misplaced := must(s.Home.State("keys", "retired", "oops.pem"))
	if err := os.WriteFile(misplaced, second.privatePEM(), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := s.PublicPEM(third); err == nil {
		t.Errorf("a private key was published:\n%s", got)
	}
}

func TestTroubleIsARefusalThatLosesNothing(t *testing.T) {
	dir := t.TempDir()
	damaged := filepath.Join(dir, "keys", "signing.pem")
	if err := home.WriteFile(damaged, []byte("damaged")); err != nil {
		t.Fatal(err)
	}
	for hint, s := range map[string]Store{
		"restore it": {Home: home.Home(dir)},
		"BRIG_HOME":  {Home: home.Home(filepath.Join(damaged, "beneath a file"))},
		"[receipts]": {Home: home.Home(dir), File: filepath.Join(dir, "absent.pem")},
	} {
		if _, err := s.Load(); !brig.NothingRan(err) || !strings.Contains(fault.From(err).Hint, hint) {
			t.Errorf("want a refusal that mentions %s, got %v", hint, err)
		}
	}
	if string(must(os.ReadFile(damaged))) != "damaged" {
		t.Error("the damaged key was replaced")
	}
}
