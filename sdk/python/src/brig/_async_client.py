"""The client for asyncio. _client.py has the same methods."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING

from . import _http, _oversight
from ._copy import CopyIn, CopyOut, Exclude
from ._handle import AsyncHandle
from ._ports import AsyncSocket, Forwarder
from ._protocol import Chain, ClientOptions, Daemon, Run
from ._watch import AsyncWatcher
from .types import (
    Activity,
    CellOptions,
    Content,
    Copied,
    Event,
    ExamOptions,
    ExamResult,
    FileChange,
    FileInfo,
    Folder,
    ForkOptions,
    Info,
    InlineTests,
    Json,
    Judgement,
    JudgeOptions,
    Kept,
    PortLink,
    Problem,
    Process,
    Result,
    RunOptions,
    SessionInfo,
    SessionOptions,
    Snapshot,
    StartOptions,
    WorkTests,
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
    `allow` lists hosts that all of a private daemon's runs and sessions may reach.
    While the daemon is busy a call waits its turn, for up to `capacity_wait` seconds: 30 minutes by default.
    """

    def __init__(self, url: str | None = None, token: str | None = None, **options: Unpack[ClientOptions]) -> None:
        self._daemon = Daemon(url, token, **options)
        self._link = _http.Async(*self._daemon.link)

    @property
    def pinned(self) -> bool:
        """False where receipts are checked with a key that the daemon itself supplies."""
        return self._daemon.pinned

    async def info(self) -> Info:
        """The providers, languages, grants, networks, images and limits that this caller has."""
        return await self._link.drive(self._daemon.info())

    async def run(self, language: str | None = None, code: str | None = None, **options: Unpack[RunOptions]) -> Result:
        """Runs code, or `argv`, in a fresh sandbox."""
        return await self._link.drive(self._daemon.run(dict(options, language=language, code=code)))

    async def stream(
        self, language: str | None = None, code: str | None = None, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Event, None]:
        """Yields output as it comes, and the Result last. Closing the generator stops the run."""
        run = await self._link.drive(self._daemon.begin(dict(options, language=language, code=code)))
        try:
            async with aclosing(_events(self._link, run)) as events:
                async for event in events:
                    yield event
        finally:
            await self._link.drive(self._daemon.snapshots.discard(run.upload))

    async def open_session(self, **options: Unpack[SessionOptions]) -> AsyncSession:
        """Starts a sandbox that keeps its state, or finds the live one of this `owner` and `key`."""
        return AsyncSession(self, await self._link.drive(self._daemon.open_session(options)))

    async def session(self, id: str, owner: str | None = None) -> AsyncSession:
        """Finds a session by its id."""
        return AsyncSession(self, await self._link.drive(self._daemon.session(id, owner)))

    async def sessions(self) -> list[SessionInfo]:
        """This caller's live and paused sessions, or with an admin's token every caller's."""
        return await self._link.drive(_oversight.sessions())

    async def activity(self) -> Activity:
        """Sessions, runs, the latest results, the queue and usage: this caller's, or for an admin everyone's."""
        return await self._link.drive(_oversight.activity())

    async def kill_session(self, id: str, owner: str | None = None) -> None:
        """Ends a live or paused session. An admin may end any caller's, and need not name its owner."""
        await self._link.drive(_oversight.kill_session(id, owner))

    async def kill_run(self, id: str) -> None:
        """Ends one of the runs that `activity` lists."""
        await self._link.drive(_oversight.kill_run(id))

    async def snapshots(self, owner: str | None = None) -> list[Snapshot]:
        """This caller's snapshots that have this owner."""
        return await self._link.drive(self._daemon.snapshots.all(owner))

    async def remove_snapshot(self, snapshot: str | Snapshot, owner: str | None = None) -> None:
        """Deletes a snapshot. What has started from it goes on."""
        await self._link.drive(self._daemon.snapshots.remove(snapshot, owner))

    async def snapshot_receipts(self, snapshot: str | Snapshot, owner: str | None = None) -> list[Json]:
        """The receipts that lead to a snapshot, from its root on."""
        return await self._link.drive(self._daemon.snapshots.receipts(snapshot, owner))

    async def upload(self, source: Folder | Content, owner: str | None = None) -> Snapshot:
        """Makes a snapshot whose /box is a directory's tree, or a tar archive's. Links are not followed."""
        return await self._link.drive(self._daemon.snapshots.upload(source, owner))

    async def put_problem(self, name: str, source: bytes | str | os.PathLike[str]) -> Problem:
        """Stores a problem, from its folder or from a zip, tar or tar.gz."""
        return await self._link.drive(self._daemon.put_problem(name, source))

    async def problems(self) -> list[str]:
        return await self._link.drive(self._daemon.problems())

    async def delete_problem(self, name: str) -> None:
        await self._link.drive(self._daemon.delete_problem(name))

    async def judge(
        self,
        problem: str | Problem | InlineTests,
        language: str | None = None,
        code: str | None = None,
        **options: Unpack[JudgeOptions],
    ) -> Judgement:
        """Judges `code`, `sources` or `outputs`. Given a Problem and not its name, it also checks the tests used."""
        return await self._link.drive(self._daemon.judge(problem, dict(options, language=language, code=code)))

    async def grade(self, tests: WorkTests, snapshot: str | Snapshot, **options: Unpack[JudgeOptions]) -> Judgement:
        """Grades an agent's work. The work runs beside the tests, and can forge what their process can."""
        return await self._link.drive(self._daemon.judge(tests, dict(options, snapshot=snapshot)))

    async def exam(
        self, name: str, language: str | None = None, code: str | None = None, **options: Unpack[ExamOptions]
    ) -> ExamResult:
        """Runs the code as the controller in an exam."""
        return await self._link.drive(self._daemon.exam(name, dict(options, language=language, code=code)))

    async def close(self) -> None:
        """Stops a private daemon, once it has saved the sessions with `persist`. Sessions in any other stay alive."""
        if not self._link.http.is_closed:
            await self._link.drive(self._daemon.snapshots.sweep(64))
        await self._link.http.aclose()
        if self._daemon.private:
            await asyncio.to_thread(self._daemon.private.stop)

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncSession:
    """Keeps its files and variables, so earlier code can affect later code. A path is in /box, or absolute."""

    def __init__(self, client: AsyncClient, chain: Chain) -> None:
        # The client holds the private daemon, which stops when nothing holds it.
        self._client, self._link, self._chain = client, client._link, chain
        self.id, self.tier = chain.id, chain.tier

    async def run(self, language: str | None = None, code: str | None = None, **options: Unpack[CellOptions]) -> Result:
        """Runs a cell in a kept interpreter, or a program beside it."""
        return await self._link.drive(self._chain.run(dict(options, language=language, code=code)))

    def stream(
        self, language: str | None = None, code: str | None = None, **options: Unpack[CellOptions]
    ) -> AsyncGenerator[Event, None]:
        """Yields output and displays as they come, and the Result last. Closing the generator interrupts the cell."""
        return _events(self._link, self._chain.begin(dict(options, language=language, code=code)))

    async def info(self) -> SessionInfo:
        return await self._link.drive(self._chain.info())

    async def changes(self) -> list[FileChange]:
        """How /box differs from the workspace or snapshot that the session started with."""
        return await self._link.drive(self._chain.changes())

    async def snapshot(self, min_kept: Kept | None = None, name: str | None = None) -> Snapshot:
        """Saves as much as the provider can, and nothing if that is less than `min_kept`. The session goes on."""
        return await self._link.drive(self._chain.snapshot(min_kept, name))

    async def fork(self, **options: Unpack[ForkOptions]) -> AsyncSession:
        """A new session in this one's state, with its owner, grants, networks and limits, and at least its tier."""
        return (await self.forks(1, **options))[0]

    async def forks(self, count: int, **options: Unpack[ForkOptions]) -> list[AsyncSession]:
        """So many forks of one snapshot, or after an error none."""
        return [AsyncSession(self._client, chain) for chain in await self._link.drive(self._chain.fork(count, options))]

    async def pause(self) -> SessionInfo:
        """Saves the session and destroys its sandbox. Its next call resumes it."""
        return await self._link.drive(self._chain.pause())

    async def set_lifetime(self, lifetime_ms: float) -> SessionInfo:
        """Makes the session end so long from now, within the operator's ceiling."""
        return await self._link.drive(self._chain.set_lifetime(lifetime_ms))

    async def reset(
        self, name: str, *, cwd: str | None = None, env: Mapping[str, str] | None = None, secrets: Sequence[str] = ()
    ) -> None:
        """Ends an interpreter, and says how the next of its name starts. The default ones: "python", "javascript".

        `secrets` names those of `env` that a snapshot or a pause leaves out, unless it keeps memory.
        """
        await self._link.drive(self._chain.reset(name, cwd, env, secrets))

    async def write_file(self, path: str, content: Content, *, executable: bool = False) -> None:
        """Creates or replaces a file, and makes its directories. All but text and bytes is streamed."""
        await self._link.drive(self._chain.write_file(path, content, executable))

    async def read_file(self, path: str) -> bytes:
        return b"".join([chunk async for chunk in self.stream_file(path)])

    async def stream_file(self, path: str) -> AsyncGenerator[bytes, None]:
        async with self._link.open(self._chain.read_file(path)) as (_, chunks):
            async for chunk in chunks:
                yield chunk

    async def list_files(self, path: str = ".") -> list[FileInfo]:
        return await self._link.drive(self._chain.list_files(path))

    async def stat(self, path: str) -> FileInfo:
        """Describes a file, a directory, or a link itself."""
        return await self._link.drive(self._chain.stat(path))

    async def make_dir(self, path: str) -> None:
        """Makes a directory, and its parents."""
        await self._link.drive(self._chain.make_dir(path))

    async def move(self, path: str, to: str) -> None:
        """Renames a file or a directory, and makes the new name's parents."""
        await self._link.drive(self._chain.move(path, to))

    async def copy_in(self, source: Folder, path: str = ".", *, exclude: Exclude = None) -> Copied:
        """Copies what a local directory holds into `path`. Links are not followed: see the result's `skipped`."""
        return await self._link.drive(CopyIn(self._chain, path, source, exclude).walk())

    async def copy_out(
        self, path: str, target: Folder, *, exclude: Exclude = None, max_bytes: int = 1 << 30, max_entries: int = 100000
    ) -> Copied:
        """Copies what `path` holds into a local directory, replacing files. See the result's `skipped`."""
        return await self._link.drive(CopyOut(self._chain, path, target, exclude).within(max_bytes, max_entries))

    async def remove(self, path: str) -> None:
        """Deletes a file, or a directory with all that it holds."""
        await self._link.drive(self._chain.remove(path))

    async def start(
        self, language: str | None = None, code: str | None = None, **options: Unpack[StartOptions]
    ) -> Process:
        """Starts a program in the background."""
        return await self._link.drive(self._chain.start(dict(options, language=language, code=code)))

    async def spawn(
        self, language: str | None = None, code: str | None = None, **options: Unpack[RunOptions]
    ) -> AsyncHandle:
        """Starts an interactive program in the background, and attaches to it."""
        return self.attach((await self.start(language, code, **options, interactive=True))["id"])

    def attach(self, id: int) -> AsyncHandle:
        """Both ends of a background program."""
        return AsyncHandle(self._link, self._chain, id)

    async def processes(self) -> list[Process]:
        return await self._link.drive(self._chain.processes())

    async def read_process(self, id: int) -> Process:
        """A background program's state, and its output since the last read."""
        return await self._link.drive(self._chain.read_process(id))

    async def signal(self, id: int, signal: int) -> None:
        """Sends a signal, by its Linux number."""
        await self._link.drive(self._chain.signal(id, signal))

    async def watch(self, path: str = ".", *, recursive: bool = False) -> AsyncWatcher:
        """Follows a directory from now on, and if `recursive`, all beneath it."""
        return await AsyncWatcher(self._link)._begin(self._chain.watch(path, recursive))

    async def dial(self, port: int) -> AsyncSocket:
        """Connects to a TCP port on the sandbox's loopback. The session is not idle until that is closed."""
        return await AsyncSocket(self._link)._connect(self._chain.connection(port))

    def forward(self, port: int, local_port: int = 0, host: str = "127.0.0.1") -> Forwarder:
        """Listens here for connections to a port, until it is closed. A `local_port` of 0 picks one."""
        return Forwarder(_http.Sync(*self._chain._daemon.link), self._chain.connection(port), host, local_port)

    async def link(self, port: int, lifetime_ms: float | None = None) -> PortLink:
        """A URL by which a browser reaches the HTTP server on a port, by default for an hour."""
        return await self._link.drive(self._chain.link(port, lifetime_ms))

    async def receipts(self) -> list[Json]:
        """The chain so far."""
        return await self._link.drive(self._chain.receipts())

    async def close(self) -> Json:
        """Destroys the sandbox, and returns the receipt that ends the chain."""
        return await self._link.drive(self._chain.close())

    async def __aenter__(self) -> AsyncSession:
        return self

    async def __aexit__(self, *_: object) -> None:
        """A session with `persist` outlasts the block. Only close() ends it."""
        if not self._chain.persist:
            await self.close()
