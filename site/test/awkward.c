// A simulator that is hard to draw: tiny values, large ones that hardly move, 13 columns, and a failure that ends it.
#include "simulator.h"

static double row[13];
static int tick;

const char *describe(void) {
	return JSON({"abi": 1, "ticks": 50, "tick_ms": 0.5, "actions": [{"name": "valve"}], "observed": [
		{"name": "leak"}, {"name": "pressure", "unit": "Pa"}, {"name": "a_name_much_longer_than_any_gauge_has_room_for"},
		{"name": "c4"}, {"name": "c5"}, {"name": "c6"}, {"name": "c7"}, {"name": "c8"}, {"name": "c9"}, {"name": "c10"}, {"name": "c11"}, {"name": "c12"}]});
}

double *start(void) {
	row[0] = 0.002, row[1] = 101325, row[2] = 1e17, row[3] = -1e308;
	return row;
}

int step(void) {
	row[0] += 1e-5, row[1] += 0.25, row[3] = -row[3];
	for (int i = 4; i < 12; i++) row[i] += scenario_random();
	return ++tick == 20 ? FAILED | OVER : GO_ON;
}

const char *reason(void) { return "it burst"; }
