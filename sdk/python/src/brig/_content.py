"""What is sent as it is read: a file's content, or a program's live stdin."""

from __future__ import annotations

import asyncio
import concurrent.futures
import hashlib
import io
import os
import sys
import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from typing import Any

from ._wire import refuse
from .types import Content

WHOLE = (str, bytes, bytearray, memoryview)
CHUNK_BYTES = 1 << 18


def _read(file: Any) -> Iterator[bytes]:
    """Gives what has come, without waiting for a whole chunk."""
    read = getattr(file, "read1", file.read)
    is_pipe = isinstance(file, io.BufferedReader) and isinstance(file.raw, io.FileIO) and not file.seekable()
    if is_pipe and sys.platform != "win32" and os.get_blocking(file.fileno()):
        # An abandoned read would hold the buffer's lock, which closing the file and leaving Python both need.
        os.set_blocking(file.fileno(), False)
        try:
            buffered = read()
        finally:
            os.set_blocking(file.fileno(), True)
        yield buffered
        read = file.raw.read
    while (chunk := read(CHUNK_BYTES)) not in (b"", ""):
        yield chunk


async def _aside(read: Callable[[], bytes | None]) -> bytes | None:
    """Like asyncio.to_thread, but a read that never returns keeps neither the loop nor Python from ending."""
    future: concurrent.futures.Future[bytes | None] = concurrent.futures.Future()

    def work() -> None:
        try:
            future.set_result(read())
        except BaseException as error:
            future.set_exception(error)

    future.set_running_or_notify_cancel()
    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)


class Body:
    """Content as chunks, none of them empty. `sent` is the hash of those that were given."""

    def __init__(self, content: Content, *, repeatable: bool = False) -> None:
        if isinstance(content, io.TextIOBase):
            raise refuse('the file is open as text: open it with "rb", or use its buffer')
        if not isinstance(content, (Iterable, AsyncIterable)) and not hasattr(content, "read"):
            raise refuse(f"{type(content).__name__} is not content: give text, bytes, a binary file or an iterable")
        self._content: Any = content
        self.is_async = isinstance(content, AsyncIterable)
        # What is in memory anyway can be sent again.
        self.is_whole = isinstance(content, WHOLE)
        self.is_repeatable = self.is_whole or repeatable
        self.sent = hashlib.sha256()

    def _count(self, piece: Any) -> bytes:
        chunk = piece.encode() if isinstance(piece, str) else bytes(memoryview(piece))
        self.sent.update(chunk)
        return chunk

    def __iter__(self) -> Iterator[bytes]:
        self.sent, content = hashlib.sha256(), self._content
        pieces = [content] if self.is_whole else _read(content) if hasattr(content, "read") else content
        return filter(None, map(self._count, pieces))

    async def chunks(self) -> AsyncIterator[bytes]:
        if self.is_async:
            async for piece in self._content:
                if piece:
                    yield self._count(piece)
            return
        rest = iter(self)
        while chunk := next(rest, None) if self.is_whole else await _aside(lambda: next(rest, None)):
            yield chunk


async def joined(*parts: Iterable[bytes] | AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    for part in parts:
        if isinstance(part, AsyncIterator):
            async for chunk in part:
                yield chunk
        else:
            for chunk in part:
                yield chunk
