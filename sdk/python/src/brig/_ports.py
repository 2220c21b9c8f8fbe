"""Connections to a session's ports. Both bodies of the call hold frames: a 32-bit length, and so many bytes."""

from __future__ import annotations

import asyncio
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack, suppress

import httpcore

from . import _http
from ._duplex import _framed, _hang_up
from .errors import BrigError, ConnectionLostError

_END, _DEAF = 0xFFFFFFFF, 0xFFFFFFFE
_PIECE = 1 << 16
# How long what has been sent may take to arrive, once a connection is closed.
_LINGER = 5


def _cut() -> BrigError:
    return ConnectionLostError("the connection to the port was cut")


def _mark(length: int) -> bytes:
    return _framed(struct.pack(">I", length))


class _Frames:
    def __init__(self) -> None:
        self.ended = self.deaf = False
        self._header, self._left = b"", 0

    def read(self, chunk: bytes | None) -> bytes:
        if chunk is None:
            raise _cut()
        data, rest = bytearray(), memoryview(chunk)
        while rest:
            size = self._left or 4 - len(self._header)
            piece, rest = rest[:size], rest[size:]
            if self._left:
                data += piece
                self._left -= len(piece)
                continue
            self._header += piece
            if len(self._header) == 4:
                length, self._header = int.from_bytes(self._header, "big"), b""
                self.ended, self.deaf = self.ended or length == _END, self.deaf or length == _DEAF
                self._left = length if length < _DEAF else 0
        return bytes(data)

    def write(self, data: bytes) -> Iterator[bytes]:
        for start in range(0, len(data), _PIECE):
            if self.deaf:
                raise _cut()
            piece = data[start : start + _PIECE]
            yield _framed(struct.pack(">I", len(piece)) + piece)


class Socket:
    """A TCP connection into a sandbox. One thread may send while another receives."""

    def __init__(self, link: _http.Sync, call: _http.Call) -> None:
        self._link, self._open, self._frames = link, ExitStack(), _Frames()
        self._reading, self._writing = threading.Lock(), threading.Lock()
        reply, self._chunks = self._open.enter_context(link.open(call))
        self._stream = reply.extensions["network_stream"]
        self._socket, self._closed = self._stream.get_extra_info("socket"), False
        self._write(_mark(0))

    def _write(self, chunk: bytes) -> None:
        with self._writing:
            try:
                self._stream.write(chunk)
            except (httpcore.NetworkError, httpcore.TimeoutException) as cause:
                raise _cut() from cause

    def send(self, data: bytes) -> None:
        for chunk in self._frames.write(data):
            self._write(chunk)

    def receive(self) -> bytes:
        """The next bytes, or none once the server has finished sending."""
        with self._reading, self._link._errors():
            while not self._frames.ended:
                if data := self._frames.read(next(self._chunks, None)):
                    return data
        return b""

    def close_write(self) -> None:
        """Ends what the server reads."""
        self._write(_mark(_END))

    def abort(self) -> None:
        """Wakes whoever is sending or receiving, with an error."""
        _hang_up(self._socket)

    def close(self) -> None:
        closed, self._closed = self._closed, True
        if closed:
            return
        late = threading.Timer(_LINGER, self.abort)
        late.daemon = True
        late.start()
        with suppress(BrigError):
            self._write(_framed(b""))
        with self._reading, self._writing, self._open, suppress(BrigError), self._link._errors():
            for _ in self._chunks:  # the daemon ends its reply when it has had everything
                pass
        late.cancel()

    def __enter__(self) -> Socket:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncSocket:
    """A TCP connection into a sandbox. One task may send while another receives."""

    def __init__(self, link: _http.Async) -> None:
        self._link, self._open, self._frames = link, AsyncExitStack(), _Frames()
        self._next: asyncio.Future[bytes | None] | None = None

    async def _connect(self, call: _http.Call) -> AsyncSocket:
        reply, self._chunks = await self._open.enter_async_context(self._link.open(call))
        self._stream = reply.extensions["network_stream"]
        await self._write(_mark(0))
        return self

    async def _write(self, chunk: bytes) -> None:
        try:
            await self._stream.write(chunk)
        except (httpcore.NetworkError, httpcore.TimeoutException) as cause:
            raise _cut() from cause

    async def _read(self) -> bytes | None:
        with self._link._errors():
            return await anext(self._chunks, None)

    async def _chunk(self) -> bytes | None:
        self._next = self._next or asyncio.ensure_future(self._read())
        chunk, self._next = await asyncio.shield(self._next), None
        return chunk

    async def send(self, data: bytes) -> None:
        for chunk in self._frames.write(data):
            await self._write(chunk)

    async def receive(self) -> bytes:
        """The next bytes, or none once the server has finished sending. Cancelling it, as on a timeout, loses none."""
        while not self._frames.ended:
            if data := self._frames.read(await self._chunk()):
                return data
        return b""

    async def close_write(self) -> None:
        """Ends what the server reads."""
        await self._write(_mark(_END))

    async def _finish(self) -> None:
        await self._write(_framed(b""))
        while await self._chunk() is not None:
            pass

    async def close(self) -> None:
        async with self._open:
            try:
                with suppress(BrigError, asyncio.TimeoutError):
                    await asyncio.wait_for(self._finish(), _LINGER)
            finally:
                if self._next and self._next.cancel():
                    await asyncio.wait([self._next])

    async def __aenter__(self) -> AsyncSocket:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Forwarder:
    """Listens here, and carries each connection to a session's port, on threads of its own.

    A connection that the port refuses is closed, and `error` says why.
    """

    def __init__(self, link: _http.Sync, call: _http.Call, host: str, port: int) -> None:
        self._link, self._call, self._closed = link, call, False
        self._listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        self._listener.settimeout(0.2)  # closing it does not wake a thread on every system
        self._near: set[socket.socket] = set()
        self._far: set[Socket] = set()
        self.host: str = host
        self.port: int = self._listener.getsockname()[1]
        self.error: BrigError | None = None
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while not self._closed:
            with suppress(OSError):
                near, _ = self._listener.accept()
                self._near.add(near)
                threading.Thread(target=self._carry, args=[near], daemon=True).start()

    def _carry(self, near: socket.socket) -> None:
        try:
            with near, Socket(self._link, self._call) as far:
                self._far.add(far)
                try:
                    if not self._closed:
                        _join(near, far)
                finally:
                    self._far.discard(far)
        except BrigError as error:
            self.error = error
        finally:
            self._near.discard(near)

    def close(self) -> None:
        self._closed = True
        _hang_up(self._listener)
        self._listener.close()
        for far in self._far.copy():
            far.abort()
        for near in self._near.copy():
            _hang_up(near)

    def __enter__(self) -> Forwarder:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _join(near: socket.socket, far: Socket) -> None:
    def upward() -> None:
        try:
            while data := near.recv(_PIECE):
                far.send(data)
            far.close_write()
        except OSError:
            far.abort()
        except BrigError:
            pass  # a server that has stopped reading may still have an answer on its way

    sending = threading.Thread(target=upward, daemon=True)
    sending.start()
    try:
        while data := far.receive():
            near.sendall(data)
        near.shutdown(socket.SHUT_WR)
    except (OSError, BrigError):
        far.abort()
        with suppress(OSError):  # closing then resets it, so that what was cut does not look whole
            near.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            near.shutdown(socket.SHUT_RD)
    sending.join()
