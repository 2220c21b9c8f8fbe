"""Starts up to argv[1] sleeping children, prints how many it got, and sleeps for argv[2] seconds."""

import os
import sys
import time

started = 0
try:
    while started < int(sys.argv[1]):
        if os.fork() == 0:
            time.sleep(999)
            os._exit(0)
        started += 1
except OSError:
    pass
print(started, flush=True)
time.sleep(float(sys.argv[2]))
