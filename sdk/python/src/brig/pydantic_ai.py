"""A tool and a workspace for PydanticAI."""

from __future__ import annotations

import asyncio
import errno
import math
import posixpath
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

from pydantic_ai import BinaryContent, RunContext, Tool, ToolReturn
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

from . import _sandbox
from ._async_client import AsyncClient, AsyncSession
from .errors import BrigError, NotFoundError
from .tool import PARAMETERS, CodeTool, ToolOptions
from .types import FileInfo, Limits, SessionOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


def execute_code(**options: Unpack[ToolOptions]) -> Tool[Any]:
    """A function given as `owner` or `conversation` receives the RunContext."""
    tool = CodeTool(**options)

    async def run(context: RunContext[Any], /, **arguments: Any) -> ToolReturn:
        output = await tool.acall(arguments, context)
        images = [BinaryContent(image.data, media_type=image.mime) for image in output.images]
        return ToolReturn(output.text, content=images or None)

    return Tool.from_schema(run, tool.name, tool.description, dict(PARAMETERS), takes_ctx=True)


async def _ended(session: AsyncSession) -> bool:
    try:
        return (await session.info())["state"] == "ended"
    except NotFoundError:
        return True


class BrigWorkspaceBackend:
    """A session that is opened on first use, or the one that `ref` names. The default floor is "container"."""

    def __init__(self, client: AsyncClient, ref: WorkspaceRef | None = None, **options: Unpack[SessionOptions]) -> None:
        self._client, self._ref, self._options = client, ref, _sandbox.terms(options)
        self._opening: asyncio.Future[AsyncSession] | None = None
        self._limits: Limits = {}

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._ref

    async def session(self) -> AsyncSession:
        """The session, to pause, snapshot or close. A run's end leaves it open."""
        opening = self._opening
        if not opening or (opening.done() and (opening.cancelled() or opening.exception())):
            opening = self._opening = asyncio.ensure_future(self._open())
        return await asyncio.shield(opening)  # a cancelled caller must not lose the ref

    async def _open(self) -> AsyncSession:
        id, _, key = self._ref.id.partition("/") if self._ref else ("", "", secrets.token_hex(16))
        gone = WorkspaceUnavailableError(f"brig's session {id!r} has ended, or is another owner's")
        if self._ref:
            try:
                if not id or await _ended(await self._client.session(id, self._options.get("owner"))):
                    raise gone
            except NotFoundError as error:
                raise gone from error
        # By its key, so that the daemon refuses a session that was opened on other terms.
        options: SessionOptions = {**self._options, "key": f"pydantic-ai/{key}"}
        session = await self._client.open_session(**options)
        if self._ref and session.id != id:
            if not (await session.receipts())[1:]:  # it is the one that this call opened
                await session.close()
            raise gone
        self._ref = WorkspaceRef(provider="brig", id=f"{session.id}/{key}")
        self._limits = (await session.info())["limits"]
        return session

    @asynccontextmanager
    async def _live(self) -> AsyncIterator[AsyncSession]:
        session = await self.session()
        try:
            yield session
        except (BrigError, OSError) as error:
            if await _ended(session):
                raise WorkspaceUnavailableError(f"brig's session {session.id!r} has ended") from error
            raise

    @asynccontextmanager
    async def _at(self, path: str) -> AsyncIterator[tuple[AsyncSession, str]]:
        async with self._live() as session:
            with _sandbox.os_errors(path):
                yield session, _sandbox.absolute(path)

    async def working_dir(self) -> str:
        async with self._at("/box") as (session, box):
            await session.stat(box)
            return box

    async def run(
        self,
        command: str | Sequence[str],
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("give a string with shell=True, or a list of words without it")
        if timeout is not None and not (math.isfinite(timeout) and timeout > 0):
            raise ValueError("timeout must be a number of seconds above zero, or None")
        argv = ["sh", "-c", command] if isinstance(command, str) else list(command)
        async with self._live() as session:
            result = await session.run(argv=argv, env=env or {}, limits=_sandbox.within(self._limits, timeout))
        if result.status != "ok" and await _ended(session):
            raise WorkspaceUnavailableError(f"brig's session {session.id!r} ended during the command")
        if result.status == "wall_limit":
            raise WorkspaceTimeoutError("the command ran out of time", stdout=result.stdout, stderr=result.stderr)
        if result.dropped_bytes:
            limit = self._limits["keep_bytes"]
            said = f"the command wrote more than keep_bytes, which is {limit}"
            raise WorkspaceOutputLimitError(said, limit=limit, stdout=result.stdout, stderr=result.stderr)
        stderr = result.stderr + _sandbox.notes(result)
        return CommandResult(exit_code=_sandbox.exit_code(result), stdout=result.stdout, stderr=stderr)

    async def read_bytes(self, path: str) -> bytes:
        async with self._at(path) as (session, inside):
            return await session.read_file(inside)

    async def write_bytes(self, path: str, data: bytes) -> None:
        async with self._at(path) as (session, inside):
            with suppress(NotFoundError):
                info = await session.stat(inside)
                # brig replaces a file, which its own mode does not prevent.
                if info["type"] == "file" and not info["mode"] & 0o200 and not await self._test("-w", inside):
                    raise OSError(errno.EACCES, "the file is not writable", path)
            await session.write_file(inside, data)

    async def _test(self, flag: str, path: str) -> bool:
        """Follows links, which brig's stat does not."""
        return (await self.run(["test", flag, path])).exit_code == 0

    async def _entry(self, path: str, info: FileInfo) -> FileEntry:
        is_dir = await self._test("-d", path) if info["type"] == "symlink" else info["type"] == "directory"
        size = info["size"] if info["type"] == "file" else None
        return FileEntry(name=posixpath.basename(path), path=path, is_dir=is_dir, size=size)

    async def stat(self, path: str) -> FileEntry:
        async with self._at(path) as (session, inside):
            info = await session.stat(inside)
        if info["type"] == "symlink" and not await self._test("-e", inside):
            raise OSError(errno.ENOENT, "the link leads nowhere", path)
        return await self._entry(inside, info)

    async def exists(self, path: str) -> bool:
        with suppress(FileNotFoundError, NotADirectoryError):
            await self.stat(path)
            return True
        return False

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        async with self._at(path) as (session, inside):
            listed = await session.list_files(inside)
        return [await self._entry(posixpath.join(inside, info["name"]), info) for info in listed]

    async def make_dir(self, path: str) -> None:
        try:
            async with self._at(path) as (session, inside):
                await (session.stat(inside) if inside == "/box" else session.make_dir(inside))
        except OSError as error:
            if await self.exists(path):
                raise OSError(errno.EEXIST, "a file has this name", path) from error
            raise

    async def remove(self, path: str) -> None:
        async with self._at(path) as (session, inside):
            parent, name = posixpath.split(inside)
            if not name.strip("/") or (name == "box" and not (await self.run(["test", parent, "-ef", "/"])).exit_code):
                raise ValueError(f"{path!r} is the working directory, or holds it")
            await session.remove(inside)

    async def move(self, src: str, dst: str) -> None:
        async with self._at(src) as (session, inside):
            await session.move(inside, _sandbox.absolute(dst))


class BrigWorkspace(AbstractCapability[Any]):
    """Gives a run a session as its workspace. A run that continues a message history gets that history's session."""

    def __init__(self, client: AsyncClient, **options: Unpack[SessionOptions]) -> None:
        self._client, self._options = client, _sandbox.terms(options)

    def get_workspace(self, ctx: RunContext[Any], *, ref: WorkspaceRef | None) -> BrigWorkspaceBackend | None:
        return None if ref and ref.provider != "brig" else BrigWorkspaceBackend(self._client, ref, **self._options)
