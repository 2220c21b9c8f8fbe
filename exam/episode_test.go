package exam

import (
	"math"
	"slices"
	"strconv"
	"testing"
)

// Verify is what a daemon's client checks, for the tests outside this package.
var Verify = verify

func FuzzAnswer(f *testing.F) {
	for _, line := range []string{"1 2\n", " -0\t1e-320\r\n", "0x1p-2 3", "nan 1", "1 2 3", "1,5 2", ""} {
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		got, again := make([]float64, 2), make([]float64, 2)
		if parseAnswer(line, got) != nil {
			return
		}
		written := strconv.FormatFloat(got[0], 'g', -1, 64) + " " + strconv.FormatFloat(got[1], 'g', -1, 64)
		if math.IsNaN(got[0]*0+got[1]*0) || parseAnswer([]byte(written), again) != nil || !slices.Equal(got, again) {
			t.Errorf("%q was read as %v", line, got)
		}
	})
}
