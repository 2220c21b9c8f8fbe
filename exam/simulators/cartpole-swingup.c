#include "cart.h"

static const double RAIL = 3, UPRIGHT = 0.2;
static const int DEADLINE = 1000;

double *start(void) {
	row.theta = M_PI;
	return &row.x;
}

static int off_rail(void) { return fabs(row.x) > RAIL; }

int step(void) {
	advance();
	return off_rail() || (tick >= DEADLINE && cos(row.theta) < cos(UPRIGHT)) ? FAILED : GO_ON;
}

const char *reason(void) {
	if (off_rail()) return "the cart left the rail";
	return tick == DEADLINE ? "the pole was not upright in time" : "the pole did not stay upright";
}
