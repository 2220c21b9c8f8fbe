// Package tinyelf makes static Linux programs of a few hundred bytes, for measuring the sandbox and
// nothing else. They are for arm64 where this program is, and otherwise for amd64.
package tinyelf

import (
	"debug/elf"
	"encoding/binary"
	"runtime"
	"slices"
)

const (
	textAddress = 0x400000
	dataAddress = 0x10000000
	pageSize    = 4096
	arm64       = runtime.GOARCH == "arm64"
)

var le = binary.LittleEndian

// Empty exits with 0.
func Empty() []byte { return link(exit(), 0) }

// Spin never ends.
func Spin() []byte {
	if arm64 {
		return link(words(0x14000000), 0) // b .
	}
	return link([]byte{0xeb, 0xfe}, 0) // jmp .
}

// Touch writes to each page of size bytes, and exits with 0.
func Touch(size uint32) []byte {
	pages := max(1, size/pageSize)
	loop := slices.Concat(
		le.AppendUint32([]byte{0xbf}, dataAddress),          // mov edi, data
		le.AppendUint32([]byte{0xb9}, pages),                // mov ecx, pages
		[]byte{0xc6, 0x07, 0x01},                            // again: mov byte [rdi], 1
		le.AppendUint32([]byte{0x48, 0x81, 0xc7}, pageSize), // add rdi, pageSize
		[]byte{0xff, 0xc9},                                  // dec ecx
		[]byte{0x75, 0xf2},                                  // jnz again
	)
	if arm64 {
		loop = words(
			0xd2a00000|dataAddress>>16<<5, // mov x0, data
			0xd2800001|pages&0xffff<<5,    // mov x1, pages, low half
			0xf2a00001|pages>>16<<5,       // movk x1, pages, high half
			0x39000001,                    // again: strb w1, [x0]
			0x91400400,                    // add x0, x0, pageSize
			0xf1000421,                    // subs x1, x1, 1
			0x54ffffa1,                    // b.ne again
		)
	}
	return link(append(loop, exit()...), uint64(pages)*pageSize)
}

// Flip prints its first argument with the lowest bit of each byte flipped, and exits with 0.
func Flip() []byte {
	code := []byte{
		0x48, 0x8b, 0x74, 0x24, 0x10, // mov rsi, [rsp+16]
		0x31, 0xd2, // xor edx, edx
		0x80, 0x3c, 0x16, 0x00, // again: cmp byte [rsi+rdx], 0
		0x74, 0x08, // je done
		0x80, 0x34, 0x16, 0x01, // xor byte [rsi+rdx], 1
		0xff, 0xc2, // inc edx
		0xeb, 0xf2, // jmp again
		0xb8, 1, 0, 0, 0, // done: mov eax, 1
		0x89, 0xc7, // mov edi, eax
		0x0f, 0x05, // syscall
	}
	if arm64 {
		code = words(
			0xf9400be1, // ldr x1, [sp, 16]
			0xd2800002, // mov x2, 0
			0x38626823, // again: ldrb w3, [x1, x2]
			0x340000a3, // cbz w3, done
			0x52000063, // eor w3, w3, 1
			0x38226823, // strb w3, [x1, x2]
			0x91000442, // add x2, x2, 1
			0x17fffffb, // b again
			0xd2800020, // done: mov x0, 1
			0xd2800808, // mov x8, 64
			0xd4000001, // svc 0
		)
	}
	return link(append(code, exit()...), 0)
}

// exit is exit_group(0).
func exit() []byte {
	if arm64 {
		return words(0xd2800000, 0xd2800bc8, 0xd4000001) // mov x0, 0; mov x8, 94; svc 0
	}
	return []byte{0xb8, 0xe7, 0, 0, 0, 0x31, 0xff, 0x0f, 0x05} // mov eax, 231; xor edi, edi; syscall
}

func words(instructions ...uint32) (code []byte) {
	for _, i := range instructions {
		code = le.AppendUint32(code, i)
	}
	return code
}

// link wraps code, and zeroed bytes of data, in an executable.
func link(code []byte, zeroed uint64) []byte {
	type headers struct {
		file       elf.Header64
		text, data elf.Prog64
	}
	var h headers
	start := uint64(binary.Size(h))
	size := start + uint64(len(code))
	h.file = elf.Header64{
		Ident: [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:  uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: uint32(elf.EV_CURRENT),
		Entry: textAddress + start, Phoff: uint64(binary.Size(h.file)), Ehsize: uint16(binary.Size(h.file)),
		Phentsize: uint16(binary.Size(h.text)), Phnum: 2,
	}
	if arm64 {
		h.file.Machine = uint16(elf.EM_AARCH64)
	}
	h.text = elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: textAddress, Filesz: size, Memsz: size, Align: pageSize}
	if zeroed > 0 {
		h.data = elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_W), Vaddr: dataAddress, Memsz: zeroed, Align: pageSize}
	}
	file, _ := binary.Append(nil, le, h) // it fails only for types without a fixed size
	return append(file, code...)
}
