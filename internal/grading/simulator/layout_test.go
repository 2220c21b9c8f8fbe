package simulator

import "testing"

func FuzzLayout(f *testing.F) {
	f.Add(`{"abi": 1, "ticks": 5, "tick_ms": 1, "observed": [{"name": "a"}], "actions": [{"name": "b", "unit": "N"}]}`)
	f.Add(`{"abi": 1, "ticks": 9223372036854775807, "tick_ms": 1, "observed": [{"name": "a"}], "actions": [{"name": "b"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		l, err := parseLayout(text)
		if values := float64(l.Ticks) * float64(l.stateSize()+len(l.Actions)); err == nil && (values < 2 || values > maxValues || l.TickMS <= 0) {
			t.Errorf("%q was accepted", text)
		}
	})
}
