"""Prints a random number, and whether it finds the markers named argv[1].

With "leave" it makes them first, and stays.
"""

import ctypes
import os
import random
import socket
import sys
import time

name, leave = sys.argv[1], sys.argv[2] == "leave"
paths = [f"{place}/{name}" for place in ("/box", "/tmp", "/dev/shm")]
shmget, key = ctypes.CDLL(None).shmget, int.from_bytes(name[-3:].encode(), "big")
listener = socket.socket(socket.AF_UNIX)
if leave:
    for path in paths:
        os.close(os.open(path, os.O_CREAT, 0o666))
    listener.bind("\0" + name)
    listener.listen()
    shmget(key, 4096, 0o1666)  # IPC_CREAT

found = [os.path.exists(path) for path in paths]
found.append(socket.socket(socket.AF_UNIX).connect_ex("\0" + name) == 0)
found.append(shmget(key, 0, 0) >= 0)
print(random.random(), "all" if all(found) else found if any(found) else "none", flush=True)
if leave:
    time.sleep(999)
