#include "go_asm.h"
#include "textflag.h"

// captureEntry is the first of the C library's handlers in the child of a fork. If it is armed it notes the
// registers that a C function must keep, and runs the script, which never ends.
TEXT ·captureEntry(SB), NOSPLIT|NOFRAME, $0-0
	MOVQ	$const_stateAt, AX
	CMPQ	state_armed(AX), $0
	JNE	armed
	RET
armed:
	MOVQ	SP, (state_registers+0)(AX)
	MOVQ	BX, (state_registers+8)(AX)
	MOVQ	BP, (state_registers+16)(AX)
	MOVQ	R12, (state_registers+24)(AX)
	MOVQ	R13, (state_registers+32)(AX)
	MOVQ	R14, (state_registers+40)(AX)
	MOVQ	R15, (state_registers+48)(AX)
	STMXCSR	(state_registers+56)(AX)
	FSTCW	(state_registers+60)(AX)
	MOVQ	$const_scriptAt, DI
	MOVQ	$const_loopAt, AX
	JMP	AX

// restoreEntry is where a replica starts. It runs the script, and returns from captureEntry.
TEXT ·restoreEntry(SB), NOSPLIT|NOFRAME, $0-0
	MOVQ	SP, SI
	MOVQ	(SI), AX
	LEAQ	16(SI)(AX*8), SI
environment:
	ADDQ	$8, SI
	CMPQ	-8(SI), $0
	JNE	environment
vector:
	MOVQ	(SI), AX
	MOVQ	8(SI), DX
	ADDQ	$16, SI
	TESTQ	AX, AX
	JEQ	found
	CMPQ	AX, $33 // AT_SYSINFO_EHDR
	JNE	vector
found:
	MOVQ	$const_stateAt, R12
	MOVQ	state_fromVDSO(R12), SI
relocate:
	MOVQ	(SI), AX
	TESTQ	AX, AX
	JEQ	run
	ADDQ	DX, (AX)
	ADDQ	$8, SI
	JMP	relocate
run:
	LEAQ	(state_stack+8)(R12), SP // the script unmaps the kernel's
	MOVQ	$const_scriptAt, DI
	MOVQ	$const_loopAt, AX
	CALL	AX
	MOVQ	state_checks(R12), SI
check:
	MOVQ	(SI), AX
	TESTQ	AX, AX
	JEQ	resume
	MOVQ	8(SI), DX
	ADDQ	$16, SI
	CMPQ	DX, (AX)
	JEQ	check
	MOVL	$126, DI
	MOVL	$231, AX // exit_group
	SYSCALL
resume:
	MOVL	$186, AX // gettid
	SYSCALL
	MOVQ	state_threadID(R12), DX
	MOVL	AX, (DX)
	MOVQ	R12, AX
	MOVQ	(state_registers+0)(AX), SP
	MOVQ	(state_registers+8)(AX), BX
	MOVQ	(state_registers+16)(AX), BP
	MOVQ	(state_registers+24)(AX), R12
	MOVQ	(state_registers+32)(AX), R13
	MOVQ	(state_registers+40)(AX), R14
	MOVQ	(state_registers+48)(AX), R15
	LDMXCSR	(state_registers+56)(AX)
	FLDCW	(state_registers+60)(AX)
	RET

// func entries() (capture, restore *[512]byte)
TEXT ·entries(SB), NOSPLIT, $0-16
	LEAQ	·captureEntry(SB), AX
	MOVQ	AX, capture+0(FP)
	LEAQ	·restoreEntry(SB), AX
	MOVQ	AX, restore+8(FP)
	RET
