#include "cart.h"

double *start(void) {
	row.theta = 0.2;
	return &row.x;
}

int step(void) {
	advance();
	return tick < TICKS && fabs(row.theta) > M_PI / 2 ? FAILED : GO_ON;
}

const char *reason(void) { return "the pole fell"; }
