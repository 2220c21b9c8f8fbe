// A simulator that is sound until a test defines one of these.
#include <stdlib.h>

#include "simulator.h"

#ifndef LAYOUT
#define LAYOUT "abi": 1, "ticks": 5
#endif
#ifndef ROW
#define ROW row
#endif
#ifndef STEP
#define STEP
#endif

__attribute__((import_module("env"), import_name("absent"))) void absent(void);

double row[2];

#define EXPANDED(...) JSON(__VA_ARGS__)

const char *describe(void) { return EXPANDED({LAYOUT, "tick_ms": 1, "observed": [{"name": "a"}], "actions": [{"name": "b"}]}); }

double *start(void) { return ROW; }

int step(void) {
	STEP;
	return GO_ON;
}

const char *reason(void) { return (const char *)-1; }
