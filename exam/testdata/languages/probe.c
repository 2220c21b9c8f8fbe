// As go/main.go, in C.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "simulator.h"

static double row[5];

const char *describe(void) {
	return JSON({"abi": 1, "ticks": 3, "tick_ms": 1, "actions": [{"name": "u"}],
		"observed": [{"name": "scenario"}, {"name": "entropy"}, {"name": "time"}, {"name": "host"}]});
}

double *start(void) {
	unsigned entropy;
	getentropy(&entropy, sizeof entropy);
	sleep(3600);
	row[0] = scenario_random();
	row[1] = entropy;
	row[2] = time(NULL);
	row[3] = (fopen("/etc/passwd", "r") != NULL) + (getenv("PATH") != NULL) + (getchar() != EOF);
	return row;
}

int step(void) {
	puts("a line for nobody");
	assert(row[4] >= 0 && "backwards");
	return FAILED;
}

const char *reason(void) {
	static char text[64];
	snprintf(text, sizeof text, "u was %.1f", row[4]);
	return text;
}
