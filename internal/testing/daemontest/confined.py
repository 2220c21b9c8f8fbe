"""Runs a script, and ends it before it looks up or connects to anything but the daemon at BRIG_URL."""

import os
import runpy
import sys
from typing import Any
from urllib.parse import urlsplit

daemon = urlsplit(os.environ["BRIG_URL"])
connections = []


def guard(event: str, args: tuple[Any, ...]) -> None:
    if event in ("socket.connect", "socket.getaddrinfo"):
        target = tuple(args[1][:2]) if event == "socket.connect" else args[:2]
        if target != (daemon.hostname, daemon.port):
            print("the client wanted", target, flush=True)
            os._exit(1)  # a client might catch an exception
        connections.append(target)


sys.addaudithook(guard)
runpy.run_path(sys.argv[1], run_name="__main__")
if not connections:
    sys.exit("the guard saw no connection, so it cannot have been watching")
