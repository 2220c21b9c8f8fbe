"""Writes one buffer of 1 MB argv[1] times, and sleeps for half a second."""

import sys
import time

buffer = b"x" * 1_000_000
with open("large", "wb") as file:
    file.writelines([buffer] * int(sys.argv[1]))
time.sleep(0.5)
