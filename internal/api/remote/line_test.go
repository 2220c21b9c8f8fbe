package remote

import (
	"slices"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
)

func TestRefusedCallsKeepTheirOrderAndGoOneForEachAnswer(t *testing.T) {
	all, call := &lines{byName: map[string]*line{}}, Call{Method: "POST", Path: "/v1/runs"}
	var turns []*turn
	sent := func() (numbers []int) {
		for i, turn := range turns {
			if turn != nil {
				if ready, _ := turn.poll(); ready {
					numbers = append(numbers, i)
				}
			}
		}
		return numbers
	}
	want := func(when string, numbers ...int) {
		t.Helper()
		if got := sent(); !slices.Equal(got, numbers) {
			t.Fatalf("%s: %v are sent, want %v", when, got, numbers)
		}
	}
	for range 4 {
		turns = append(turns, all.enter(call, 2*time.Hour))
	}
	want("at first", 0, 1, 2, 3)
	for _, i := range []int{3, 1, 2} {
		if err := turns[i].refused(&brig.Error{RetryAfter: time.Hour}); err != nil {
			t.Fatal(err)
		}
	}
	turns = append(turns, all.enter(call, 2*time.Hour))
	want("after the refusals", 0)
	for i := range 4 {
		turns[i].leave()
		turns[i] = nil
		want("after an answer", i+1)
	}
	if turns[4].leave(); len(all.byName) > 0 {
		t.Errorf("lines are left: %v", all.byName)
	}
}
