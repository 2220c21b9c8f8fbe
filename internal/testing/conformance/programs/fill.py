"""Writes argv[1] files of 1 MiB over every writable place, and prints how many fitted.

If all did, it sleeps for argv[2] seconds.
"""

import sys
import time

written = 0
try:
    while written < int(sys.argv[1]):
        place = ["/box", "/tmp", "/dev/shm"][written % 3]
        with open(f"{place}/{written}", "wb") as file:
            file.write(b"x" * (1 << 20))
        written += 1
finally:
    print(written, flush=True)
time.sleep(float(sys.argv[2]))
