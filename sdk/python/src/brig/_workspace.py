"""A directory on its way to a daemon that cannot see it, and its changes on their way back."""

from __future__ import annotations

import json
import os
import stat
import subprocess
import tarfile
from collections.abc import Iterable, Iterator

from . import _wire
from ._content import CHUNK_BYTES
from ._private import binary, not_started
from ._wire import refuse
from .errors import BadReplyError, InternalError, _from_problem
from .types import FileChange, Folder


def unfollowed(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0))


def type_of(info: os.stat_result) -> str:
    if stat.S_ISLNK(info.st_mode) or getattr(info, "st_reparse_tag", 0) & 0x20000000:  # a junction is a link too
        return "symlink"
    return "directory" if stat.S_ISDIR(info.st_mode) else "file" if stat.S_ISREG(info.st_mode) else "other"


def directory(folder: Folder) -> str:
    if not isinstance(folder, (str, os.PathLike)) or not os.path.isdir(folder):
        raise refuse(f"workspace: there is no directory {str(folder)!r}")
    return os.path.realpath(folder)


class Tree:
    """A directory as a tar, read anew each time. It follows no link, and leaves out sockets, FIFOs and devices."""

    def __init__(self, folder: Folder) -> None:
        self._top = directory(folder)

    def __iter__(self) -> Iterator[bytes]:
        chunk = bytearray()
        try:
            for piece in self._pieces():
                chunk += piece
                if len(chunk) >= CHUNK_BYTES:
                    yield bytes(chunk)
                    chunk.clear()
        except OSError as cause:
            raise refuse(f"the workspace cannot be read: {cause}") from cause
        yield bytes(chunk) + bytes(2 * tarfile.BLOCKSIZE)

    def _pieces(self) -> Iterator[bytes]:
        todo = sorted(os.listdir(self._top), reverse=True)
        while todo:
            name = todo.pop()
            path = os.path.join(self._top, name)
            info = os.lstat(path)
            kind = type_of(info)
            if kind == "directory":
                yield _header(name, info, tarfile.DIRTYPE)
                todo += [f"{name}/{child}" for child in sorted(os.listdir(path), reverse=True)]
            elif kind == "symlink":
                yield _header(name, info, tarfile.SYMTYPE, os.readlink(path))
            elif kind == "file":
                yield _header(name, info, tarfile.REGTYPE)
                yield from _content(path, info.st_size)


def _header(name: str, info: os.stat_result, kind: bytes, target: str = "") -> bytes:
    header = tarfile.TarInfo(name)
    header.type, header.linkname, header.mode, header.mtime = kind, target, info.st_mode & 0o777, int(info.st_mtime)
    header.size = info.st_size if kind == tarfile.REGTYPE else 0
    return header.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")


def _content(path: str, size: int) -> Iterator[bytes]:
    with open(path, "rb", opener=unfollowed) as file:
        left = size
        while left:
            if not (piece := file.read(min(left, CHUNK_BYTES))):
                raise refuse(f"{path!r} shrank while it was read: try again")
            left -= len(piece)
            yield piece
    yield bytes(-size % tarfile.BLOCKSIZE)


def make_patch(folder: Folder, changes: Iterable[FileChange]) -> bytes:
    """The changes as a patch for `git apply`, without .git. It reads the old files from `folder`."""
    return _brig("patch", folder, changes)


def apply_changes(folder: Folder, changes: Iterable[FileChange]) -> None:
    """Makes all of the changes in `folder`, or none. It skips .git and goes through no link.

    If a file has changed there since the sandbox saw it, it raises ConflictError.
    """
    _brig("apply", folder, changes)


def _brig(verb: str, folder: Folder, changes: Iterable[FileChange]) -> bytes:
    argv = [binary(), "workspace", verb, "--json", directory(folder)]
    listed = json.dumps([{**vars(change), "file": _wire.sent_file(change.file)} for change in changes])
    try:
        process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    except OSError as cause:
        raise not_started(argv[0], cause) from cause
    with process:  # subprocess.run would kill it on Ctrl-C, with half of the changes made
        out, said = process.communicate(listed.encode())
    if process.returncode == 0:
        return out
    try:
        with _wire.reading():
            error = _from_problem(json.loads(out.splitlines()[-1]))
    except BadReplyError:
        error = InternalError(f"{argv[0]} workspace {verb} failed: {said.decode(errors='replace').strip()}")
    raise error
