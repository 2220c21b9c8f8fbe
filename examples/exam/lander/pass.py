"""Works out the wind from how the rocket drifts, and leans into it."""

import math
import sys

TICK = 0.02
wind = 0.0
expected_vx: float | None = None

for line in sys.stdin:
    x, y, vx, vy, angle, spin, fuel = map(float, line.split())
    if expected_vx is not None:
        wind += 0.1 * (vx - expected_vx) / (0.15 * TICK)
    sideways = max(-4, min(4, -0.35 * x - 1.1 * vx)) - 0.15 * (wind - vx)
    upward = 9.81 + 0.15 * vy + 2 * (-min(6, 0.8 + 0.18 * y) - vy)
    throttle = max(0, min(1, upward / (20 * math.cos(angle))))
    steer = 6 * (math.atan2(sideways, 9.81) - angle) - 2.2 * spin
    expected_vx = vx + TICK * (20 * throttle * math.sin(angle) + 0.15 * (wind - vx))
    print(throttle, steer, flush=True)
