#include "go_asm.h"
#include "textflag.h"

// LOOP runs records from BX on. It touches no stack and is position-independent. It ends, at the label
// done, only for a branch to Return.
#define LOOP \
step: \
	MOVQ	record_call(BX), AX \
	MOVQ	(record_args+0)(BX), DI \
	MOVQ	(record_args+8)(BX), SI \
	MOVQ	(record_args+16)(BX), DX \
	MOVQ	(record_args+24)(BX), R10 \
	MOVQ	(record_args+32)(BX), R8 \
	MOVQ	(record_args+40)(BX), R9 \
	SYSCALL \
	MOVQ	AX, record_result(BX) \
	MOVQ	record_onMore(BX), CX \
	TESTQ	AX, AX \
	CMOVQEQ	record_onZero(BX), CX \
	CMOVQMI	record_onError(BX), CX \
	CMPQ	AX, record_want(BX) \
	CMOVQEQ	record_onWant(BX), CX \
	CMPQ	CX, $const_returnAddress \
	JCS	report \
	JEQ	done \
	MOVQ	CX, BX \
	JMP	step \
report: \
	MOVQ	record_reportFD(BX), DI \
	LEAQ	record_id(BX), SI \
	MOVL	$16, DX \
	MOVL	$1, AX /* write */ \
	SYSCALL \
exit: \
	MOVL	$127, DI \
	MOVL	$231, AX /* exit_group */ \
	SYSCALL \
	JMP	exit \
done:

// func cloneAndRun(args *CloneArgs, size, first uintptr) (result int)
TEXT ·cloneAndRun(SB), NOSPLIT|NOFRAME, $0-32
	MOVQ	args+0(FP), DI
	MOVQ	size+8(FP), SI
	MOVQ	first+16(FP), BX
	MOVL	$435, AX // clone3
	SYSCALL
	TESTQ	AX, AX
	JEQ	step
	MOVQ	AX, result+24(FP)
	RET
	LOOP
	UNDEF

// func stubEntry()
TEXT ·stubEntry(SB), NOSPLIT|NOFRAME, $0-0
	MOVQ	$const_stubData, BX
	LOOP
	UNDEF

// func callableEntry()
TEXT ·callableEntry(SB), NOSPLIT|NOFRAME, $0-0
	MOVQ	BX, X0 // the caller's
	MOVQ	DI, BX
	LOOP
	MOVQ	X0, BX
	RET

// func code() (stub, callable *[256]byte)
TEXT ·code(SB), NOSPLIT, $0-16
	LEAQ	·stubEntry(SB), AX
	MOVQ	AX, stub+0(FP)
	LEAQ	·callableEntry(SB), AX
	MOVQ	AX, callable+8(FP)
	RET
