"""Does what the first word of its input says, so that one program meets every verdict."""

import sys


def depth(n: int) -> int:
    return depth(n - 1) + 1 if n else 0


word, number = input().split()
n = int(number)
if word == "double":
    print(2 * n)
if word == "deep":
    sys.setrecursionlimit(2 * n)
    print(depth(n))
if word == "crash":
    raise RuntimeError
while word == "spin":
    pass
while word == "flood":
    print("y" * 4096)
blocks = []
while word == "hog":
    blocks.append(b"x" * (1 << 20))
for _ in range(n if word == "echo" else 0):
    print(2 * int(input()), flush=True)
