"""Keeps the pole up, and brings the cart back."""

import sys

for line in sys.stdin:
    x, v, theta, omega = map(float, line.split())
    print(40 * theta + 5 * omega + x + v, flush=True)
