// The cart and pole that two exams share. The order of every operation is part of their fingerprints.
#pragma once

#include <math.h>

#include "simulator.h"

#define TICKS 2000

static struct { double x, v, theta, omega, u; } row;
static int tick;

const char *describe(void) {
	return JSON({
		"abi": 1, "ticks": 2000, "tick_ms": 10, "scene": "cartpole",
		"observed": [
			{"name": "x", "unit": "m"}, {"name": "v", "unit": "m/s"},
			{"name": "theta", "unit": "rad"}, {"name": "omega", "unit": "rad/s"}
		],
		"actions": [{"name": "u", "unit": "N"}]
	});
}

static void advance(void) {
	const double M = 1, m = 0.1, l = 0.5, g = 9.81, T = M + m, dt = 0.001;
	const double F = clamp(row.u, -20, 20);
	for (int i = 0; i < 10; i++) {
		double s = sin(row.theta), c = cos(row.theta);
		double q = (F + m * l * row.omega * row.omega * s) / T;
		double alpha = (g * s - c * q) / (l * (4.0 / 3.0 - m * c * c / T));
		double a = q - m * l * alpha * c / T;
		row.x += dt * row.v;
		row.v += dt * a;
		row.theta += dt * row.omega;
		row.omega += dt * alpha;
	}
	tick++;
}
