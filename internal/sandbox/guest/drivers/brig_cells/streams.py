"""The standard streams, which outlast whatever a cell does to them.

A cell may close descriptor 1, and the next file that it opens then gets that number. So sys.stdout writes to a copy.
"""

from __future__ import annotations

import fcntl
import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def set_aside(fd: int) -> int:
    """Copies a descriptor to a number that code is unlikely to name. Children do not inherit it."""
    try:
        return fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 48)
    except OSError:  # the limit on descriptors is lower
        return os.dup(fd)


def identity(fd: int) -> tuple[int, int] | None:
    try:
        status = os.fstat(fd)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def is_open(fd: int) -> bool:
    try:
        fcntl.fcntl(fd, fcntl.F_GETFD)
    except OSError:
        return False
    return True


class Raw(io.FileIO):
    number: int

    def fileno(self) -> int:
        return self.number

    def close(self) -> None:
        return None


class Buffer(io.BufferedWriter):
    def close(self) -> None:
        self.flush()

    def detach(self) -> Any:
        self.flush()
        return self.raw


class Text(io.TextIOWrapper):
    mode = "w"

    def close(self) -> None:
        self.flush()

    def detach(self) -> Any:
        self.flush()
        return self.buffer


def lasting(name: str, number: int, errors: str) -> Text:
    raw = Raw(copies[number], "w", closefd=False)
    raw.number, raw.name = number, f"<{name}>"
    return Text(Buffer(raw), encoding="utf-8", errors=errors, line_buffering=True, write_through=True)


copies = {1: set_aside(1), 2: set_aside(2)}
own = {"stdout": lasting("stdout", 1, "surrogateescape"), "stderr": lasting("stderr", 2, "backslashreplace")}
# Streams that cells made over descriptors 1 and 2. Collecting one would close the descriptor under its successor.
replacements: dict[int, Any] = {}
lent_stdin = identity(0)


def install() -> None:
    for name, stream in own.items():
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    os.putenv("GFORTRAN_UNBUFFERED_PRECONNECTED", "y")


def flush() -> None:
    current = [getattr(sys, name, None) for name in own]
    for stream in (*own.values(), *replacements.values(), *current, *own.values()):
        try:
            if stream is not None:
                stream.flush()
        except Exception:  # a cell may have closed it, or put anything in its place
            continue


def is_usable(stream: Any) -> bool:
    try:
        return not getattr(stream, "closed", False) and (stream is None or hasattr(stream, "write"))
    except ValueError:  # it has been detached
        return False


def is_standard(stream: Any) -> bool:
    try:
        return stream.fileno() in copies
    except Exception:
        return False


def mend() -> None:
    """Reopens what a cell has closed. What it has redirected stays so."""
    for number, copy in copies.items():
        if not is_open(number):
            os.dup2(copy, number)
    if not is_open(0) or getattr(getattr(sys, "stdin", None), "closed", False):
        set_stdin(None)
    for name, stream in own.items():
        current = getattr(sys, name, False)
        if not is_usable(current):
            setattr(sys, name, stream)
        elif current is not stream and is_standard(current):
            replacements[id(current)] = current


def set_stdin(data: bytes | None) -> None:
    """Makes the data descriptor 0, for the cell and for its children, unless a cell's own file has that number."""
    global lent_stdin
    is_ours = identity(0) in (None, lent_stdin)
    name = os.devnull if data is None else f"/tmp/.stdin-{os.getpid()}"
    with open(name, "w+b") as file:
        if data is not None:
            os.unlink(name)
            file.write(data)
            file.seek(0)
        fd = set_aside(file.fileno())
    if is_ours:
        os.dup2(fd, 0)
        os.close(fd)
        fd, lent_stdin = 0, identity(0)
    sys.stdin = open(fd, encoding="utf-8", closefd=not is_ours)
    sys.__stdin__ = sys.stdin  # type: ignore[misc]
