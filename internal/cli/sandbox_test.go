package cli

import (
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/egress/network"
)

func TestANameThatTheCodeChoseStaysOnItsLine(t *testing.T) {
	const name = "a\nbrig: ok"
	notes := notesOn(&brig.Result{Hint: name, Connections: []brig.Connection{{Host: name, Refused: "host"}}})
	listed := (&workspaceFlags{}).list([]brig.FileChange{{Kind: brig.Added, File: brig.File{Path: name}}})
	if text := strings.Join(append(notes, listed), "\n"); strings.Count(text, `a\nbrig: ok`) != 3 {
		t.Errorf("got\n%s", text)
	}
}

func FuzzAllow(f *testing.F) {
	for _, seed := range []string{"example.com", "db.internal:5432=10.0.0.7", "*.example.com:8443", "[::1]:80", "=", "a=b=c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, entry string) {
		var networks network.Set
		if err := addAllowed(&networks, []string{entry}); err == nil {
			if rules := networks.For(caller.Local)[0].Allow; len(rules) != 1 || !strings.Contains(entry, rules[0]) {
				t.Errorf("%q allows %q", entry, rules)
			}
		} else if len(networks.For(caller.Local)) > 0 {
			t.Errorf("%q was refused, and added", entry)
		}
	})
}
