"""Requests from the host, and events to it."""

from __future__ import annotations

import json
import os
from _thread import RLock

from . import streams

# The typing module takes longer to import than all the others that a start needs.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_TEXT = 1 << 20

fd = streams.set_aside(3)
os.close(3)
requests = open(fd, "rb", closefd=False)
sending = RLock()
# Bound now, because a cell may patch the modules.
encode, decode, write = json.JSONEncoder().encode, json.JSONDecoder().decode, os.write


def receive() -> dict[str, Any] | None:
    line = requests.readline()
    return decode(line.decode()) if line else None


def send(event: dict[str, object]) -> None:
    streams.flush()
    # The first newline ends an event that an interrupt cut short.
    data = memoryview(f"\n{encode(event)}\n".encode())
    with sending:
        while data:
            data = data[write(fd, data) :]


def shorten(text: str) -> str:
    return text if len(text) <= MAX_TEXT else f"{text[: MAX_TEXT // 2]}…{text[-MAX_TEXT // 2 :]}"
