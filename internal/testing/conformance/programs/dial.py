"""Dials the test's loopback port and abstract socket, then serves the same addresses itself."""

import socket
import sys

targets: list[tuple[str, int, str | tuple[str, int]]] = [
    ("tcp", socket.AF_INET, ("127.0.0.1", int(sys.argv[1]))),
    ("unix", socket.AF_UNIX, "\0" + sys.argv[2]),
]
for kind, family, address in targets:
    print("host", kind, socket.socket(family).connect_ex(address) == 0)
for kind, family, address in targets:
    with socket.socket(family) as listener:
        listener.bind(address)
        listener.listen()
        print("own", kind, socket.socket(family).connect_ex(address) == 0)
