package setup_test

import (
	"testing"

	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/setup"
)

func TestInProcessNeverSignsWithTheStoredKey(t *testing.T) {
	s := setup.Settings{File: &config.File{}, Home: home.Home(t.TempDir())}
	stored, err := setup.KeyStore(s).Load()
	if err != nil {
		t.Fatal(err)
	}
	for _, s.InProcess = range []bool{false, true} {
		e, err := setup.Engine(s)
		if err != nil {
			t.Fatal(err)
		}
		if key := e.PublicKey(); key == "" || (key == stored.PublicPEM()) == s.InProcess {
			t.Errorf("with InProcess %t, the key is %q", s.InProcess, key)
		}
		e.Close()
	}
}
