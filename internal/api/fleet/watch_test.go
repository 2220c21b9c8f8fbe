package fleet

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

type scripted chan string

func (s scripted) Updates() <-chan string { return s }
func (s scripted) Stop() error            { close(s); return nil }

func TestAListingOutlastsAConsumerThatIsNeverMadeOrFallsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, attempts := time.Now(), [][]string{nil, {"a"}, {"a", "b", ""}}
		got, err := list(t.Context(), func(ctx context.Context) (watcher[string], error) {
			entries, w := attempts[0], make(scripted, 3)
			if attempts = attempts[1:]; entries == nil {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			for _, e := range entries {
				w <- e
			}
			return w, nil
		})
		if err != nil || !slices.Equal(got, []string{"a", "b"}) || time.Since(began) > 2*time.Second {
			t.Errorf("got %q and %v after %s", got, err, time.Since(began))
		}
	})
}
