// A rocket lands on a pad, in a wind that the controller is never told.
#include <math.h>

#include "simulator.h"

static const int TICKS = 2000, STEPS = 10;
static const double DT = 0.002, GRAVITY = 9.81, THRUST = 20, TORQUE = 4, DRAG = 0.15, PAD = 4;

static struct { double x, y, vx, vy, angle, spin, fuel, wind, throttle, steer; } row;
static double steady_wind, gust;
static int tick, next_gust;
static const char *why;

const char *describe(void) {
	return JSON({
		"abi": 1, "ticks": 2000, "tick_ms": 20, "scene": "lander",
		"observed": [
			{"name": "x", "unit": "m"}, {"name": "y", "unit": "m"},
			{"name": "vx", "unit": "m/s"}, {"name": "vy", "unit": "m/s"},
			{"name": "angle", "unit": "rad"}, {"name": "spin", "unit": "rad/s"}, {"name": "fuel", "unit": "s"}
		],
		"hidden": [{"name": "wind", "unit": "m/s"}],
		"actions": [{"name": "throttle"}, {"name": "steer"}]
	});
}

static double between(double low, double high) { return low + (high - low) * scenario_random(); }

double *start(void) {
	row.x = between(-30, 30);
	row.y = between(50, 60);
	row.vx = between(-3, 3);
	row.vy = between(-8, -4);
	row.angle = between(-0.2, 0.2);
	row.fuel = 15;
	steady_wind = between(5, 8);
	if (scenario_random() < 0.5) steady_wind = -steady_wind;
	row.wind = steady_wind;
	return &row.x;
}

static const char *judge_touchdown(void) {
	if (fabs(row.x) > PAD) return "the rocket missed the pad";
	if (row.vy < -2) return "the rocket came down too fast";
	if (fabs(row.vx) > 1) return "the rocket was drifting sideways at touchdown";
	if (fabs(row.angle) > 0.25) return "the rocket was leaning too far at touchdown";
	return 0;
}

int step(void) {
	if (tick++ == next_gust) {
		gust = between(-3, 3);
		next_gust += (int)between(50, 150);
	}
	for (int i = 0; i < STEPS; i++) {
		double throttle = row.fuel > 0 ? clamp(row.throttle, 0, 1) : 0;
		row.vx += DT * (THRUST * throttle * sin(row.angle) + DRAG * (row.wind - row.vx));
		row.vy += DT * (THRUST * throttle * cos(row.angle) - GRAVITY - DRAG * row.vy);
		row.spin += DT * TORQUE * clamp(row.steer, -1, 1);
		row.x += DT * row.vx;
		row.y += DT * row.vy;
		row.angle += DT * row.spin;
		row.fuel = fmax(0, row.fuel - DT * throttle);
		row.wind += DT * 2 * (steady_wind + gust - row.wind);
		if (row.y <= 0) return (why = judge_touchdown()) ? FAILED | OVER : OVER;
	}
	why = "the rocket had not landed when time ran out";
	return tick == TICKS ? FAILED : GO_ON;
}

const char *reason(void) { return why; }
