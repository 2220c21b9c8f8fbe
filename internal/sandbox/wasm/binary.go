package wasm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

const magic = "\x00asm\x01\x00\x00\x00"

// The sections of a module that this file reads or writes.
const typeSection, importSection, functionSection, tableSection, memorySection, exportSection, codeSection, dataSection = 1, 2, 3, 4, 5, 7, 10, 11

// sized puts a length before bytes, as a section and a name have.
func sized(content string) string {
	return string(binary.AppendUvarint(nil, uint64(len(content)))) + content
}

func section(id byte, content string) string { return string([]byte{id}) + sized(content) }

// printer assembles a WASI program that prints a short text, so that a probe needs nothing installed.
func printer(text string) []byte {
	const (
		types = "\x02" + "\x60\x04\x7f\x7f\x7f\x7f\x01\x7f" + "\x60\x00\x00" // fd_write's, and _start's
		start = "\x00\x41\x01\x41\x00\x41\x01\x41\x00\x10\x00\x1a\x0b"       // fd_write(1, iovec at 0, 1, count at 0)
	)
	iovec := string(binary.LittleEndian.AppendUint32([]byte{8, 0, 0, 0}, uint32(len(text))))
	return []byte(magic + section(typeSection, types) +
		section(importSection, "\x01"+sized("wasi_snapshot_preview1")+sized("fd_write")+"\x00\x00") +
		section(functionSection, "\x01\x01") + section(memorySection, "\x01\x00\x01") +
		section(exportSection, "\x02"+sized("memory")+"\x02\x00"+sized("_start")+"\x00\x01") +
		section(codeSection, "\x01"+sized(start)) + section(dataSection, "\x01\x00\x41\x00\x0b"+sized(iovec+text)))
}

// Tables live outside a module's memory, and wazero would let them grow to gigabytes.
const maxTables, maxTableEntries = 4, 1 << 18

var errNotWasm = errors.New("not a WebAssembly module: this provider runs programs built for wasm32-wasi (preview 1)")

// boundTables gives each of a module's tables a maximum. It refuses whatever it cannot read.
func boundTables(module []byte) ([]byte, error) {
	rest, ok := bytes.CutPrefix(module, []byte(magic))
	if !ok {
		return nil, errNotWasm
	}
	bounded, seen := module, false
	for len(rest) > 0 {
		size, n := binary.Uvarint(rest[1:])
		if n <= 0 || size > uint64(len(rest)-1-n) || seen && rest[0] == tableSection {
			return nil, errNotWasm
		}
		content, after := rest[1+n:][:size], rest[1+n:][size:]
		if rest[0] == tableSection {
			tables, err := withMaximums(bytes.NewReader(content))
			if err != nil {
				return nil, err
			}
			bounded, seen = slices.Concat(module[:len(module)-len(rest)], []byte(section(tableSection, string(tables))), after), true
		}
		rest = after
	}
	return bounded, nil
}

func withMaximums(tables *bytes.Reader) (out []byte, err error) {
	const funcref, externref = 0x70, 0x6f
	next := func() uint64 {
		number, readErr := binary.ReadUvarint(tables)
		if readErr != nil {
			err = errNotWasm
		}
		return number
	}
	count := next()
	if count > maxTables {
		return nil, fmt.Errorf("the module has %d tables and the limit is %d", count, maxTables)
	}
	out = []byte{byte(count)}
	for range count {
		kind, hasMaximum, least, most := next(), next(), next(), uint64(maxTableEntries)
		if hasMaximum == 1 {
			most = min(most, next())
		}
		if kind != funcref && kind != externref || hasMaximum > 1 {
			return nil, errNotWasm
		}
		if least > maxTableEntries {
			return nil, fmt.Errorf("a table has %d entries and the limit is %d", least, maxTableEntries)
		}
		out = binary.AppendUvarint(binary.AppendUvarint(append(out, byte(kind), 1), least), most)
	}
	return out, err
}
