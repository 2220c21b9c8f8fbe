package wasm

import (
	"bytes"
	"testing"

	"github.com/tetratelabs/wazero"
)

// grower exports a function that grows a table with no maximum by its argument, and returns -1 if it cannot.
func grower() []byte {
	return []byte(magic + section(typeSection, "\x01\x60\x01\x7f\x01\x7f") + section(functionSection, "\x01\x00") +
		section(tableSection, "\x01\x70\x00\x01") + section(exportSection, "\x01"+sized("grow")+"\x00\x00") +
		section(codeSection, "\x01"+sized("\x00\xd0\x70\x20\x00\xfc\x0f\x00\x0b")))
}

func TestTablesCannotGrowPastTheirBound(t *testing.T) {
	bounded, err := boundTables(grower())
	if err != nil {
		t.Fatal(err)
	}
	runtime := wazero.NewRuntime(t.Context())
	defer runtime.Close(t.Context())
	for _, c := range []struct {
		module []byte
		by     uint64
		want   int32
	}{{grower(), maxTableEntries, 1}, {bounded, 100, 1}, {bounded, maxTableEntries, -1}} {
		instance, err := runtime.Instantiate(t.Context(), c.module)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := instance.ExportedFunction("grow").Call(t.Context(), c.by); err != nil || int32(got[0]) != c.want {
			t.Errorf("growing by %d gave %v, %v; want %d", c.by, got, err, c.want)
		}
	}
}

func FuzzBoundTables(f *testing.F) {
	f.Add(grower())
	f.Add(printer("42\n"))
	f.Fuzz(func(t *testing.T, module []byte) {
		once, err := boundTables(module)
		if err != nil {
			return
		}
		if twice, err := boundTables(once); err != nil || !bytes.Equal(once, twice) {
			t.Errorf("%x became %x and then %x, %v", module, once, twice, err)
		}
	})
}
