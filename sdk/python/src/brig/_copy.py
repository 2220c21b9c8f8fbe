"""Copies directories, a file at a time. Every name, type and size that comes from a sandbox may be a lie."""

from __future__ import annotations

import errno
import os
import posixpath
import re
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress

from ._content import CHUNK_BYTES
from ._http import Operation
from ._protocol import Chain
from ._wire import exact, refuse
from ._workspace import type_of, unfollowed
from .errors import InvalidRequestError, NotFoundError, TooLargeError
from .types import Copied, Folder, Skipped

Exclude = Callable[[str], bool] | None

# What is wrong with one name. Any other failure, such as a full disk, ends the copy.
_OF_ONE_NAME = (errno.EACCES, errno.EPERM, errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL, errno.ENOENT, errno.ELOOP)
_UNSAFE = re.compile(r"\A\.{0,2}\Z|[/\x00]")
_NOT_ON_WINDOWS = re.compile(r'(?i)[\\:*?"<>|\x00-\x1f]|[. ]\Z|\A(con(in\$|out\$)?|prn|aux|nul|com.|lpt.) *(\.|\Z)')


class _Skip(Exception):
    pass


class _Copy:
    """Walks a tree. An entry is its path from the top, its type, and whether it is executable."""

    def __init__(self, chain: Chain, path: str, folder: Folder, exclude: Exclude) -> None:
        self.chain, self._path, self._folder, self._exclude = chain, path or ".", os.fspath(folder), exclude
        self.copied = Copied()

    def inside(self, name: str) -> str:
        return posixpath.join(self._path, name) if name else self._path

    def outside(self, name: str) -> str:
        return os.path.join(self._folder, os.fsdecode(exact(name)) if sys.platform != "win32" else name)

    def directory(self, name: str) -> Operation[list[tuple[str, str, bool]]]:
        raise NotImplementedError

    def file(self, name: str, executable: bool) -> Operation[int]:
        raise NotImplementedError

    def walk(self) -> Operation[Copied]:
        todo = (yield from self.directory(""))[::-1]
        while todo:
            name, kind, executable = todo.pop()
            if self._exclude and self._exclude(name):
                continue
            try:
                if kind == "directory":
                    todo += reversed((yield from self.directory(name)))
                    self.copied.directories += 1
                elif kind == "file":
                    self.copied.bytes += yield from self.file(name, executable)
                    self.copied.files += 1
                else:
                    raise _Skip("it is a link" if kind == "symlink" else "it is neither a file nor a directory")
            except (_Skip, InvalidRequestError, NotFoundError, OSError) as error:
                if isinstance(error, OSError) and error.errno not in _OF_ONE_NAME:
                    raise
                if isinstance(error, NotFoundError):
                    yield from self.chain.stat(".")  # which fails if it is the session that has gone
                self.copied.skipped.append(Skipped(name, getattr(error, "detail", str(error))))
        return self.copied


class CopyIn(_Copy):
    def directory(self, name: str) -> Operation[list[tuple[str, str, bool]]]:
        if not name and not os.path.isdir(self.outside(name)):
            raise refuse(f"there is no directory {self._folder!r}: for one file, use write_file")
        with os.scandir(self.outside(name)) as found:
            infos = {os.fsencode(entry.name): entry.stat(follow_symlinks=False) for entry in found}
        if posixpath.normpath(posixpath.join("/box", self.inside(name))) != "/box":
            yield from self.chain.make_dir(self.inside(name))
        return [
            (posixpath.join(name, child.decode(errors="surrogateescape")), type_of(info), bool(info.st_mode & 0o100))
            for child, info in sorted(infos.items())
        ]

    def file(self, name: str, executable: bool) -> Operation[int]:
        with open(self.outside(name), "rb", opener=unfollowed) as file:
            info = os.fstat(file.fileno())
            if type_of(info) != "file":
                raise _Skip("it is no longer a file")
            content = file if info.st_size > CHUNK_BYTES else file.read()
            yield from self.chain.write_file(self.inside(name), content, executable)
            return file.tell()


class CopyOut(_Copy):
    def within(self, max_bytes: int, max_entries: int) -> Operation[Copied]:
        self._room = {"max_bytes": max_bytes, "max_entries": max_entries}
        self._written: set[tuple[int, int]] = set()
        kind = (yield from self.chain.stat(self._path))["type"]
        if kind != "directory":
            raise refuse(f"{self._path!r} is of type {kind!r}, and not a directory: for one file, use stream_file")
        os.makedirs(self._folder, exist_ok=True)
        return (yield from self.walk())

    def _spend(self, limit: str, amount: int, name: str) -> None:
        self._room[limit] -= amount
        if not self._room[limit] >= 0:
            detail = f"the copy passes {limit} at {self.inside(name)!r}"
            raise TooLargeError(detail, hint=f"raise {limit}, or exclude what you do not need")

    def _present(self, name: str, kind: str) -> os.stat_result | None:
        """What has this name here. Each directory on the way has been through this, so none is a link."""
        try:
            info = os.lstat(self.outside(name))
        except FileNotFoundError:
            return None
        if type_of(info) != kind:
            raise _Skip(f"the target has something of type {type_of(info)!r} by that name")
        if info.st_ino and (info.st_dev, info.st_ino) in self._written:
            raise _Skip("the target takes it for the name of another file")  # as where letter case is ignored
        return info

    def directory(self, name: str) -> Operation[list[tuple[str, str, bool]]]:
        is_new = name and not self._present(name, "directory")
        listed = yield from self.chain.list_files(self.inside(name))
        self._spend("max_entries", len(listed), name)
        if is_new:
            os.mkdir(self.outside(name))
        entries = []
        for entry in listed:
            child = f"{name}/{entry['name']}" if name else entry["name"]
            if _UNSAFE.search(entry["name"]) or sys.platform == "win32" and _NOT_ON_WINDOWS.search(entry["name"]):
                self.copied.skipped.append(Skipped(child, "its name is not safe here"))
            else:
                entries.append((child, entry["type"], bool(entry["mode"] & 0o100)))
        return entries

    def file(self, name: str, executable: bool) -> Operation[int]:
        """A new file takes the name once it is whole, so nothing is written through a link, hard or soft."""
        old, target = self._present(name, "file"), self.outside(name)
        mode = old.st_mode & 0o666 if old else 0o666
        mode |= (mode & 0o444) >> 2 if executable else 0
        partial = os.path.join(os.path.dirname(target), ".brig-" + secrets.token_hex(8))
        try:
            with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:

                def write(chunk: bytes) -> None:
                    self._spend("max_bytes", len(chunk), name)
                    file.write(chunk)

                call = self.chain.read_file(self.inside(name))
                call.sink = write
                yield call
                info, size = os.fstat(file.fileno()), file.tell()
            os.replace(partial, target)
        except BaseException:
            with suppress(OSError):
                os.unlink(partial)
            raise
        self._written.add((info.st_dev, info.st_ino))
        return size
