"""The client for asyncio. _client.py has the same methods."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TYPE_CHECKING

from . import _http
from ._protocol import Chain, ClientOptions, Content, Daemon, Run
from .types import (
    Event,
    ExamOptions,
    ExamResult,
    FileInfo,
    Info,
    Json,
    Judgement,
    JudgeOptions,
    Problem,
    Process,
    Result,
    RunOptions,
    SessionOptions,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack


async def _events(link: _http.Async, run: Run) -> AsyncGenerator[Event, None]:
    async with aclosing(link.events(run.streamed())) as events:
        async for name, data in events:
            yield run.event(name, data)


class AsyncClient:
    """Calls a brig daemon, and returns only what its receipts bear out.

    `url`, `token` and `public_key` default to BRIG_URL, BRIG_TOKEN and BRIG_PUBLIC_KEY. With `provider` (and
    `config`, a file) it starts a private daemon instead, which close() stops. `min_tier` is the floor of every call.
    """

    def __init__(self, url: str | None = None, token: str | None = None, **options: Unpack[ClientOptions]) -> None:
        self._daemon = Daemon(url, token, **options)
        self._link = _http.Async(*self._daemon.link)

    @property
    def pinned(self) -> bool:
        """False where receipts are checked with a key that the daemon itself supplies."""
        return self._daemon.pinned

    async def info(self) -> Info:
        """The providers, languages, grants and limits that this caller has."""
        return await self._link.drive(self._daemon.info())

    async def run(self, language: str | None = None, code: str | None = None, **options: Unpack[RunOptions]) -> Result:
        """Runs code, or `argv`, in a fresh sandbox."""
        return await self._link.drive(self._daemon.run(dict(options, language=language, code=code)))

    async def stream(
        self, language: str | None = None, code: str | None = None, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Event, None]:
        """Yields output as it comes, and the Result last. Closing the generator stops the run."""
        run = await self._link.drive(self._daemon.begin(dict(options, language=language, code=code)))
        async with aclosing(_events(self._link, run)) as events:
            async for event in events:
                yield event

    async def open_session(self, **options: Unpack[SessionOptions]) -> AsyncSession:
        """Starts a sandbox that keeps its state, or finds the live one of this `owner` and `key`."""
        return AsyncSession(self, await self._link.drive(self._daemon.open_session(options)))

    async def session(self, id: str, owner: str | None = None) -> AsyncSession:
        """Finds a session by its id."""
        return AsyncSession(self, await self._link.drive(self._daemon.session(id, owner)))

    async def put_problem(self, name: str, source: bytes | str | os.PathLike[str]) -> Problem:
        """Stores a problem, from its folder or from a zip, tar or tar.gz."""
        return await self._link.drive(self._daemon.put_problem(name, source))

    async def problems(self) -> list[str]:
        return await self._link.drive(self._daemon.problems())

    async def delete_problem(self, name: str) -> None:
        await self._link.drive(self._daemon.delete_problem(name))

    async def judge(
        self, problem: str | Problem, language: str, code: str, **options: Unpack[JudgeOptions]
    ) -> Judgement:
        """Judges a solution. Given a Problem and not its name, it also checks which tests were used."""
        return await self._link.drive(self._daemon.judge(problem, dict(options, language=language, code=code)))

    async def exam(
        self, name: str, language: str | None = None, code: str | None = None, **options: Unpack[ExamOptions]
    ) -> ExamResult:
        """Runs the code as the controller in an exam."""
        return await self._link.drive(self._daemon.exam(name, dict(options, language=language, code=code)))

    async def close(self) -> None:
        """Stops a private daemon. Sessions in any other stay alive."""
        await self._link.http.aclose()
        if self._daemon.private:
            await asyncio.to_thread(self._daemon.private.stop)

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncSession:
    """A sandbox that keeps its files and variables. Earlier code can affect later code. Paths are relative to /box."""

    def __init__(self, client: AsyncClient, chain: Chain) -> None:
        # The client holds the private daemon, which stops when nothing holds it.
        self._client, self._link, self._chain = client, client._link, chain
        self.id, self.tier = chain.id, chain.tier

    async def run(self, language: str | None = None, code: str | None = None, **options: Unpack[RunOptions]) -> Result:
        """Runs a cell in a kept interpreter, or a program beside it."""
        return await self._link.drive(self._chain.run(dict(options, language=language, code=code)))

    def stream(
        self, language: str | None = None, code: str | None = None, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Event, None]:
        """Yields output and displays as they come, and the Result last. Closing the generator interrupts the cell."""
        return _events(self._link, self._chain.begin(dict(options, language=language, code=code)))

    async def write_file(self, path: str, content: Content) -> None:
        """Creates or replaces a file, from text, bytes or an open binary file, which is streamed."""
        await self._link.drive(self._chain.write_file(path, content))

    async def read_file(self, path: str) -> bytes:
        return b"".join([chunk async for chunk in self.stream_file(path)])

    async def stream_file(self, path: str) -> AsyncGenerator[bytes, None]:
        async with self._link.open(self._chain.file("GET", path, "?type=file")) as reply:
            async for chunk in reply.aiter_bytes():
                yield chunk

    async def list_files(self, path: str = ".") -> list[FileInfo]:
        return await self._link.drive(self._chain.list_files(path))

    async def remove(self, path: str) -> None:
        """Deletes a file, or a directory with all that it holds."""
        await self._link.drive(self._chain.remove(path))

    async def start(
        self, language: str | None = None, code: str | None = None, **options: Unpack[RunOptions]
    ) -> Process:
        """Starts a program in the background."""
        return await self._link.drive(self._chain.start(dict(options, language=language, code=code)))

    async def processes(self) -> list[Process]:
        return await self._link.drive(self._chain.processes())

    async def read_process(self, id: int) -> Process:
        """A background program's state, and its output since the last read."""
        return await self._link.drive(self._chain.read_process(id))

    async def signal(self, id: int, signal: int) -> None:
        """Sends a signal, by its Linux number."""
        await self._link.drive(self._chain.signal(id, signal))

    async def receipts(self) -> list[Json]:
        """The chain so far."""
        return await self._link.drive(self._chain.receipts())

    async def close(self) -> Json:
        """Destroys the sandbox, and returns the receipt that ends the chain."""
        return await self._link.drive(self._chain.close())

    async def __aenter__(self) -> AsyncSession:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
