"""What the frameworks' sandbox interfaces share: commands within a session's limits, and file errors as OSError."""

from __future__ import annotations

import errno
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager

from ._wire import refuse
from .errors import InvalidRequestError, NotFoundError
from .types import Limits, Result, SessionOptions

# The daemon gives these one code, and tells them apart in words.
_CAUSES = {
    "permission denied": errno.EACCES,
    "read-only file system": errno.EACCES,
    "is not a regular file": errno.EISDIR,
    "is not a directory": errno.ENOTDIR,
}


def terms(options: SessionOptions) -> SessionOptions:
    """An adapter's options for its sessions, with the tools' floor."""
    if unknown := options.keys() - (SessionOptions.__optional_keys__ - {"key"}):
        raise TypeError(f"unknown option {min(unknown)!r}")
    if "owner" in options and not options["owner"]:
        raise refuse("owner must not be empty: that would give all users the same one")
    return {**options, "min_tier": options.get("min_tier") or "container"}


def within(limits: Limits, timeout: float | None) -> Limits:
    """A model may choose the timeout, so it can shorten the session's wall limit and cannot lengthen it."""
    return {"wall_ms": max(1, min(timeout * 1000, limits["wall_ms"]))} if timeout else {}


def exit_code(result: Result) -> int:
    """As a shell gives it. A command that a limit stopped has failed, whatever it returned."""
    return 128 + result.signal if result.signal else result.exit_code or int(result.status != "ok")


def notes(result: Result) -> str:
    """What a model cannot tell from the output and the exit code."""
    said = [f"stopped: {result.status}"] if result.status.endswith("_limit") else []
    if result.dropped_bytes:
        said.append(f"{result.dropped_bytes} bytes of output were dropped")
    if result.hint:
        said.append(result.hint)
    return "".join(f"\n[brig: {note}]" for note in said)


def absolute(path: str) -> str:
    return posixpath.normpath(posixpath.join("/box", path))


@contextmanager
def os_errors(path: str) -> Iterator[None]:
    """Raises what is wrong with a path as OSError. A session that has ended is still NotFoundError."""
    try:
        yield
    except NotFoundError as error:
        if not error.detail.startswith("the session has no file"):
            raise
        raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), path) from error
    except InvalidRequestError as error:
        number = next((number for words, number in _CAUSES.items() if error.detail.endswith(words)), errno.EINVAL)
        raise OSError(number, error.detail, path) from error
