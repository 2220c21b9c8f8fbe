"""One sign is wrong, so the cart runs away from the pole."""

import sys

for line in sys.stdin:
    x, v, theta, omega = map(float, line.split())
    print(40 * theta + 5 * omega - x - v, flush=True)
