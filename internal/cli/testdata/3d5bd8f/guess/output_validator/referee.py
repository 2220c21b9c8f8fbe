"""Allows ten guesses at a number from 1 to 1000. By the Kattis convention, 42 is AC and 43 is WA."""

import sys
from pathlib import Path
from typing import NoReturn


def reject(why: str) -> NoReturn:
    Path(sys.argv[3], "judgemessage.txt").write_text(why)
    sys.exit(43)


secret = int(Path(sys.argv[1]).read_text())
for _ in range(10):
    try:
        guess = int(sys.stdin.buffer.readline())
    except ValueError:
        reject("expected a guess")
    if guess == secret:
        print("correct", flush=True)
        sys.exit(42)
    print("higher" if guess < secret else "lower", flush=True)
reject("ten guesses were not enough")
