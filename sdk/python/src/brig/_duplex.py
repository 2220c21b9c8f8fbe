"""Live stdin, which goes up while the reply comes down: the body is the JSON on one line, and then the input.

httpx reads no reply until it has sent the whole request, unless the sending fails. So the body fails after its first
line, and the other chunks go straight to the connection, which the reply gives as its network_stream.
"""

from __future__ import annotations

import asyncio
import itertools
import json
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpcore
import httpx

from ._content import Body, joined
from .types import Json


def first_line(request: Json | None) -> Iterator[bytes]:
    yield json.dumps(request, ensure_ascii=False).encode() + b"\n"
    raise httpcore.WriteError


def _framed(chunk: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(chunk), chunk)


def _hang_up(connection: socket.socket) -> None:
    """Unlike closing, this wakes whoever is blocked on the connection. It goes beneath any TLS."""
    with suppress(OSError, ValueError), socket.socket(fileno=socket.dup(connection.fileno())) as plain:
        plain.shutdown(socket.SHUT_RDWR)


@contextmanager
def in_thread(reply: httpx.Response, stdin: Body) -> Iterator[None]:
    """Sends stdin. If it breaks off, the run is stopped so that it does not pass for whole, and its error is raised."""
    stream, writing, failures = reply.extensions["network_stream"], threading.Lock(), []
    connection = stream.get_extra_info("socket")
    # This keeps the descriptor until the last write is over. Its number would otherwise go to the next connection.
    held = connection.makefile("wb", 0)

    def send(chunk: bytes) -> bool:
        with writing, suppress(httpcore.NetworkError, httpcore.TimeoutException):  # the reply says why
            if not held.closed:
                stream.write(_framed(chunk))
                return True
        return False

    def pump() -> None:
        try:
            all(map(send, itertools.chain(stdin, [b""])))
        except BaseException as error:
            with writing:
                failures.append(error)
                _hang_up(connection)

    threading.Thread(target=pump, daemon=True).start()
    try:
        yield
    finally:
        _hang_up(connection)
        with writing:
            held.close()
        if failures:
            raise failures[0]


@contextmanager
def in_task(reply: httpx.Response, stdin: Body) -> Iterator[None]:
    """As in_thread, for asyncio."""
    stream, failures = reply.extensions["network_stream"], []
    connection = stream.get_extra_info("socket")

    async def pump() -> None:
        try:
            async for chunk in joined(stdin.chunks(), [b""]):
                try:
                    await stream.write(_framed(chunk))
                except Exception:
                    return  # the reply says why
        except Exception as error:
            failures.append(error)
            _hang_up(connection)

    task = asyncio.create_task(pump())
    try:
        yield
    finally:
        task.cancel()
        _hang_up(connection)
        if failures:
            raise failures[0]
