"""The two transports. All that they do not share is the waiting."""

from __future__ import annotations

import asyncio
import functools
import itertools
import json
import random
import re
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import httpx

from ._wire import reading
from .errors import BadReplyError, BrigError, ConnectionLostError, UnreachableError, _from_problem
from .types import Json

T = TypeVar("T")
EVENTS = "text/event-stream"
_LONGEST_PAUSE = 30


@dataclass
class Call:
    method: str
    path: str
    json: Json | None = None
    owner: str | None = None
    accept: str = "application/json"
    # A call with a body is never repeated.
    body: Iterable[bytes] | None = None


# An operation yields its calls, and is sent each one's reply or thrown its error.
Operation = Generator[Call, Any, T]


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
                if data and name in ("stdout", "stderr", "display", "result", "error"):
                    with reading():
                        parsed = json.loads(data)
                        if name == "error":
                            raise _from_problem(parsed)
                    yield name, parsed
        self._line += rest


def cut() -> BrigError:
    return ConnectionLostError("the daemon's stream ended with no result, so the code may have run")


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()  # slow enough to make only once


class _Transport:
    def __init__(self, url: httpx.URL, token: str, retries: int, timeout: float | None) -> None:
        self._url, self._retries = url, retries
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
        return {"method": call.method, "url": call.path, "json": call.json, "headers": headers}

    @contextmanager
    def _errors(self) -> Iterator[None]:
        place = f"{self._url.scheme}://{self._url.netloc.decode()}"
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout) as cause:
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

    def _pause(self, error: BrigError, call: Call, attempt: int) -> float:
        """Raises the error, unless nothing ran and waiting may help."""
        pause = 0.1 * 2 ** min(attempt, 8) if isinstance(error, UnreachableError) else error.retry_after
        if not error.nothing_ran or call.body is not None or attempt >= self._retries or not 0 < pause < _LONGEST_PAUSE:
            raise error
        return float(pause * random.uniform(1, 1.25))


def _resume(operation: Operation[T], reply: Any) -> Call | tuple[T]:
    try:
        with reading():
            return operation.throw(reply) if isinstance(reply, BrigError) else operation.send(reply)
    except StopIteration as end:
        return (end.value,)


def _json(data: bytes) -> Json:
    with reading():
        return dict(json.loads(data).items())


class Sync(_Transport):
    @functools.cached_property
    def http(self) -> httpx.Client:
        return httpx.Client(**self._settings)

    @contextmanager
    def open(self, call: Call) -> Iterator[httpx.Response]:
        for attempt in itertools.count():
            try:
                with self._errors():
                    request = self.http.build_request(**self._arguments(call), content=call.body)
                    reply = self.http.send(request, stream=True)
                    if reply.status_code == 200:
                        break
                    reply.read()
                raise self._refusal(reply)
            except BrigError as error:
                time.sleep(self._pause(error, call, attempt))
        try:
            with self._errors():
                yield reply
        finally:
            reply.close()

    def events(self, call: Call) -> Generator[tuple[str, Any], None, None]:
        parser = Events()
        with self.open(call) as reply:
            for chunk in reply.iter_bytes():
                for name, data in parser.feed(chunk):
                    yield name, data
                    if name == "result":
                        return
        raise cut()

    def drive(self, operation: Operation[T]) -> T:
        reply: Any = None
        while isinstance(step := _resume(operation, reply), Call):
            try:
                if step.accept == EVENTS:
                    reply = [data for name, data in self.events(step) if name == "result"][0]
                else:
                    with self.open(step) as response:
                        reply = _json(response.read())
            except BrigError as error:
                reply = error
        return step[0]


async def _in_thread(chunks: Iterable[bytes]) -> AsyncIterator[bytes]:
    read: Callable[[], bytes | None] = functools.partial(next, iter(chunks), None)
    while (chunk := await asyncio.to_thread(read)) is not None:
        yield chunk


class Async(_Transport):
    @functools.cached_property
    def http(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(**self._settings)

    @asynccontextmanager
    async def open(self, call: Call) -> AsyncIterator[httpx.Response]:
        for attempt in itertools.count():
            try:
                with self._errors():
                    body = None if call.body is None else _in_thread(call.body)
                    request = self.http.build_request(**self._arguments(call), content=body)
                    reply = await self.http.send(request, stream=True)
                    if reply.status_code == 200:
                        break
                    await reply.aread()
                raise self._refusal(reply)
            except BrigError as error:
                await asyncio.sleep(self._pause(error, call, attempt))
        try:
            with self._errors():
                yield reply
        finally:
            await reply.aclose()

    async def events(self, call: Call) -> AsyncGenerator[tuple[str, Any], None]:
        parser = Events()
        async with self.open(call) as reply:
            async for chunk in reply.aiter_bytes():
                for name, data in parser.feed(chunk):
                    yield name, data
                    if name == "result":
                        return
        raise cut()

    async def drive(self, operation: Operation[T]) -> T:
        reply: Any = None
        while isinstance(step := _resume(operation, reply), Call):
            try:
                if step.accept == EVENTS:
                    reply = [data async for name, data in self.events(step) if name == "result"][0]
                else:
                    async with self.open(step) as response:
                        reply = _json(await response.aread())
            except BrigError as error:
                reply = error
        return step[0]
