package fleet

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/nats-io/nats.go/jetstream"
)

type scriptedObject struct{ io.ReadCloser }

func (scriptedObject) Info() (*jetstream.ObjectInfo, error) {
	return &jetstream.ObjectInfo{Size: 6}, nil
}
func (scriptedObject) Error() error { return nil }

func TestADownloadGoesOnWhereItBrokeOff(t *testing.T) {
	type try struct {
		text string
		end  error
	}
	silent, mismatch := os.ErrDeadlineExceeded, jetstream.ErrDigestMismatch
	for name, c := range map[string]struct {
		tries []try // the last repeats
		want  try
	}{
		"silent, and then behind": {[]try{{"abc", silent}, {"", silent}, {"ab", mismatch}, {"abcd", mismatch}, {"abcdef", io.EOF}}, try{"abcdef", nil}},
		"damaged":                 {[]try{{"abcxyz", mismatch}, {"abcdef", io.EOF}}, try{"abcxyz", mismatch}},
		"short for good":          {[]try{{"abc", mismatch}}, try{"abc", mismatch}},
		"silent for good":         {[]try{{"", silent}}, try{"", silent}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var got strings.Builder
			err := download(t.Context(), &got, func(context.Context) (jetstream.ObjectResult, error) {
				next := c.tries[0]
				c.tries = c.tries[min(1, len(c.tries)-1):]
				return scriptedObject{io.NopCloser(io.MultiReader(strings.NewReader(next.text), iotest.ErrReader(next.end)))}, nil
			})
			if got.String() != c.want.text || !errors.Is(err, c.want.end) {
				t.Errorf("%s: got %q and %v", name, &got, err)
			}
		})
	}
}
