"""The blocking client. _async_client.py has the same methods."""

from __future__ import annotations

import os
from collections.abc import Generator
from contextlib import closing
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


def _events(link: _http.Sync, run: Run) -> Generator[Event, None, None]:
    with closing(link.events(run.streamed())) as events:
        for name, data in events:
            yield run.event(name, data)


class Client:
    """Calls a brig daemon, and returns only what its receipts bear out.

    `url`, `token` and `public_key` default to BRIG_URL, BRIG_TOKEN and BRIG_PUBLIC_KEY. With `provider` (and
    `config`, a file) it starts a private daemon instead, which close() stops. `min_tier` is the floor of every call.
    """

    def __init__(self, url: str | None = None, token: str | None = None, **options: Unpack[ClientOptions]) -> None:
        self._daemon = Daemon(url, token, **options)
        self._link = _http.Sync(*self._daemon.link)

    @property
    def pinned(self) -> bool:
        """False where receipts are checked with a key that the daemon itself supplies."""
        return self._daemon.pinned

    def info(self) -> Info:
        """The providers, languages, grants and limits that this caller has."""
        return self._link.drive(self._daemon.info())

    def run(self, language: str | None = None, code: str | None = None, **options: Unpack[RunOptions]) -> Result:
        """Runs code, or `argv`, in a fresh sandbox."""
        return self._link.drive(self._daemon.run(dict(options, language=language, code=code)))

    def stream(
        self, language: str | None = None, code: str | None = None, **options: Unpack[RunOptions]
    ) -> Generator[Event, None, None]:
        """Yields output as it comes, and the Result last. Closing the generator stops the run."""
        run = self._link.drive(self._daemon.begin(dict(options, language=language, code=code)))
        yield from _events(self._link, run)

    def open_session(self, **options: Unpack[SessionOptions]) -> Session:
        """Starts a sandbox that keeps its state, or finds the live one of this `owner` and `key`."""
        return Session(self, self._link.drive(self._daemon.open_session(options)))

    def session(self, id: str, owner: str | None = None) -> Session:
        """Finds a session by its id."""
        return Session(self, self._link.drive(self._daemon.session(id, owner)))

    def put_problem(self, name: str, source: bytes | str | os.PathLike[str]) -> Problem:
        """Stores a problem, from its folder or from a zip, tar or tar.gz."""
        return self._link.drive(self._daemon.put_problem(name, source))

    def problems(self) -> list[str]:
        return self._link.drive(self._daemon.problems())

    def delete_problem(self, name: str) -> None:
        self._link.drive(self._daemon.delete_problem(name))

    def judge(self, problem: str | Problem, language: str, code: str, **options: Unpack[JudgeOptions]) -> Judgement:
        """Judges a solution. Given a Problem and not its name, it also checks which tests were used."""
        return self._link.drive(self._daemon.judge(problem, dict(options, language=language, code=code)))

    def exam(
        self, name: str, language: str | None = None, code: str | None = None, **options: Unpack[ExamOptions]
    ) -> ExamResult:
        """Runs the code as the controller in an exam."""
        return self._link.drive(self._daemon.exam(name, dict(options, language=language, code=code)))

    def close(self) -> None:
        """Stops a private daemon. Sessions in any other stay alive."""
        self._link.http.close()
        if self._daemon.private:
            self._daemon.private.stop()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Session:
    """A sandbox that keeps its files and variables. Earlier code can affect later code. Paths are relative to /box."""

    def __init__(self, client: Client, chain: Chain) -> None:
        # The client holds the private daemon, which stops when nothing holds it.
        self._client, self._link, self._chain = client, client._link, chain
        self.id, self.tier = chain.id, chain.tier

    def run(self, language: str | None = None, code: str | None = None, **options: Unpack[RunOptions]) -> Result:
        """Runs a cell in a kept interpreter, or a program beside it."""
        return self._link.drive(self._chain.run(dict(options, language=language, code=code)))

    def stream(
        self, language: str | None = None, code: str | None = None, **options: Unpack[RunOptions]
    ) -> Generator[Event, None, None]:
        """Yields output and displays as they come, and the Result last. Closing the generator interrupts the cell."""
        return _events(self._link, self._chain.begin(dict(options, language=language, code=code)))

    def write_file(self, path: str, content: Content) -> None:
        """Creates or replaces a file, from text, bytes or an open binary file, which is streamed."""
        self._link.drive(self._chain.write_file(path, content))

    def read_file(self, path: str) -> bytes:
        return b"".join(self.stream_file(path))

    def stream_file(self, path: str) -> Generator[bytes, None, None]:
        with self._link.open(self._chain.file("GET", path, "?type=file")) as reply:
            yield from reply.iter_bytes()

    def list_files(self, path: str = ".") -> list[FileInfo]:
        return self._link.drive(self._chain.list_files(path))

    def remove(self, path: str) -> None:
        """Deletes a file, or a directory with all that it holds."""
        self._link.drive(self._chain.remove(path))

    def start(self, language: str | None = None, code: str | None = None, **options: Unpack[RunOptions]) -> Process:
        """Starts a program in the background."""
        return self._link.drive(self._chain.start(dict(options, language=language, code=code)))

    def processes(self) -> list[Process]:
        return self._link.drive(self._chain.processes())

    def read_process(self, id: int) -> Process:
        """A background program's state, and its output since the last read."""
        return self._link.drive(self._chain.read_process(id))

    def signal(self, id: int, signal: int) -> None:
        """Sends a signal, by its Linux number."""
        self._link.drive(self._chain.signal(id, signal))

    def receipts(self) -> list[Json]:
        """The chain so far."""
        return self._link.drive(self._chain.receipts())

    def close(self) -> Json:
        """Destroys the sandbox, and returns the receipt that ends the chain."""
        return self._link.drive(self._chain.close())

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
