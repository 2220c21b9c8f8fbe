package assemble_test

import (
	"testing"

	"github.com/brig-sandbox/brig/internal/assemble"
	"github.com/brig-sandbox/brig/internal/home"
)

func TestInProcessNeverSignsWithTheStoredKey(t *testing.T) {
	s := assemble.Settings{Home: home.Home(t.TempDir())}
	stored, err := assemble.KeyStore(s).Load()
	if err != nil {
		t.Fatal(err)
	}
	for _, s.InProcess = range []bool{false, true} {
		e, err := assemble.Engine(s)
		if err != nil {
			t.Fatal(err)
		}
		if key := e.PublicKey(); key == "" || (key == stored.PublicPEM()) == s.InProcess {
			t.Errorf("with InProcess %t, the key is %q", s.InProcess, key)
		}
		e.Close()
	}
}
