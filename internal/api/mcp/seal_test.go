package mcp

import "testing"

func FuzzSeal(f *testing.F) {
	for _, name := range []string{"", "-", "worker-1-abc"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		s := seal("token")
		if got, ok := s.unwrap(s.wrap(name)); !ok || got != name {
			t.Errorf("%q came back as %q, %t", name, got, ok)
		}
		for _, forged := range []string{name, s.with("other").wrap(name)} {
			if _, ok := s.unwrap(forged); ok {
				t.Errorf("%q was taken", forged)
			}
		}
	})
}
