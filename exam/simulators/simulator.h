// Version 1 of the ABI between brig and an exam's simulator. docs/how-to/exams.md describes it.
#pragma once

#define EXPORT(name) __attribute__((export_name(#name)))
// JSON(...) spares a description its quotes.
#define JSON(...) #__VA_ARGS__

// The bits of what step returns.
enum { GO_ON = 0, FAILED = 1, OVER = 2 };

// The next number of the scenario, uniform in [0, 1).
__attribute__((import_module("brig"), import_name("random"))) double scenario_random(void);

// Returns the layout, as JSON.
EXPORT(describe) const char *describe(void);

// Sets up the scenario, and returns the row: the observed values, the hidden ones, then the actions.
EXPORT(start) double *start(void);

// Advances the row by one tick, under the actions that brig has written into it.
EXPORT(step) int step(void);

// Says why, once step has returned FAILED.
EXPORT(reason) const char *reason(void);

static inline double clamp(double value, double low, double high) {
	return value < low ? low : value > high ? high : value;
}
