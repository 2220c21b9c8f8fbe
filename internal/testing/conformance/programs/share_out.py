"""Holds 40 MiB in each of six children, and fails when one of them dies."""

import os
import sys
import time

for _ in range(6):
    if os.fork() == 0:
        held = b"x" * (40 << 20)
        time.sleep(999)
os.wait()
sys.exit(1)
