"""Accepts any two factors above 1. By testlib's convention, 0 is AC and 1 is WA."""

import sys
from pathlib import Path

n = int(Path(sys.argv[1]).read_text())
try:
    a, b = map(int, Path(sys.argv[2]).read_bytes().split())
except ValueError:
    sys.exit("expected two integers")
if min(a, b) < 2 or a * b != n:
    sys.exit(f"{a} and {b} are not proper factors of {n}")
