#include "go_asm.h"
#include "textflag.h"

// LOOP runs records from R19 on, and never returns. It touches no stack and is position-independent.
#define LOOP \
step: \
	MOVD	record_call(R19), R8 \
	LDP	(record_args+0)(R19), (R0, R1) \
	LDP	(record_args+16)(R19), (R2, R3) \
	LDP	(record_args+32)(R19), (R4, R5) \
	SVC \
	MOVD	R0, record_result(R19) \
	MOVD	record_onMore(R19), R1 \
	MOVD	record_onZero(R19), R2 \
	MOVD	record_onError(R19), R3 \
	MOVD	record_onWant(R19), R4 \
	MOVD	record_want(R19), R5 \
	CMP	$0, R0 \
	CSEL	EQ, R2, R1, R1 \
	CSEL	MI, R3, R1, R1 \
	CMP	R5, R0 \
	CSEL	EQ, R4, R1, R1 \
	CBZ	R1, report \
	MOVD	R1, R19 \
	B	step \
report: \
	MOVD	record_reportFD(R19), R0 \
	ADD	$record_id, R19, R1 \
	MOVD	$16, R2 \
	MOVD	$64, R8 /* write */ \
	SVC \
exit: \
	MOVD	$127, R0 \
	MOVD	$94, R8 /* exit_group */ \
	SVC \
	B	exit

// func cloneAndRun(args *CloneArgs, size, first uintptr) (result int)
TEXT ·cloneAndRun(SB), NOSPLIT|NOFRAME, $0-32
	MOVD	args+0(FP), R0
	MOVD	size+8(FP), R1
	MOVD	first+16(FP), R19
	MOVD	$435, R8 // clone3
	SVC
	CBZ	R0, step
	MOVD	R0, result+24(FP)
	RET
	LOOP

// func stubEntry()
TEXT ·stubEntry(SB), NOSPLIT|NOFRAME, $0-0
	MOVD	$const_stubPage, R19 // in two parts, each of which fits in an instruction
	ADD	$(const_stubData-const_stubPage), R19
	LOOP

// func stubCode() *[256]byte
TEXT ·stubCode(SB), NOSPLIT, $0-8
	MOVD	$·stubEntry(SB), R0
	MOVD	R0, ret+0(FP)
	RET
