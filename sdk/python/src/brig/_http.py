"""The two transports. All that they do not share is the waiting."""

from __future__ import annotations

import asyncio
import errno
import functools
import itertools
import json
import random
import re
import ssl
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Hashable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import httpx

from . import _duplex
from ._content import Body, joined
from ._line import Turn, make_room
from ._wire import reading, refuse
from .errors import AtCapacityError, BadReplyError, BrigError, ConnectionLostError, UnreachableError, _from_problem
from .types import Json

T = TypeVar("T")
EVENTS = "text/event-stream"
_LONGEST_PAUSE = 30
_SESSIONS = "/v1/sessions"


@dataclass
class Call:
    method: str
    path: str
    json: Json | None = None
    owner: str | None = None
    accept: str = "application/json"
    # A call whose body can be read only once is never repeated.
    body: Body | None = None
    # Stdin is left untouched until the daemon asks for it, so its call can be.
    stdin: Body | None = None
    # This takes the reply, which is then not JSON.
    sink: Callable[[bytes], object] | None = None


# An operation yields its calls, and is sent each one's reply or thrown its error.
Operation = Generator[Call, Any, T]
_THROWN = (Exception, KeyboardInterrupt, asyncio.CancelledError)


def followed_by(operation: Operation[T], cleanup: Operation[None]) -> Operation[T]:
    """As try and finally, except that an operation which is dropped can make no more calls."""
    try:
        value = yield from operation
    except _THROWN:
        yield from cleanup
        raise
    yield from cleanup
    return value


class Events:
    """Parses server-sent events. The result is the last one that it gives, and an error event is raised."""

    def __init__(self) -> None:
        self._line, self._name, self._data = bytearray(), "", bytearray()

    def feed(self, chunk: bytes) -> Iterator[tuple[str, Any]]:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line, self._line = (self._line + end).rstrip(b"\r"), bytearray()
            field, _, value = line.partition(b":")
            if field == b"event":
                self._name = value.removeprefix(b" ").decode(errors="replace")
            elif field == b"data":
                self._data += value + b"\n"
            elif not line:
                name, data, self._name, self._data = self._name, self._data, "", bytearray()
                if data and name in ("ready", "stdout", "stderr", "display", "change", "result", "error"):
                    with reading():
                        parsed = json.loads(data)
                        if name == "error":
                            raise _from_problem(parsed)
                    yield name, parsed
        self._line += rest


class _Opening:
    """The start of an event stream. Heartbeats begin one while its call still waits, so a refusal can come in it."""

    def __init__(self) -> None:
        self.data = b""

    def is_over(self, chunk: bytes) -> bool:
        self.data = re.sub(rb"\A(?::.*\n|\r?\n)+", b"", self.data + chunk)
        if not self.data.startswith(b"event: error"):
            return b"\n" in self.data
        list(Events().feed(self.data))  # which raises the error once it is whole
        return False


def _lacks_descriptors(error: BaseException | None) -> bool:
    while error is not None and getattr(error, "errno", None) not in (errno.EMFILE, errno.ENFILE):
        if any(map(_lacks_descriptors, getattr(error, "exceptions", ()))):
            return True
        error = error.__cause__ or error.__context__
    return error is not None


def cut() -> BrigError:
    return ConnectionLostError("the daemon's stream ended with no result, so the code may have run")


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()  # slow enough to make only once


class _Transport:
    def __init__(self, url: httpx.URL, token: str, retries: int, timeout: float | None, wait: float) -> None:
        self._url, self._token, self._retries, self._wait = url, token, retries, wait if retries > 0 else 0
        self._settings: Json = {
            "base_url": url,
            "headers": {"Authorization": f"Bearer {token}"} if token else {},
            "timeout": httpx.Timeout(timeout, connect=10),
            "limits": httpx.Limits(max_connections=None, max_keepalive_connections=32),
            "verify": _tls(),
            "trust_env": url.host not in ("localhost", "127.0.0.1", "::1"),  # no proxy sees a local token
        }

    def _arguments(self, call: Call) -> Json:
        headers = {"Accept": call.accept}
        if call.owner:
            plain = re.fullmatch("[!-~]+", call.owner) and not call.owner.startswith("UTF-8''")
            headers["Brig-Owner"] = call.owner if plain else "UTF-8''" + quote(call.owner, safe="")
        if call.stdin:
            headers["Content-Type"] = "application/vnd.brig.duplex"
        return {"method": call.method, "url": call.path, "json": call.json, "headers": headers}

    @contextmanager
    def _errors(self) -> Iterator[None]:
        place = f"{self._url.scheme}://{self._url.netloc.decode()}"
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout) as cause:
            if _lacks_descriptors(cause):
                detail = "this process has no descriptor left for a connection"
                raise AtCapacityError(detail, nothing_ran=True) from cause
            raise UnreachableError(
                f"the daemon at {place} cannot be reached: {cause}",
                hint='check the URL, and that "brig serve" is running',
                nothing_ran=True,
            ) from cause
        except httpx.RequestError as cause:
            raise ConnectionLostError(f"the link to {place} broke, so the call may have run: {cause!r}") from cause

    def _refusal(self, reply: httpx.Response) -> BrigError:
        try:
            with reading():
                return _from_problem(reply.json())
        except BadReplyError:
            return BadReplyError(
                f"{self._url.host} answered with status {reply.status_code}, and not as a brig daemon does",
                hint="check the URL, its scheme, and any proxy on the way",
            )

    @contextmanager
    def _turn(self, call: Call, loop: Hashable, wake: Callable[[], object]) -> Iterator[Turn]:
        """Each event loop has lines of its own, since a loop that is blocked or closed would hold up the others."""
        scope = (self._url, self._token, loop)
        turn = Turn(scope, call.method, call.path, self._wait, wake)
        try:
            if call.path == _SESSIONS and (call.json or {}).get("key"):
                turn.skip_ahead()
            yield turn
        finally:
            turn.leave()
        if call.method == "DELETE" and call.path.rpartition("/")[0] == _SESSIONS:
            make_room(scope, _SESSIONS)

    def _pause(self, error: BrigError, call: Call, turn: Turn, attempts: Iterator[int]) -> float:
        """Raises the error, unless nothing ran and waiting may help."""
        if not error.nothing_ran or call.body and not call.body.is_repeatable:
            raise error
        if isinstance(error, AtCapacityError):
            turn.refused(error)
            return 0
        attempt = next(attempts)
        pause = 0.1 * 2 ** min(attempt, 8) if isinstance(error, UnreachableError) else error.retry_after
        if attempt >= self._retries or not 0 < pause < _LONGEST_PAUSE:
            raise error
        return float(pause * random.uniform(1, 1.25))


def _resume(operation: Operation[T], reply: Any, interrupted: bool) -> Call | tuple[T]:
    """Once it is interrupted by an error of the application's own, what it raises is no fault of a reply."""
    try:
        with nullcontext() if interrupted else reading():
            return operation.throw(reply) if isinstance(reply, BaseException) else operation.send(reply)
    except StopIteration as end:
        return (end.value,)


def _json(data: bytearray) -> Json:
    with reading():
        return dict(json.loads(data).items())


class Sync(_Transport):
    @functools.cached_property
    def http(self) -> httpx.Client:
        return httpx.Client(**self._settings)

    def _attempt(self, call: Call) -> tuple[httpx.Response, Iterator[bytes]]:
        if (content := call.body or call.stdin) and content.is_async:
            raise refuse("an async iterable needs AsyncClient")
        body = _duplex.first_line(call.json) if call.stdin else call.body
        reply = self.http.send(self.http.build_request(**self._arguments(call), content=body), stream=True)
        try:
            if reply.status_code != 200:
                reply.read()
                raise self._refusal(reply)
            chunks, opening = reply.iter_bytes(), _Opening()
            for chunk in chunks if call.accept == EVENTS else ():
                if opening.is_over(chunk):
                    return reply, itertools.chain([opening.data], chunks)
            return reply, chunks
        except BaseException:
            reply.close()
            raise

    @contextmanager
    def open(self, call: Call) -> Iterator[tuple[httpx.Response, Iterator[bytes]]]:
        """Gives a reply whose status is 200, and its body."""
        woken, attempts = threading.Event(), itertools.count()
        with self._turn(call, None, woken.set) as turn:
            while True:
                while delay := turn.poll():
                    woken.wait(delay)
                    woken.clear()
                try:
                    with self._errors():
                        reply, chunks = self._attempt(call)
                    break
                except BrigError as error:
                    time.sleep(self._pause(error, call, turn, attempts))
        try:
            with self._errors():
                yield reply, chunks
        finally:
            reply.close()

    def events(self, call: Call) -> Generator[tuple[str, Any], None, None]:
        parser, stdin = Events(), call.stdin
        with self.open(call) as (reply, chunks):
            with ExitStack() as sending:
                for chunk in chunks:
                    for name, data in parser.feed(chunk):
                        if name != "ready":
                            yield name, data
                        elif stdin:
                            sending.enter_context(_duplex.in_thread(reply, stdin))
                            stdin = None
                        if name == "result":
                            return
        raise cut()

    def _answer(self, call: Call) -> Any:
        if call.accept == EVENTS:
            return [data for name, data in self.events(call) if name == "result"][0]
        data = bytearray()
        with self.open(call) as (_, chunks):
            for chunk in chunks:
                (call.sink or data.extend)(chunk)
        return {} if call.sink else _json(data)

    def drive(self, operation: Operation[T]) -> T:
        reply: Any = None
        interrupted = False
        with closing(operation):
            while isinstance(step := _resume(operation, reply, interrupted), Call):
                try:
                    reply = self._answer(step)
                except _THROWN as error:
                    reply, interrupted = error, interrupted or not isinstance(error, BrigError)
        return step[0]


class Async(_Transport):
    @functools.cached_property
    def http(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(**self._settings)

    async def _attempt(self, call: Call) -> tuple[httpx.Response, AsyncIterator[bytes]]:
        body = joined(_duplex.first_line(call.json)) if call.stdin else call.body.chunks() if call.body else None
        reply = await self.http.send(self.http.build_request(**self._arguments(call), content=body), stream=True)
        try:
            if reply.status_code != 200:
                await reply.aread()
                raise self._refusal(reply)
            chunks, opening = reply.aiter_bytes(), _Opening()
            if call.accept == EVENTS:
                async for chunk in chunks:
                    if opening.is_over(chunk):
                        return reply, joined([opening.data], chunks)
            return reply, chunks
        except BaseException:
            await reply.aclose()
            raise

    @asynccontextmanager
    async def open(self, call: Call) -> AsyncIterator[tuple[httpx.Response, AsyncIterator[bytes]]]:
        loop, woken, attempts = asyncio.get_running_loop(), asyncio.Event(), itertools.count()

        def wake() -> None:
            with suppress(RuntimeError):  # the loop has been closed under its calls
                woken.set()

        with self._turn(call, loop, wake) as turn:
            while True:
                while delay := turn.poll():
                    timer = loop.call_later(delay, wake)
                    try:
                        await woken.wait()
                    finally:
                        timer.cancel()
                    woken.clear()
                try:
                    with self._errors():
                        reply, chunks = await self._attempt(call)
                    break
                except BrigError as error:
                    await asyncio.sleep(self._pause(error, call, turn, attempts))
        try:
            with self._errors():
                yield reply, chunks
        finally:
            await reply.aclose()

    async def events(self, call: Call) -> AsyncGenerator[tuple[str, Any], None]:
        parser, stdin = Events(), call.stdin
        async with self.open(call) as (reply, chunks):
            with ExitStack() as sending:
                async for chunk in chunks:
                    for name, data in parser.feed(chunk):
                        if name != "ready":
                            yield name, data
                        elif stdin:
                            sending.enter_context(_duplex.in_task(reply, stdin))
                            stdin = None
                        if name == "result":
                            return
        raise cut()

    async def _answer(self, call: Call) -> Any:
        if call.accept == EVENTS:
            return [data async for name, data in self.events(call) if name == "result"][0]
        data = bytearray()
        async with self.open(call) as (_, chunks):
            async for chunk in chunks:
                (call.sink or data.extend)(chunk)
        return {} if call.sink else _json(data)

    async def drive(self, operation: Operation[T]) -> T:
        reply: Any = None
        interrupted = False
        with closing(operation):
            while isinstance(step := _resume(operation, reply, interrupted), Call):
                try:
                    reply = await self._answer(step)
                except _THROWN as error:
                    reply, interrupted = error, interrupted or not isinstance(error, BrigError)
        return step[0]
