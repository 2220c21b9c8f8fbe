import sys

SIZE = 50 << 20
task = sys.argv[1]
if task == "fail":
    sys.exit(3)
while task == "spin":
    pass
kept: list[bytes] = [b"x" * SIZE]
while task == "hog":
    kept.append(b"x" * SIZE)
print(SIZE)
