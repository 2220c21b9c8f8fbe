"""An environment for Harbor, with no Docker: `harbor run --env brig.harbor:BrigEnvironment --ek provider=native`."""

from __future__ import annotations

import asyncio
import os
import posixpath
import tarfile
import tempfile
from pathlib import Path
from typing import IO

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities, EnvironmentResourceCapabilities
from harbor.environments.options import EnvironmentOptions

from ._machine import HOUR_MS, PLAIN, WRITE, Machine, Place, user_of
from .errors import NotFoundError
from .types import Limits, Tier

_KEEP_BYTES = 64 << 20


class BrigOptions(EnvironmentOptions):
    """With `provider` (and `config`, a file) the trials run on a private daemon, and otherwise at BRIG_URL."""

    provider: str | None = None
    config: str | None = None
    min_tier: Tier | None = None
    user: str | None = None
    networks: list[str] = ["packages"]
    lifetime_ms: float = 24 * HOUR_MS


class BrigEnvironment(BaseEnvironment):
    """A writable session for each trial, on the image of the task's Dockerfile or `docker_image`."""

    options_model = BrigOptions
    options: BrigOptions
    _machine: Machine | None = None
    _user = "root"
    _directory: str | None = None

    @staticmethod
    def type() -> str:
        return "brig"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(disable_internet=True)

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(memory_limit=True)

    def _validate_definition(self) -> None:
        if (self.environment_dir / "docker-compose.yaml").exists():
            raise ValueError(f"{self.environment_dir} has a docker-compose.yaml, and brig runs one sandbox for a trial")
        if not self.task_env_config.docker_image and not (self.environment_dir / "Dockerfile").exists():
            raise FileNotFoundError(f"{self.environment_dir} has no Dockerfile, and the task names no docker_image")

    @property
    def _started(self) -> Machine:
        if self._machine is None:
            raise RuntimeError("the environment has not been started")
        return self._machine

    async def _image(self, place: Place, force_build: bool) -> str:
        named, dockerfile = self.task_env_config.docker_image, self.environment_dir / "Dockerfile"
        text = dockerfile.read_text("utf-8-sig") if dockerfile.exists() else ""
        self._user = self.options.user or user_of(text)
        if text and (force_build or not named):
            return await place.build(text, self.environment_dir, self.options.networks, fresh=force_build)
        async with place.client() as client:
            if any(image["name"] == named for image in (await client.info())["images"]):
                return str(named)
        return await place.build(f"FROM {named}\n", Path(__file__).parent, ())

    async def start(self, force_build: bool) -> None:
        options, task = self.options, self.task_env_config
        place, limits = Place(options.provider, options.config, options.min_tier), Limits()
        image = await self._image(place, force_build)
        if self._effective_memory_mb:
            limits["memory_bytes"] = self._effective_memory_mb << 20
        if task.storage_mb:
            async with place.client() as client:
                limits["disk_bytes"] = min(task.storage_mb << 20, (await client.info())["max_limits"]["disk_bytes"])
        networks = [] if self._network_disabled else options.networks
        self._machine = await Machine.open(place, image, networks, limits, options.lifetime_ms)
        self._directory = (await self._as_root('mkdir -p "$1" && cd "$1" && pwd', task.workdir or ".")).rstrip("\n")
        await self.ensure_dirs(self._mount_targets(writable_only=True))
        await self._upload_environment_dir_after_start()

    async def stop(self, delete: bool) -> None:
        machine, self._machine = self._machine, None
        if machine:
            await machine.close()

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        user = self._resolve_user(user)
        done = await self._started.exec(
            ["bash", "-c", command],
            cwd=self._absolute(cwd or "."),
            env=self._merge_env(env),
            user=self._user if user is None else str(user),
            timeout=timeout_sec or None,
            keep=_KEEP_BYTES,
        )
        if done.code is None:
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds")
        if report := self._output_callback():
            await report(done.stdout.text, "stdout")
            await report(done.stderr.text, "stderr")
        return ExecResult(stdout=done.stdout.text, stderr=done.stderr.text, return_code=done.code)

    def _absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._directory or "/", path))

    async def _as_root(self, script: str, path: str, stdin: bytes | IO[bytes] = b"") -> str:
        argv = ["/bin/sh", "-c", script, "sh", path]
        done = await self._started.exec(argv, stdin=stdin, env=PLAIN, user="root", keep=8192)
        if done.code != 0:
            raise OSError(f"{path} cannot be written in the sandbox: {done.stderr.text.strip()}")
        return done.stdout.text

    # Uploads are root's, so that an agent of another user cannot change the tests.
    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        with open(source_path, "rb") as file:
            mode = os.fstat(file.fileno()).st_mode & 0o777
            await self._as_root(f'{WRITE} && chmod {mode:o} "$1"', self._absolute(target_path), file)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        with tempfile.TemporaryFile() as archive:
            await asyncio.to_thread(_pack, Path(source_dir), archive)
            if archive.tell():
                archive.seek(0)
                await self._as_root('mkdir -p "$1" && tar -xof - -C "$1"', self._absolute(target_dir), archive)
            else:
                await self._as_root('mkdir -p "$1"', self._absolute(target_dir))

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        target = Path(target_path)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            partial = Path(scratch, "file")
            try:
                with partial.open("wb") as file:
                    async for chunk in self._started.session.stream_file(self._absolute(source_path)):
                        file.write(chunk)
            except NotFoundError as error:
                raise FileNotFoundError(f"{source_path}: {error}") from error
            partial.replace(target)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        copied = await self._started.session.copy_out(self._absolute(source_dir), target_dir, max_bytes=8 << 30)
        for skipped in copied.skipped:
            self.logger.warning("%r was not copied from %r: %s", skipped.path, source_dir, skipped.reason)


def _pack(source: Path, archive: IO[bytes]) -> None:
    if entries := sorted(source.iterdir()):
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for entry in entries:
                tar.add(entry, entry.name)
