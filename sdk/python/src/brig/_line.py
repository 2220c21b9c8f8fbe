"""Calls wait their turn here, in the order in which they were made, and hold no connection meanwhile."""

from __future__ import annotations

import bisect
import itertools
import os
import random
import re
import sys
import threading
import time
from collections.abc import Callable, Hashable

from .errors import AtCapacityError, BrigError

DEFAULT_WAIT = 30 * 60
_FIRST_SEATS = 128
_FEWEST_ADDED = 4
_STARTING = ("/runs", "/judgements", "/sessions", "/processes")
# These last as long as a command likes, and it may be waiting for one that comes later.
_FOLLOWING = re.compile(r"/processes/\d+/(wait|input)")

_lock = threading.RLock()  # the collector may end a call at any point, also where this is held
_lines: dict[Hashable, _Line] = {}
_numbers = itertools.count()


def _forget() -> None:
    global _lock
    _lock = threading.RLock()
    _lines.clear()


if sys.platform != "win32":
    import resource

    os.register_at_fork(after_in_child=_forget)


def _connections() -> int:
    """How many calls that start code may be under way, so that the application keeps most of its descriptors."""
    if sys.platform == "win32":
        return 256
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return 1024 if limit < 0 else max(4, min(limit // 4, 1024))


class _Line:
    """A call needs a seat to be sent. A refusal removes the empty seats, and each quiet second adds some."""

    def __init__(self, most: int, seats: int) -> None:
        self.most, self.seats, self.taken, self.users = most, min(most, seats), 0, 0
        self.grows = time.monotonic() + 1
        self.waiting: list[Turn] = []

    def join(self, turn: Turn) -> None:
        bisect.insort(self.waiting, turn, key=lambda other: other.number)

    def wake(self) -> None:
        if self.waiting:
            self.waiting[0].wake()

    def admit(self, turn: Turn, now: float) -> float:
        """Returns zero with a seat, or how long to wait unless woken. Only the first in line watches the clock."""
        if self.waiting[0] is not turn:
            return float("inf")
        if self.taken >= self.seats and now >= self.grows:
            self.seats, self.grows = min(self.most, self.seats + max(_FEWEST_ADDED, self.seats // 2)), now + 1
        if self.taken >= self.seats:
            return self.grows - now
        self.taken += 1
        del self.waiting[0]
        self.wake()
        return 0


def make_room(scope: Hashable, path: str) -> None:
    """Lets one more call go at once, because this process has given something back."""
    with _lock:
        if line := _lines.get((scope, path)):
            line.seats = min(line.most, line.seats + 1)
            line.wake()


class Turn:
    """One call's way through its lines: that of its path if it starts code, and then that of its kind.

    Separate lines keep a call that would free something, such as closing a session, from waiting behind those that
    need it. Clients share their lines within a `scope`, because tools are often made for each request.
    """

    def __init__(self, scope: Hashable, method: str, path: str, wait: float, wake: Callable[[], object]) -> None:
        self.number, self.wake = next(_numbers), wake
        self._wait, self._deadline = wait, time.monotonic() + wait
        self._refusal: BrigError | None = None
        most = _connections()
        sizes = {method: (max(2, min(64, most // 4)), most)}
        if _FOLLOWING.search(path):
            sizes = {}
        elif method == "POST" and path.endswith(_STARTING):
            # A session's runs take turns anyway.
            sizes = {path: (8 if path.startswith("/v1/sessions/") else most, _FIRST_SEATS), "code": (most, most)}
        self._keys = [(scope, name) for name in sizes if wait > 0]
        self._seated: list[_Line] = []
        self._in: _Line | None = None
        with _lock:
            self._lines = [_lines.setdefault(key, _Line(*sizes[key[1]])) for key in self._keys]
            for line in self._lines:
                line.users += 1
        self._ahead = list(self._lines)

    def skip_ahead(self) -> None:
        """The first try passes those who wait for the same path: this call may need nothing that they wait for."""
        self._ahead = self._lines[-1:]

    def poll(self) -> float:
        """Returns zero when the call may be sent, or how long to wait unless woken."""
        with _lock:
            now = time.monotonic()
            while self._ahead:
                if self._in is None:
                    self._in = self._ahead[0]
                    self._in.join(self)
                if delay := self._in.admit(self, now):
                    if now >= self._deadline:
                        raise self._late()
                    return min(delay, self._deadline - now, threading.TIMEOUT_MAX)
                self._seated.append(self._ahead.pop(0))
                self._in = None
            return 0

    def _late(self) -> BrigError:
        why = self._refusal.detail if self._refusal else "this process has earlier calls that are still waiting"
        return AtCapacityError(
            f"{why}, and the call's turn did not come in {self._wait:g} s",
            hint="capacity_wait sets how long a call waits",
            nothing_ran=True,
            retry_after=self._refusal.retry_after if self._refusal else 1,
        )

    def _stand(self) -> None:
        while self._seated:
            line = self._seated.pop()
            line.taken -= 1
            line.wake()

    def refused(self, error: BrigError) -> None:
        """Goes back to its place in line, or raises the error if waiting cannot help."""
        now = time.monotonic()
        if not self._lines or error.retry_after > self._wait:
            raise error
        self._refusal = error
        if now >= self._deadline:
            raise self._late() from error
        with _lock:
            line = self._in = self._lines[0]
            self._ahead = list(self._lines)
            line.join(self)
            self._stand()
            line.seats, line.grows = line.taken, now + (error.retry_after or 1) * random.uniform(1, 1.25)

    def leave(self) -> None:
        with _lock:
            if self._in:
                self._in.waiting.remove(self)
                self._in.wake()
            self._stand()
            for key, line in zip(self._keys, self._lines, strict=True):
                line.users -= 1
                if not line.users and _lines.get(key) is line:
                    del _lines[key]
