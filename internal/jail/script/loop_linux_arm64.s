#include "go_asm.h"
#include "textflag.h"

// LOOP runs records from R9 on. It touches no stack and is position-independent. It ends, at the label
// done, only for a branch to Return.
#define LOOP \
step: \
	MOVD	record_call(R9), R8 \
	LDP	(record_args+0)(R9), (R0, R1) \
	LDP	(record_args+16)(R9), (R2, R3) \
	LDP	(record_args+32)(R9), (R4, R5) \
	SVC \
	MOVD	R0, record_result(R9) \
	MOVD	record_onMore(R9), R1 \
	MOVD	record_onZero(R9), R2 \
	MOVD	record_onError(R9), R3 \
	MOVD	record_onWant(R9), R4 \
	MOVD	record_want(R9), R5 \
	CMP	$0, R0 \
	CSEL	EQ, R2, R1, R1 \
	CSEL	MI, R3, R1, R1 \
	CMP	R5, R0 \
	CSEL	EQ, R4, R1, R1 \
	CBZ	R1, report \
	CMP	$const_returnAddress, R1 \
	BEQ	done \
	MOVD	R1, R9 \
	B	step \
report: \
	MOVD	record_reportFD(R9), R0 \
	ADD	$record_id, R9, R1 \
	MOVD	$16, R2 \
	MOVD	$64, R8 /* write */ \
	SVC \
exit: \
	MOVD	$127, R0 \
	MOVD	$94, R8 /* exit_group */ \
	SVC \
	B	exit \
done:

// func cloneAndRun(args *CloneArgs, size, first uintptr) (result int)
TEXT ·cloneAndRun(SB), NOSPLIT|NOFRAME, $0-32
	MOVD	args+0(FP), R0
	MOVD	size+8(FP), R1
	MOVD	first+16(FP), R9
	MOVD	$435, R8 // clone3
	SVC
	CBZ	R0, step
	MOVD	R0, result+24(FP)
	RET
	LOOP
	UNDEF

// func stubEntry()
TEXT ·stubEntry(SB), NOSPLIT|NOFRAME, $0-0
	MOVD	$const_stubPage, R9 // in two parts, each of which fits in an instruction
	ADD	$(const_stubData-const_stubPage), R9
	LOOP
	UNDEF

// func callableEntry()
TEXT ·callableEntry(SB), NOSPLIT|NOFRAME, $0-0
	MOVD	R0, R9
	LOOP
	RET

// func code() (stub, callable *[256]byte)
TEXT ·code(SB), NOSPLIT, $0-16
	MOVD	$·stubEntry(SB), R0
	MOVD	R0, stub+0(FP)
	MOVD	$·callableEntry(SB), R0
	MOVD	R0, callable+8(FP)
	RET
