"""Pumps energy into the pole until it can reach the top, then catches it there."""

import math
import sys

for line in sys.stdin:
    x, v, theta, omega = map(float, line.split())
    lean = math.remainder(theta, math.tau)
    if abs(lean) < 0.4:
        force = 60 * lean + 14 * omega + 2 * x + 4 * v
    else:
        surplus = omega * omega / 6 + 9.81 * (math.cos(theta) - 1) / 2  # energy per kg, beyond rest at the top
        push = 10 * surplus * math.copysign(1, omega * math.cos(theta))
        force = max(-5, min(5, push)) - 2 * x - v
    print(force, flush=True)
