"""A writable session that runs commands as `docker exec` does, for the harnesses that expect a container."""

from __future__ import annotations

import asyncio
import functools
import hashlib
import io
import re
import secrets
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any
from weakref import WeakKeyDictionary

from ._async_client import AsyncClient, AsyncSession
from ._handle import AsyncHandle
from ._private import PrivateDaemon, binary, not_started
from ._wire import refuse
from .errors import BrigError, InvalidRequestError, NotFoundError
from .types import Limits, Tier

HOUR_MS = 3_600_000
# For brig's own commands, which root may run: no directory that the code can write to, and errors in English.
PLAIN = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C"}
WRITE = 'case $1 in */*) mkdir -p -- "${1%/*}/" || exit;; esac; cat >"$1"'

# $0 marks the command's end in both streams, which a server that it has started may hold open.
_RUN = '(exec "$@"); printf "%s%03d" "$0" $?; printf "%s000" "$0" >&2'
# Arguments that a request has no room for come as the first line of stdin.
_READ_ARGUMENTS = "IFS= read -r brig_line; brig_n='\n'; eval \"set -- $brig_line\"; "
_ARGUMENT_BYTES = 32 << 10
_CHUNK_BYTES = 4 << 20

_daemon = functools.cache(PrivateDaemon)  # one for the process, so that all sandboxes share its account of the machine
_building: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, asyncio.Lock]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Place:
    """Where sandboxes run: on a private daemon with `provider`, or else at BRIG_URL."""

    provider: str | None
    config: str | None
    min_tier: Tier | None

    def client(self) -> AsyncClient:
        if not self.provider:
            return AsyncClient(config=self.config, min_tier=self.min_tier)
        daemon = _daemon(self.provider, self.config)
        return AsyncClient(daemon.url, daemon.token, public_key=daemon.public_key, min_tier=self.min_tier)

    async def build(self, dockerfile: str, context: Path, networks: Sequence[str], *, fresh: bool = False) -> str:
        """Builds an image in this machine's store, and returns its name."""
        name = "harness-" + hashlib.sha256(f"{context.resolve()}\0{dockerfile}".encode()).hexdigest()[:20]
        flags = {"provider": self.provider, "config": self.config, "min-tier": self.min_tier, "name": name, "file": "-"}
        argv = [binary(), "image", "build", str(context.resolve()), *(f"--{k}={v}" for k, v in flags.items() if v)]
        argv += [f"--network={network}" for network in networks] + ["--no-cache"] * fresh
        async with _building.setdefault(asyncio.get_running_loop(), {}).setdefault(name, asyncio.Lock()):
            pipe = asyncio.subprocess.PIPE
            try:
                process = await asyncio.create_subprocess_exec(*argv, stdin=pipe, stdout=pipe, stderr=pipe)
            except OSError as cause:
                raise not_started(argv[0], cause) from cause
            try:
                _, log = await process.communicate(dockerfile.encode())
            finally:
                with suppress(ProcessLookupError):
                    process.terminate()
        if process.returncode:
            raise InvalidRequestError(f"the image of {context} was not built:\n{log[-4000:].decode(errors='replace')}")
        return name


def user_of(dockerfile: str) -> str:
    """The USER of a Dockerfile's last stage, which an image does not apply by itself."""
    text = re.sub(r"(?m)^[ \t]*#.*\n", "", dockerfile.replace("\r\n", "\n"))
    text = re.sub(r"\\[ \t]*\n", "", text)
    text = re.sub(r"""(?ms)<<-?["']?(\w+)["']?[^\n]*\n.*?^\t*\1$""", "", text)
    user, stage, stages = "root", "", dict[str, str]()
    for instruction, rest in re.findall(r"(?im)^[ \t]*(FROM|USER)[ \t]+(\S.*)$", text):
        if instruction.upper() == "USER":
            user = rest.strip().strip("\"'")
        else:
            words = [word for word in rest.lower().split() if not word.startswith("--")] or [""]
            user, stage = stages.get(words[0], "root"), words[2] if len(words) > 2 else ""
        stages[stage] = user
    if "$" in user:
        raise refuse(f"the Dockerfile's USER is {user}, and brig does not expand it here: give the option user")
    return user


@dataclass
class Stream:
    """The end of what a command wrote to one stream."""

    keep: int
    data: bytearray = field(default_factory=bytearray)
    code: int | None = None

    def add(self, chunk: bytes, mark: bytes) -> None:
        if self.code is not None:
            return
        start, trailer = max(0, len(self.data) - len(mark) - 3), len(mark) + 3
        self.data += chunk
        if found := re.compile(mark + rb"(\d{3})").search(self.data, start):
            self.code, trailer = int(found[1]), 0
            del self.data[found.start() :]
        if (over := len(self.data) - self.keep - trailer) > 0:
            del self.data[:over]

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


@dataclass
class Outcome:
    """`code` is None after a timeout."""

    code: int | None
    stdout: Stream
    stderr: Stream


class Machine:
    def __init__(self, client: AsyncClient, session: AsyncSession) -> None:
        self._client, self.session = client, session
        self._draining: set[asyncio.Task[None]] = set()

    @classmethod
    async def open(
        cls, place: Place, image: str | None, networks: Sequence[str], limits: Limits, lifetime_ms: float
    ) -> Machine:
        client = place.client()
        try:
            most = (await client.info())["max_limits"]
            usual: Limits = {
                "memory_bytes": min(2 << 30, most["memory_bytes"]),
                "processes": min(1024, most["processes"]),
            }
            session = await client.open_session(
                image=image,
                writable=True,
                networks=list(networks),
                limits=usual | limits,
                idle_ms=min(HOUR_MS, lifetime_ms),
                lifetime_ms=lifetime_ms,
            )
        except BaseException:
            await client.close()
            raise
        return cls(client, session)

    async def close(self) -> None:
        try:
            with suppress(NotFoundError):
                await self.session.close()
        finally:
            for task in self._draining:
                task.cancel()
            await asyncio.gather(*self._draining, return_exceptions=True)
            await self._client.close()

    async def exec(
        self,
        argv: Sequence[str],
        *,
        keep: int,
        stdin: bytes | IO[bytes] = b"",
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout: float | None = None,
    ) -> Outcome:
        """Commands may overlap. One that times out or is cancelled is killed, with all that it has started."""
        mark, script, line = secrets.token_hex(16), _RUN, ""
        if sum(len(word.encode()) + 9 for word in argv) > _ARGUMENT_BYTES:
            script, line, argv = _READ_ARGUMENTS + _RUN, shlex.join(argv).replace("\n", "'\"$brig_n\"'") + "\n", []
        options: dict[str, Any] = {"cwd": cwd, "env": env, "user": user, "stdin": line}
        outcome = Outcome(None, Stream(keep), Stream(keep))
        try:
            handle = await self.session.spawn(
                argv=["/bin/sh", "-c", script, mark, *argv], **{name: value for name, value in options.items() if value}
            )
        except InvalidRequestError as error:  # such as a directory or a user that is not there
            outcome.code = 126
            outcome.stderr.data += error.detail.encode()
            return outcome
        feeding = asyncio.create_task(_feed(handle, io.BytesIO(stdin) if isinstance(stdin, bytes) else stdin))
        try:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(_follow(handle, mark.encode(), outcome), timeout)
            if feeding.done():
                feeding.result()
        finally:
            feeding.cancel()
            task = asyncio.create_task(_drain(handle))
            self._draining.add(task)
            task.add_done_callback(self._draining.discard)
            if outcome.code is None:
                await asyncio.shield(_kill(handle))
        return outcome


async def _feed(handle: AsyncHandle, source: IO[bytes]) -> None:
    try:
        while chunk := source.read(_CHUNK_BYTES):
            await handle.write(chunk)
        await handle.close_stdin()
    except (InvalidRequestError, NotFoundError):
        pass  # it has ended, or has closed its input
    except Exception:
        await _kill(handle)  # or it would wait for the rest
        raise


async def _follow(handle: AsyncHandle, mark: bytes, outcome: Outcome) -> None:
    async for output in handle:
        (outcome.stdout if output.stream == "stdout" else outcome.stderr).add(output.data, mark)
        if outcome.stdout.code is not None and outcome.stderr.code is not None:
            outcome.code = outcome.stdout.code
            return
    outcome.code = (await handle.wait())["exit_code"]  # the shell itself was killed


async def _drain(handle: AsyncHandle) -> None:
    """What a command has left running would stop once its output was unread."""
    with suppress(BrigError):
        async with handle:
            async for _ in handle:
                pass


async def _kill(handle: AsyncHandle) -> None:
    with suppress(BrigError):
        await handle.signal(9)
