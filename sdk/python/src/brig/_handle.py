"""Both ends of a background command, blocking and for asyncio."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Generator
from typing import Any, Generic, TypeVar, cast

from . import _http, _wire
from ._protocol import Chain
from .types import Output, Process

_Link = TypeVar("_Link", _http.Sync, _http.Async)
_KEPT_BYTES = 1 << 20


class _Ends(Generic[_Link]):
    def __init__(self, link: _Link, chain: Chain, id: int) -> None:
        self._link: _Link = link
        self._chain, self.id = chain, id
        self._ended: Process | None = None
        self._kept, self._dropped = {"stdout": bytearray(), "stderr": bytearray()}, 0

    def _take(self, name: Any, data: Any) -> Output | None:
        with _wire.reading():
            if name != "result":
                return Output(name, _wire.content(data))
            self._ended = cast(Process, {**data, "exit_code": data["exit_code"]})
        return None

    def _keep(self, output: Output) -> None:
        kept = self._kept[output.stream]
        kept += output.data
        self._dropped += max(0, len(kept) - _KEPT_BYTES)
        del kept[:-_KEPT_BYTES]

    def _state(self) -> Process:
        ended = self._ended or {}
        texts = {name: kept.decode(errors="replace") for name, kept in self._kept.items()}
        return cast(Process, {**ended, **texts, "dropped_bytes": ended.get("dropped_bytes", 0) + self._dropped})


class Handle(_Ends[_http.Sync]):
    """A background command. As with a pipe, it waits while its output is unread: one thread may write and one read."""

    _events: Generator[tuple[str, Any], None, None] | None = None

    def write(self, data: str | bytes) -> None:
        """Sends input to an interactive command."""
        self._link.drive(self._chain.write_input(self.id, data))

    def close_stdin(self) -> None:
        self._link.drive(self._chain.write_input(self.id, b"", "?end=true"))

    def signal(self, signal: int) -> None:
        """Sends a signal, by its Linux number."""
        self._link.drive(self._chain.signal(self.id, signal))

    def resize(self, cols: int, rows: int) -> None:
        """Changes the size of the command's terminal."""
        self._link.drive(self._chain.resize(self.id, cols, rows))

    def receive(self) -> Output | None:
        """The next piece of output, or None once the command has ended."""
        if self._ended:
            return None
        self._events = self._events or self._link.events(self._chain.follow(self.id))
        try:
            return self._take(*next(self._events))
        except BaseException:
            self.detach()
            raise
        finally:
            if self._ended:
                self.detach()

    def wait(self) -> Process:
        """Waits for the end. The state holds the last MiB of each stream that was not received."""
        for output in self:
            self._keep(output)
        return self._state()

    def detach(self) -> None:
        """Lets go of the command, which runs on. Output that was on its way is lost."""
        events, self._events = self._events, None
        if events:
            events.close()

    def __iter__(self) -> Handle:
        return self

    def __next__(self) -> Output:
        if output := self.receive():
            return output
        raise StopIteration

    def __enter__(self) -> Handle:
        return self

    def __exit__(self, *_: object) -> None:
        self.detach()


class AsyncHandle(_Ends[_http.Async]):
    """A background command. As with a pipe, it waits while its output is unread: one task may write and one read."""

    _events: AsyncGenerator[tuple[str, Any], None] | None = None
    _next: asyncio.Future[tuple[str, Any]] | None = None

    async def write(self, data: str | bytes) -> None:
        """Sends input to an interactive command."""
        await self._link.drive(self._chain.write_input(self.id, data))

    async def close_stdin(self) -> None:
        await self._link.drive(self._chain.write_input(self.id, b"", "?end=true"))

    async def signal(self, signal: int) -> None:
        """Sends a signal, by its Linux number."""
        await self._link.drive(self._chain.signal(self.id, signal))

    async def resize(self, cols: int, rows: int) -> None:
        """Changes the size of the command's terminal."""
        await self._link.drive(self._chain.resize(self.id, cols, rows))

    async def receive(self) -> Output | None:
        """The next piece of output, or None once the command has ended. Cancelling it, as on a timeout, loses none."""
        if self._ended:
            return None
        self._events = self._events or self._link.events(self._chain.follow(self.id))
        self._next = self._next or asyncio.ensure_future(anext(self._events))
        try:
            event, self._next = await asyncio.shield(self._next), None
            return self._take(*event)
        except Exception:
            await self.detach()
            raise
        finally:
            if self._ended:
                await self.detach()

    async def wait(self) -> Process:
        """Waits for the end. The state holds the last MiB of each stream that was not received."""
        async for output in self:
            self._keep(output)
        return self._state()

    async def detach(self) -> None:
        """Lets go of the command, which runs on. Output that was on its way is lost."""
        events, pending, self._events, self._next = self._events, self._next, None, None
        if pending and pending.cancel():
            await asyncio.wait([pending])
        if events:
            await events.aclose()

    def __aiter__(self) -> AsyncHandle:
        return self

    async def __anext__(self) -> Output:
        if output := await self.receive():
            return output
        raise StopAsyncIteration

    async def __aenter__(self) -> AsyncHandle:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.detach()
