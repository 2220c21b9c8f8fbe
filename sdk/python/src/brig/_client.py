"""The blocking client. _async_client.py has the same methods."""

from __future__ import annotations

import os
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from . import _http, _oversight
from ._copy import CopyIn, CopyOut, Exclude
from ._handle import Handle
from ._ports import Forwarder, Socket
from ._protocol import Chain, ClientOptions, Daemon, Run
from ._watch import Watcher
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


def _events(link: _http.Sync, run: Run) -> Generator[Event, None, None]:
    with closing(link.events(run.streamed())) as events:
        for name, data in events:
            yield run.event(name, data)


class Client:
    """Calls a brig daemon, and returns only what its receipts bear out.

    `url`, `token` and `public_key` default to BRIG_URL, BRIG_TOKEN and BRIG_PUBLIC_KEY. With `provider` (and
    `config`, a file) it starts a private daemon instead, which close() stops. `min_tier` is the floor of every call.
    `allow` lists hosts that all of a private daemon's runs and sessions may reach.
    While the daemon is busy a call waits its turn, for up to `capacity_wait` seconds: 30 minutes by default.
    """

    def __init__(self, url: str | None = None, token: str | None = None, **options: Unpack[ClientOptions]) -> None:
        self._daemon = Daemon(url, token, **options)
        self._link = _http.Sync(*self._daemon.link)

    @property
    def pinned(self) -> bool:
        """False where receipts are checked with a key that the daemon itself supplies."""
        return self._daemon.pinned

    def info(self) -> Info:
        """The providers, languages, grants, networks, images and limits that this caller has."""
        return self._link.drive(self._daemon.info())

    def run(self, language: str | None = None, code: str | None = None, **options: Unpack[RunOptions]) -> Result:
        """Runs code, or `argv`, in a fresh sandbox."""
        return self._link.drive(self._daemon.run(dict(options, language=language, code=code)))

    def stream(
        self, language: str | None = None, code: str | None = None, **options: Unpack[RunOptions]
    ) -> Generator[Event, None, None]:
        """Yields output as it comes, and the Result last. Closing the generator stops the run."""
        run = self._link.drive(self._daemon.begin(dict(options, language=language, code=code)))
        try:
            yield from _events(self._link, run)
        finally:
            self._link.drive(self._daemon.snapshots.discard(run.upload))

    def open_session(self, **options: Unpack[SessionOptions]) -> Session:
        """Starts a sandbox that keeps its state, or finds the live one of this `owner` and `key`."""
        return Session(self, self._link.drive(self._daemon.open_session(options)))

    def session(self, id: str, owner: str | None = None) -> Session:
        """Finds a session by its id."""
        return Session(self, self._link.drive(self._daemon.session(id, owner)))

    def sessions(self) -> list[SessionInfo]:
        """This caller's live and paused sessions, or with an admin's token every caller's."""
        return self._link.drive(_oversight.sessions())

    def activity(self) -> Activity:
        """Sessions, runs, the latest results, the queue and usage: this caller's, or for an admin everyone's."""
        return self._link.drive(_oversight.activity())

    def kill_session(self, id: str, owner: str | None = None) -> None:
        """Ends a live or paused session. An admin may end any caller's, and need not name its owner."""
        self._link.drive(_oversight.kill_session(id, owner))

    def kill_run(self, id: str) -> None:
        """Ends one of the runs that `activity` lists."""
        self._link.drive(_oversight.kill_run(id))

    def snapshots(self, owner: str | None = None) -> list[Snapshot]:
        """This caller's snapshots that have this owner."""
        return self._link.drive(self._daemon.snapshots.all(owner))

    def remove_snapshot(self, snapshot: str | Snapshot, owner: str | None = None) -> None:
        """Deletes a snapshot. What has started from it goes on."""
        self._link.drive(self._daemon.snapshots.remove(snapshot, owner))

    def snapshot_receipts(self, snapshot: str | Snapshot, owner: str | None = None) -> list[Json]:
        """The receipts that lead to a snapshot, from its root on."""
        return self._link.drive(self._daemon.snapshots.receipts(snapshot, owner))

    def upload(self, source: Folder | Content, owner: str | None = None) -> Snapshot:
        """Makes a snapshot whose /box is a directory's tree, or a tar archive's. Links are not followed."""
        return self._link.drive(self._daemon.snapshots.upload(source, owner))

    def put_problem(self, name: str, source: bytes | str | os.PathLike[str]) -> Problem:
        """Stores a problem, from its folder or from a zip, tar or tar.gz."""
        return self._link.drive(self._daemon.put_problem(name, source))

    def problems(self) -> list[str]:
        return self._link.drive(self._daemon.problems())

    def delete_problem(self, name: str) -> None:
        self._link.drive(self._daemon.delete_problem(name))

    def judge(
        self,
        problem: str | Problem | InlineTests,
        language: str | None = None,
        code: str | None = None,
        **options: Unpack[JudgeOptions],
    ) -> Judgement:
        """Judges `code`, `sources` or `outputs`. Given a Problem and not its name, it also checks the tests used."""
        return self._link.drive(self._daemon.judge(problem, dict(options, language=language, code=code)))

    def grade(self, tests: WorkTests, snapshot: str | Snapshot, **options: Unpack[JudgeOptions]) -> Judgement:
        """Grades an agent's work. The work runs beside the tests, and can forge what their process can."""
        return self._link.drive(self._daemon.judge(tests, dict(options, snapshot=snapshot)))

    def exam(
        self, name: str, language: str | None = None, code: str | None = None, **options: Unpack[ExamOptions]
    ) -> ExamResult:
        """Runs the code as the controller in an exam."""
        return self._link.drive(self._daemon.exam(name, dict(options, language=language, code=code)))

    def close(self) -> None:
        """Stops a private daemon, once it has saved the sessions with `persist`. Sessions in any other stay alive."""
        if not self._link.http.is_closed:
            self._link.drive(self._daemon.snapshots.sweep(64))
        self._link.http.close()
        if self._daemon.private:
            self._daemon.private.stop()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Session:
    """Keeps its files and variables, so earlier code can affect later code. A path is in /box, or absolute."""

    def __init__(self, client: Client, chain: Chain) -> None:
        # The client holds the private daemon, which stops when nothing holds it.
        self._client, self._link, self._chain = client, client._link, chain
        self.id, self.tier = chain.id, chain.tier

    def run(self, language: str | None = None, code: str | None = None, **options: Unpack[CellOptions]) -> Result:
        """Runs a cell in a kept interpreter, or a program beside it."""
        return self._link.drive(self._chain.run(dict(options, language=language, code=code)))

    def stream(
        self, language: str | None = None, code: str | None = None, **options: Unpack[CellOptions]
    ) -> Generator[Event, None, None]:
        """Yields output and displays as they come, and the Result last. Closing the generator interrupts the cell."""
        return _events(self._link, self._chain.begin(dict(options, language=language, code=code)))

    def info(self) -> SessionInfo:
        return self._link.drive(self._chain.info())

    def changes(self) -> list[FileChange]:
        """How /box differs from the workspace or snapshot that the session started with."""
        return self._link.drive(self._chain.changes())

    def snapshot(self, min_kept: Kept | None = None, name: str | None = None) -> Snapshot:
        """Saves as much as the provider can, and nothing if that is less than `min_kept`. The session goes on."""
        return self._link.drive(self._chain.snapshot(min_kept, name))

    def fork(self, **options: Unpack[ForkOptions]) -> Session:
        """A new session in this one's state, with its owner, grants, networks and limits, and at least its tier."""
        return self.forks(1, **options)[0]

    def forks(self, count: int, **options: Unpack[ForkOptions]) -> list[Session]:
        """So many forks of one snapshot, or after an error none."""
        return [Session(self._client, chain) for chain in self._link.drive(self._chain.fork(count, options))]

    def pause(self) -> SessionInfo:
        """Saves the session and destroys its sandbox. Its next call resumes it."""
        return self._link.drive(self._chain.pause())

    def set_lifetime(self, lifetime_ms: float) -> SessionInfo:
        """Makes the session end so long from now, within the operator's ceiling."""
        return self._link.drive(self._chain.set_lifetime(lifetime_ms))

    def reset(
        self, name: str, *, cwd: str | None = None, env: Mapping[str, str] | None = None, secrets: Sequence[str] = ()
    ) -> None:
        """Ends an interpreter, and says how the next of its name starts. The default ones: "python", "javascript".

        `secrets` names those of `env` that a snapshot or a pause leaves out, unless it keeps memory.
        """
        self._link.drive(self._chain.reset(name, cwd, env, secrets))

    def write_file(self, path: str, content: Content, *, executable: bool = False) -> None:
        """Creates or replaces a file, and makes its directories. All but text and bytes is streamed."""
        self._link.drive(self._chain.write_file(path, content, executable))

    def read_file(self, path: str) -> bytes:
        return b"".join(self.stream_file(path))

    def stream_file(self, path: str) -> Generator[bytes, None, None]:
        with self._link.open(self._chain.read_file(path)) as (_, chunks):
            yield from chunks

    def list_files(self, path: str = ".") -> list[FileInfo]:
        return self._link.drive(self._chain.list_files(path))

    def stat(self, path: str) -> FileInfo:
        """Describes a file, a directory, or a link itself."""
        return self._link.drive(self._chain.stat(path))

    def make_dir(self, path: str) -> None:
        """Makes a directory, and its parents."""
        self._link.drive(self._chain.make_dir(path))

    def move(self, path: str, to: str) -> None:
        """Renames a file or a directory, and makes the new name's parents."""
        self._link.drive(self._chain.move(path, to))

    def copy_in(self, source: Folder, path: str = ".", *, exclude: Exclude = None) -> Copied:
        """Copies what a local directory holds into `path`. Links are not followed: see the result's `skipped`."""
        return self._link.drive(CopyIn(self._chain, path, source, exclude).walk())

    def copy_out(
        self, path: str, target: Folder, *, exclude: Exclude = None, max_bytes: int = 1 << 30, max_entries: int = 100000
    ) -> Copied:
        """Copies what `path` holds into a local directory, replacing files. See the result's `skipped`."""
        return self._link.drive(CopyOut(self._chain, path, target, exclude).within(max_bytes, max_entries))

    def remove(self, path: str) -> None:
        """Deletes a file, or a directory with all that it holds."""
        self._link.drive(self._chain.remove(path))

    def start(self, language: str | None = None, code: str | None = None, **options: Unpack[StartOptions]) -> Process:
        """Starts a program in the background."""
        return self._link.drive(self._chain.start(dict(options, language=language, code=code)))

    def spawn(self, language: str | None = None, code: str | None = None, **options: Unpack[RunOptions]) -> Handle:
        """Starts an interactive program in the background, and attaches to it."""
        return self.attach(self.start(language, code, **options, interactive=True)["id"])

    def attach(self, id: int) -> Handle:
        """Both ends of a background program."""
        return Handle(self._link, self._chain, id)

    def processes(self) -> list[Process]:
        return self._link.drive(self._chain.processes())

    def read_process(self, id: int) -> Process:
        """A background program's state, and its output since the last read."""
        return self._link.drive(self._chain.read_process(id))

    def signal(self, id: int, signal: int) -> None:
        """Sends a signal, by its Linux number."""
        self._link.drive(self._chain.signal(id, signal))

    def watch(self, path: str = ".", *, recursive: bool = False) -> Watcher:
        """Follows a directory from now on, and if `recursive`, all beneath it."""
        return Watcher(self._link, self._chain.watch(path, recursive))

    def dial(self, port: int) -> Socket:
        """Connects to a TCP port on the sandbox's loopback. The session is not idle until that is closed."""
        return Socket(self._link, self._chain.connection(port))

    def forward(self, port: int, local_port: int = 0, host: str = "127.0.0.1") -> Forwarder:
        """Listens here for connections to a port, until it is closed. A `local_port` of 0 picks one."""
        return Forwarder(self._link, self._chain.connection(port), host, local_port)

    def link(self, port: int, lifetime_ms: float | None = None) -> PortLink:
        """A URL by which a browser reaches the HTTP server on a port, by default for an hour."""
        return self._link.drive(self._chain.link(port, lifetime_ms))

    def receipts(self) -> list[Json]:
        """The chain so far."""
        return self._link.drive(self._chain.receipts())

    def close(self) -> Json:
        """Destroys the sandbox, and returns the receipt that ends the chain."""
        return self._link.drive(self._chain.close())

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        """A session with `persist` outlasts the block. Only close() ends it."""
        if not self._chain.persist:
            self.close()
