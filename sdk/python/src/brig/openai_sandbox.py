"""A sandbox client for the OpenAI Agents SDK's SandboxAgent."""

from __future__ import annotations

import asyncio
import io
import shlex
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal, cast

from agents.sandbox.errors import (
    ExecTimeoutError,
    PtySessionNotFoundError,
    WorkspaceArchiveReadError,
    WorkspaceArchiveWriteError,
    WorkspaceReadNotFoundError,
)
from agents.sandbox.manifest import Manifest
from agents.sandbox.session.base_sandbox_session import BaseSandboxSession
from agents.sandbox.session.pty_types import PtyExecUpdate, clamp_pty_yield_time_ms, truncate_text_by_tokens
from agents.sandbox.session.sandbox_client import BaseSandboxClient
from agents.sandbox.session.sandbox_session import SandboxSession
from agents.sandbox.session.sandbox_session_state import SandboxSessionState
from agents.sandbox.session.tar_workspace import shell_tar_exclude_args
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.snapshot import SnapshotBase, SnapshotSpec, resolve_snapshot
from agents.sandbox.types import ExecResult, User

from . import _sandbox
from ._async_client import AsyncClient, AsyncSession
from ._wire import refuse
from .errors import NotFoundError
from .types import SessionInfo, SessionOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


class BrigSandboxState(SandboxSessionState):
    """Names a session and grants nothing: the client that resumes it sets the owner, the floor and the rest."""

    type: Literal["brig"] = "brig"
    brig_session: str = ""


def _only_user(user: object) -> None:
    if user:
        raise refuse("brig's sandbox client has one user: leave out run_as, and the manifest's users and groups")


def _update(id: int | None, output: str, exit_code: int | None, max_tokens: int | None) -> PtyExecUpdate:
    text, count = truncate_text_by_tokens(output, max_tokens)
    return PtyExecUpdate(process_id=id, output=text.encode(), exit_code=exit_code, original_token_count=count)


class _Session(BaseSandboxSession):
    state: BrigSandboxState

    def __init__(self, state: BrigSandboxState, session: AsyncSession, info: SessionInfo) -> None:
        self.state, self._session, self._info = state, session, info
        self._terminals: set[int] = set()

    async def _prepare_backend_workspace(self) -> None:
        if _sandbox.absolute(self.state.manifest.root) != "/box":
            await self._session.make_dir(self.state.manifest.root)

    async def _shutdown_backend(self) -> None:
        with suppress(NotFoundError):
            await (self._session.pause() if self._info["persist"] else self._session.close())

    async def running(self) -> bool:
        try:
            return (await self._session.info())["state"] != "ended"
        except NotFoundError:
            return False

    def _prepare_exec_command(
        self, *command: str | Path, shell: bool | list[str], user: str | User | None
    ) -> list[str]:
        _only_user(user)
        return super()._prepare_exec_command(*command, shell=shell, user=None)

    async def _exec_internal(self, *command: str | Path, timeout: float | None = None) -> ExecResult:
        manifest, limits = self.state.manifest, _sandbox.within(self._info["limits"], timeout)
        env = await manifest.environment.resolve()
        argv = [str(word) for word in command]
        result = await self._session.run(argv=argv, cwd=manifest.root, env=env, limits=limits)
        # The framework reports its own timeout, which would be untrue where the session's came first.
        if result.status == "wall_limit" and timeout and timeout * 1000 <= self._info["limits"]["wall_ms"]:
            raise ExecTimeoutError(command=command, timeout_s=timeout)
        stderr = result.stderr_bytes + _sandbox.notes(result).encode()
        return ExecResult(stdout=result.stdout_bytes, stderr=stderr, exit_code=_sandbox.exit_code(result))

    def supports_pty(self) -> bool:
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> PtyExecUpdate:
        """Without a terminal a command runs to its end, so that a receipt covers its output."""
        if not tty:
            result = await self.exec(*command, timeout=timeout, shell=shell, user=user)
            output = b"\n".join(filter(None, (result.stdout, result.stderr))).decode(errors="replace")
            return _update(None, output, result.exit_code, max_output_tokens)
        manifest, limits = self.state.manifest, self._info["limits"]
        process = await self._session.start(
            argv=self._prepare_exec_command(*command, shell=shell, user=user),
            cwd=manifest.root,
            env=await manifest.environment.resolve(),
            limits={**_sandbox.within(limits, timeout), "cpu_ms": limits["cpu_ms"]},
            terminal={"cols": 80, "rows": 24},
        )
        self._terminals.add(process["id"])
        return await self._watch(process["id"], 10 if yield_time_s is None else yield_time_s, max_output_tokens)

    async def pty_write_stdin(
        self, *, session_id: int, chars: str, yield_time_s: float | None = None, max_output_tokens: int | None = None
    ) -> PtyExecUpdate:
        if session_id not in self._terminals:
            raise PtySessionNotFoundError(session_id=session_id)
        if chars and any(p["id"] == session_id and p["running"] for p in await self._session.processes()):
            await self._session.attach(session_id).write(chars)
        return await self._watch(session_id, yield_time_s or 0, max_output_tokens)

    async def _watch(self, id: int, seconds: float, max_tokens: int | None) -> PtyExecUpdate:
        output, end = "", time.monotonic() + clamp_pty_yield_time_ms(int(seconds * 1000)) / 1000
        while True:
            state = await self._session.read_process(id)
            if state["dropped_bytes"]:
                output += "\n[brig: output was dropped]\n"
            output += state["stdout"]
            if not state["running"]:
                self._terminals.discard(id)
                return _update(None, output, state["exit_code"], max_tokens)
            if time.monotonic() >= end or len(output) >= 1 << 20:
                return _update(id, output, None, max_tokens)
            await asyncio.sleep(0.05)

    async def pty_terminate_all(self) -> None:
        terminals, self._terminals = self._terminals, set()
        with suppress(NotFoundError):
            for process in await self._session.processes() if terminals else []:
                if process["id"] in terminals and process["running"]:
                    await self._session.signal(process["id"], 9)

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        _only_user(user)
        inside = (await self._validate_path_access(path)).as_posix()
        try:
            with _sandbox.os_errors(inside):
                return io.BytesIO(await self._session.read_file(inside))
        except FileNotFoundError as error:
            raise WorkspaceReadNotFoundError(path=path, cause=error) from error
        except OSError as error:
            raise WorkspaceArchiveReadError(path=path, cause=error) from error

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        _only_user(user)
        inside = (await self._validate_path_access(path, for_write=True)).as_posix()
        stream = cast(IO[bytes], coerce_write_payload(path=path, data=data).stream)
        try:
            with _sandbox.os_errors(inside):
                await self._session.write_file(inside, iter(lambda: stream.read(1 << 18), b""))
        except OSError as error:
            raise WorkspaceArchiveWriteError(path=path, cause=error) from error

    async def persist_workspace(self) -> io.IOBase:
        root = self.state.manifest.root
        excluded = shlex.split(" ".join(shell_tar_exclude_args(self._persist_workspace_skip_relpaths())))
        # The sandbox writes the archive, and must not fill this machine's disk with it.
        room, archive = 2 * self._info["limits"]["disk_bytes"], tempfile.TemporaryFile()
        try:
            limits = _sandbox.within(self._info["limits"], float("inf"))
            argv = ["tar", *excluded, "-cf", "-", "."]
            async with await self._session.spawn(argv=argv, cwd=root, limits=limits) as tar:
                await tar.close_stdin()
                said = b""
                async for output in tar:
                    if output.stream == "stderr":
                        said = (said + output.data)[-2000:]
                    elif archive.write(output.data) and archive.tell() > room:
                        await tar.signal(9)
                        raise WorkspaceArchiveReadError(path=Path(root), context={"reason": f"over {room} bytes"})
                if (await tar.wait())["exit_code"]:
                    raise WorkspaceArchiveReadError(path=Path(root), context={"stderr": said.decode(errors="replace")})
        except BaseException:
            archive.close()
            raise
        archive.seek(0)
        return cast(io.IOBase, archive)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        root = self.state.manifest.root
        result = await self._session.run(argv=["tar", "-xf", "-"], cwd=root, stdin=cast(IO[bytes], data))
        if result.status != "ok":
            said = result.stderr + _sandbox.notes(result)
            raise WorkspaceArchiveWriteError(path=Path(root), context={"stderr": said})


class BrigSandboxClient(BaseSandboxClient[None]):
    """Opens each of the framework's sessions with these options. The default floor is "container"."""

    backend_id = "brig"
    supports_default_options = True

    def __init__(self, client: AsyncClient, **options: Unpack[SessionOptions]) -> None:
        self._client, self._options = client, _sandbox.terms(options)

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: None = None,
    ) -> SandboxSession:
        if options is not None:
            raise refuse("give the options to BrigSandboxClient, and none to the run")
        manifest, id = self._validate_manifest_for_create(manifest or Manifest()), uuid.uuid4()
        if manifest.root == Manifest.model_fields["root"].default:
            manifest = manifest.model_copy(update={"root": "/box"}, deep=True)
        return await self._open(
            BrigSandboxState(session_id=id, manifest=manifest, snapshot=resolve_snapshot(snapshot, str(id)))
        )

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        """Finds the session if it is live or paused. Otherwise the framework fills a new one from its snapshot."""
        if not isinstance(state, BrigSandboxState):
            raise TypeError(f"this state is of the {state.type!r} sandbox, and not of brig's")
        state.assert_path_grants_rebound()
        return await self._open(state)

    async def _open(self, state: BrigSandboxState) -> SandboxSession:
        _only_user(state.manifest.users or state.manifest.groups)
        if any(grant.host_path for grant in state.manifest.extra_path_grants):
            raise refuse("brig mounts no host_path: use a LocalDir entry, or the workspace option")
        # By its key, so that the daemon refuses a session that was opened on other terms.
        options: SessionOptions = {**self._options, "key": f"openai-agents/{state.session_id}"}
        session = await self._client.open_session(**options)
        inner = _Session(state, session, await session.info())
        inner._set_start_state_preserved(session.id == state.brig_session)
        if session.id != state.brig_session:
            state.brig_session, state.workspace_root_ready = session.id, False
        return self._wrap_session(inner)

    async def delete(self, session: SandboxSession) -> SandboxSession:
        if not isinstance(session._inner, _Session):
            raise TypeError("this session is not brig's")
        with suppress(NotFoundError):
            await session._inner._session.close()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, BrigSandboxState)
