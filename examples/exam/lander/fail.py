"""Steers gently for the pad as if the air were still, and lands downwind of it."""

import sys

for line in sys.stdin:
    x, y, vx, vy, angle, spin, fuel = map(float, line.split())
    lean = -0.008 * x - 0.04 * vx
    sink = min(5, 0.8 + 0.15 * y)
    print(0.49 - 0.1 * (sink + vy), 6 * (lean - angle) - 2.2 * spin, flush=True)
