// A simulator of your own: keep a room between 19 and 23 degrees while someone opens a window.
#include "simulator.h"

static struct { double room, window, heater; } row;

const char *describe(void) {
	return JSON({
		"abi": 1, "ticks": 600, "tick_ms": 1000,
		"observed": [{"name": "room", "unit": "°C"}],
		"hidden": [{"name": "window"}],
		"actions": [{"name": "heater"}]
	});
}

double *start(void) {
	row.room = 20 + 2 * scenario_random();
	return &row.room;
}

int step(void) {
	if (scenario_random() < 0.02) row.window = !row.window;
	row.room += 0.2 * clamp(row.heater, 0, 1) - (row.window ? 0.008 : 0.002) * (row.room - 5);
	return row.room < 19 || row.room > 23 ? FAILED : GO_ON;
}

const char *reason(void) { return row.room < 19 ? "the room got too cold" : "the room got too hot"; }
