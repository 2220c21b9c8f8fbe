"""The events of a directory, blocking and for asyncio."""

from __future__ import annotations

import asyncio
from collections import deque
from contextlib import AsyncExitStack, ExitStack, suppress

from . import _http, _wire
from ._duplex import _hang_up
from .errors import BrigError, ConnectionLostError
from .types import FileEvent


class _Changes:
    def __init__(self) -> None:
        self._parser, self._closed = _http.Events(), False
        self._waiting: deque[FileEvent] = deque()
        self._error: BrigError | None = None

    def _feed(self, chunk: bytes | None) -> None:
        """An error is kept until the events before it have been taken."""
        try:
            if chunk is None:
                raise ConnectionLostError("the watch was cut, so events may have been lost")
            with _wire.reading():
                for name, data in self._parser.feed(chunk):
                    if name == "change":
                        self._waiting.append(FileEvent(data["kind"], _wire.name(data), bool(data.get("directory"))))
        except BrigError as error:
            self._error = error

    def _wants_more(self) -> bool:
        return not (self._waiting or self._error or self._closed)

    def _take(self, stop: type[Exception]) -> FileEvent:
        if self._closed:
            raise stop
        if self._error and not self._waiting:
            raise self._error
        return self._waiting.popleft()


class Watcher(_Changes):
    """Iterates over a directory's events until it is closed, which another thread may do."""

    def __init__(self, link: _http.Sync, call: _http.Call) -> None:
        super().__init__()
        self._link, self._open = link, ExitStack()
        self._reply, self._chunks = self._open.enter_context(link.open(call))

    def close(self) -> None:
        closed, self._closed = self._closed, True
        if not closed and not self._reply.is_closed:
            _hang_up(self._reply.extensions["network_stream"].get_extra_info("socket"))
        self._open.close()

    def __iter__(self) -> Watcher:
        return self

    def __next__(self) -> FileEvent:
        while self._wants_more():
            chunk = None
            with suppress(BrigError), self._link._errors():
                chunk = next(self._chunks, None)
            self._feed(chunk)
        return self._take(StopIteration)

    def __enter__(self) -> Watcher:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncWatcher(_Changes):
    """Iterates over a directory's events until it is closed. Cancelling a wait, as on a timeout, loses none."""

    def __init__(self, link: _http.Async) -> None:
        super().__init__()
        self._link, self._open = link, AsyncExitStack()
        self._next: asyncio.Future[None] | None = None

    async def _begin(self, call: _http.Call) -> AsyncWatcher:
        _, self._chunks = await self._open.enter_async_context(self._link.open(call))
        return self

    async def _read(self) -> None:
        chunk = None
        with suppress(BrigError), self._link._errors():
            chunk = await anext(self._chunks, None)
        self._feed(chunk)

    async def close(self) -> None:
        self._closed = True
        if self._next and self._next.cancel():
            await asyncio.wait([self._next])
        await self._open.aclose()

    def __aiter__(self) -> AsyncWatcher:
        return self

    async def __anext__(self) -> FileEvent:
        while self._wants_more():
            if not self._next or self._next.done():
                self._next = asyncio.ensure_future(self._read())
            await asyncio.wait([self._next])
        return self._take(StopAsyncIteration)

    async def __aenter__(self) -> AsyncWatcher:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
