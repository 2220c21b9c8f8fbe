package remote

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
)

type eventVector struct {
	Name, Stream, Ends string
	Stdout, Stderr     []byte
	Displays           int
}

func eventVectors(t testing.TB) (vectors []eventVector) {
	data, err := os.ReadFile("../../../testdata/events/v1.json")
	if err := errors.Join(err, json.Unmarshal(data, &vectors)); err != nil {
		t.Fatal(err)
	}
	return vectors
}

func TestEventVectors(t *testing.T) {
	for _, v := range eventVectors(t) {
		var res brig.Result
		output, counts := map[string][]byte{}, map[string]int{}
		err := readEvents(iotest.OneByteReader(strings.NewReader(v.Stream)), func(name string, data []byte) error {
			var c wire.Chunk
			err := json.Unmarshal(data, &c)
			output[name] = append(append(output[name], c.Text...), c.Bytes...)
			counts[name]++
			return err
		}, &res)
		want := map[string]error{"result": nil, "error": brig.ErrDisabled, "cut": brig.ErrInternal}[v.Ends]
		if !errors.Is(err, want) || brig.NothingRan(err) || (res.Status == brig.OK) != (want == nil) {
			t.Errorf("%s: got %q, %v", v.Name, res.Status, err)
		}
		if !bytes.Equal(output["stdout"], v.Stdout) || !bytes.Equal(output["stderr"], v.Stderr) || counts["display"] != v.Displays {
			t.Errorf("%s: got %q", v.Name, output)
		}
	}
}

func FuzzEvents(f *testing.F) {
	for _, v := range eventVectors(f) {
		f.Add(v.Stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		err := readEvents(strings.NewReader(stream), func(string, []byte) error { return nil }, &brig.Result{})
		if err == nil && !strings.Contains(stream, "result") {
			t.Error("a stream with no result was a success")
		}
	})
}
