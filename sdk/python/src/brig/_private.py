"""A daemon of this process's own."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from importlib import metadata
from typing import IO

from .errors import UnreachableError

# The network that "brig serve --allow" makes.
ALLOWED = "command-line"


def binary() -> str:
    if named := os.environ.get("BRIG_BINARY"):
        return named
    # A platform wheel puts it among the scripts, which need not be on PATH.
    for distribution in metadata.distributions(name="brig-sandbox"):
        for file in distribution.files or []:
            if file.name in ("brig", "brig.exe"):
                return str(file.locate())
    return shutil.which("brig") or "brig"


def not_started(program: str, cause: OSError) -> UnreachableError:
    return UnreachableError(
        f"{program} cannot be started: {cause.strerror}",
        hint="install the wheel for this platform, put brig on PATH, or set BRIG_BINARY",
        nothing_ran=True,
    )


class PrivateDaemon:
    """It exits when its stdin closes: at stop(), when it is collected, or when this process dies."""

    def __init__(self, provider: str, config: str | os.PathLike[str] | None, allow: Sequence[str] = ()) -> None:
        argv = [binary(), "serve", "--private", f"--provider={provider}", *(f"--allow={host}" for host in allow)]
        if config is not None:
            argv.append(f"--config={os.fspath(config)}")
        log = tempfile.TemporaryFile()
        try:
            # Its own session keeps a terminal's Ctrl-C, which the application may survive, from ending it.
            self.process = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, start_new_session=True
            )
        except OSError as cause:
            log.close()
            raise not_started(argv[0], cause) from cause
        self.stop = weakref.finalize(self, _stop, self.process, log, os.getpid())
        assert self.process.stdout
        try:
            line = json.loads(self.process.stdout.readline())
            self.url, self.token, self.public_key = str(line["url"]), str(line["token"]), str(line["public_key"])
        except (ValueError, KeyError, TypeError):
            log.seek(0)
            said = log.read(4000).decode(errors="replace").strip()
            self.stop()
            raise UnreachableError(f"{argv[0]} did not start: {said}", nothing_ran=True) from None


def _stop(process: subprocess.Popen[bytes], log: IO[bytes], parent: int) -> None:
    if os.getpid() != parent:
        return
    # A forked child may hold the pipe open. On Windows this would kill it before it has cleaned up.
    if os.name == "posix":
        process.terminate()
    process.communicate()  # with no deadline, since it may be saving gigabytes of sessions
    log.close()
