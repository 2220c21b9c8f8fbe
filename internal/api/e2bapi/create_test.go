package e2bapi

import (
	"errors"
	"testing"

	"github.com/brig-sandbox/brig"
)

func TestMetadataThatBrigFillsInIsNotIgnoredInARequest(t *testing.T) {
	for _, c := range []struct {
		metadata map[string]string
		floor    brig.Tier
		err      error
	}{
		{map[string]string{tierKey: "container", internetKey: "none"}, brig.TierContainer, nil},
		{map[string]string{tierKey: "vm", "brig.min_tier": "process"}, brig.TierVM, nil},
		{map[string]string{tierKey: "process", "brig.min_tier": "vm"}, brig.TierVM, nil},
		{map[string]string{tierKey: "microvm"}, brig.TierNone, brig.ErrInvalidRequest},
		{map[string]string{keepsKey: "all"}, brig.TierNone, brig.ErrInvalidRequest},
	} {
		if req, err := (creation{Metadata: c.metadata}).session(); req.MinimumIsolation != c.floor || !errors.Is(err, c.err) {
			t.Errorf("%v: got the floor %s and %v", c.metadata, req.MinimumIsolation, err)
		}
	}
}
