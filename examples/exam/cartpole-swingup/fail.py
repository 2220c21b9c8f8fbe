"""Pushes in time with the swing, and never catches the pole."""

import math
import sys

for line in sys.stdin:
    x, v, theta, omega = map(float, line.split())
    print(-math.copysign(3, omega * math.cos(theta)) - 2 * x - 2 * v, flush=True)
