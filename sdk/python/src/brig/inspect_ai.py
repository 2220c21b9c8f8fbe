"""The sandbox "brig" for Inspect: `Task(..., sandbox=("brig", BrigConfig(provider="native")))`."""

from __future__ import annotations

import errno
import os
import posixpath
from pathlib import Path
from typing import Any, Literal, cast, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from pydantic import BaseModel

from ._machine import HOUR_MS, PLAIN, WRITE, Machine, Outcome, Place, user_of
from ._wire import refuse
from .errors import UnsupportedError
from .types import Limits, Tier

_FILE_SECONDS = 600  # a FIFO would otherwise hold the sample for ever
_FILE_ERRORS = {
    "Permission denied": errno.EACCES,
    "Read-only file system": errno.EACCES,
    "Is a directory": errno.EISDIR,
    "No such file or directory": errno.ENOENT,
    "Not a directory": errno.ENOENT,
}


class BrigConfig(BaseModel, frozen=True, extra="forbid"):
    """With `provider` (and `config`, a file) the samples run on a private daemon, and otherwise at BRIG_URL."""

    provider: str | None = None
    config: str | None = None
    min_tier: Tier | None = None
    image: str | None = None
    dockerfile: str | None = None
    user: str | None = None
    networks: tuple[str, ...] = ()
    build_networks: tuple[str, ...] = ("packages",)
    memory_bytes: int | None = None
    disk_bytes: int | None = None
    lifetime_ms: float = 24 * HOUR_MS


def _settings(config: SandboxEnvironmentConfigType | None) -> BrigConfig:
    if config is None:
        return BrigConfig()
    if isinstance(config, str) and not config.lower().endswith((".yaml", ".yml")):
        return BrigConfig(dockerfile=config)
    if not isinstance(config, BrigConfig):
        raise refuse("brig runs one sandbox for a sample, and reads no compose file: give a Dockerfile or a BrigConfig")
    if config.image and config.dockerfile:
        raise refuse("give an image or a dockerfile, and not both")
    return config


@sandboxenv(name="brig")
class BrigSandbox(SandboxEnvironment):
    """A writable session for each sample."""

    _images: dict[BrigConfig, tuple[str | None, str | None]] = {}

    def __init__(self, machine: Machine, user: str | None, directory: str) -> None:
        super().__init__()
        self._machine, self._user, self._directory = machine, user, directory

    @classmethod
    def config_files(cls) -> list[str]:
        return ["Dockerfile"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return BrigConfig(**config)

    @classmethod
    def default_concurrency(cls) -> int | None:
        return min(64, 2 * (os.cpu_count() or 1))

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        c = _settings(config)
        image, user = c.image, c.user or ("root" if c.image else None)
        if c.dockerfile:
            path = Path(c.dockerfile)
            text = path.read_text("utf-8-sig")
            user = c.user or user_of(text)
            image = await Place(c.provider, c.config, c.min_tier).build(text, path.parent, c.build_networks)
        cls._images[c] = image, user

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        if (c := _settings(config)) not in cls._images:
            await cls.task_init(task_name, config)
        image, user = cls._images[c]
        limits = cast(Limits, c.model_dump(include={"memory_bytes", "disk_bytes"}, exclude_none=True))
        machine = await Machine.open(Place(c.provider, c.config, c.min_tier), image, c.networks, limits, c.lifetime_ms)
        try:
            where = await machine.exec(["/bin/sh", "-c", "pwd"], user=user, keep=4096)
            if where.code != 0:
                raise refuse(f"/bin/sh does not run in the sandbox: {where.stderr.text}")
        except BaseException:
            await machine.close()
            raise
        return {"default": cls(machine, user, where.stdout.text.removesuffix("\n"))}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(BrigSandbox)._machine.close()

    async def _run(self, argv: list[str], data: str | bytes | None, user: str | None, **options: Any) -> Outcome:
        stdin = data.encode() if isinstance(data, str) else data or b""
        try:
            outcome = await self._machine.exec(argv, stdin=stdin, user=user or self._user, **options)
        except UnsupportedError as error:
            if user:
                raise SandboxUserUnsupportedError(str(error)) from error
            raise
        if outcome.code is None:
            said = outcome.stdout.text + outcome.stderr.text
            raise SandboxTimeoutError(f"the command timed out after {options['timeout']} s", said, reason="command")
        return outcome

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        cwd = posixpath.normpath(posixpath.join(self._directory, cwd or "."))
        keep = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        done = await self._run(cmd, input, user, cwd=cwd, env=env, timeout=timeout, keep=keep)
        stderr = done.stderr.text
        if done.code == 126 and f"{cmd[0]}: Permission denied" in stderr:
            raise PermissionError(errno.EACCES, "Permission denied", cmd[0])
        return ExecResult(done.code == 0, done.code or 0, done.stdout.text, stderr)

    async def _on_file(self, script: str, file: str, data: str | bytes, user: str | None, keep: int) -> Outcome:
        """A command, since the session's own calls on files pass over a user's rights."""
        argv = ["/bin/sh", "-c", script, "sh", posixpath.join(self._directory, file)]
        done = await self._run(argv, data, user, env=PLAIN, timeout=_FILE_SECONDS, keep=max(keep, 8192))
        if done.code != 0:
            said = done.stderr.text.strip()
            number = _FILE_ERRORS.get(said.rpartition(": ")[2], errno.EIO)
            raise OSError(number, said if number == errno.EIO else os.strerror(number), file)
        return done

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        await self._on_file(WRITE, file, contents, user, 0)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        most = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        data = (await self._on_file(f'head -c {most + 1} "$1"', file, b"", user, most + 1)).stdout.data
        if len(data) > most:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return data.decode() if text else bytes(data)
