"""Calls the API routes that this code was granted.

    reply = host.get("crm", "/customers/7")
    reply.status, reply.json()

A call that is refused has status 403, and its JSON says which routes are open.
"""

# The only peer is the broker, so this speaks the little HTTP it needs: importing http.client takes
# longer than most runs' calls do.
from __future__ import annotations

import os
import socket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping
    from typing import Any

_UNRESERVED = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~"
_VISIBLE = "".join(map(chr, range(0x21, 0x7F)))

grants = [name for name in os.environ.get("BRIG_GRANTS", "").split(",") if name]
owner = os.environ.get("BRIG_OWNER", "")

_idle: dict[str, list[_Connection]] = {}
os.register_at_fork(after_in_child=_idle.clear)


class HTTPError(OSError):
    """A response whose status is 400 or more."""

    def __init__(self, response: Response) -> None:
        super().__init__(f"{response.status}: {response.text[:2000]}")
        self.response = response


class _Headers(dict):  # type: ignore[type-arg]
    def __missing__(self, name: str) -> Any:
        if name == name.lower():
            raise KeyError(name)
        return self[name.lower()]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).lower())

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.lower(), default)


class Response:
    """An API's reply, or the broker's refusal."""

    def __init__(self, status: int, headers: Mapping[str, str], pieces: Iterator[bytes]) -> None:
        self.status = self.status_code = status
        self.ok = 200 <= status < 300
        self.headers = headers
        self._pieces = pieces
        self._content: bytes | None = None

    def __repr__(self) -> str:
        return f"<Response {self.status}>"

    def read(self) -> bytes:
        """Returns the body, after waiting for its end."""
        if self._content is None:
            self._content = b"".join(self._pieces)
        return self._content

    content = property(read)

    @property
    def text(self) -> str:
        return self.read().decode(errors="replace")

    def json(self) -> Any:
        from json import loads

        return loads(self.read())

    def raise_for_status(self) -> Response:
        if self.status >= 400:
            raise HTTPError(self)
        return self

    def chunks(self) -> Iterator[bytes]:
        """Yields the body's pieces; with stream=True, as they arrive."""
        return self._pieces if self._content is None else iter([self._content])

    def lines(self) -> Iterator[str]:
        """Yields the body's lines, without their ends; with stream=True, as they arrive."""
        line = bytearray()
        for piece in self.chunks():
            *whole, rest = piece.split(b"\n")
            for end in whole:
                yield (line + end).rstrip(b"\r").decode(errors="replace")
                line.clear()
            line += rest
        if line:
            yield line.decode(errors="replace")


class _Connection:
    def __init__(self, grant: str) -> None:
        self.grant = grant
        self.socket = socket.socket()
        self.reader = self.socket.makefile("rb")
        self.address = url(grant)[len("http://") :]
        ip, port = self.address.split(":")
        self.socket.connect((ip, int(port)))

    def __del__(self) -> None:
        self.reader.close()
        self.socket.close()

    def alive(self) -> bool:
        try:
            self.socket.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def line(self) -> bytes:
        line = self.reader.readline()
        if not line.endswith(b"\n"):
            raise self.cut()
        return line.rstrip()

    def exactly(self, size: int) -> bytes:
        data = self.reader.read(size)
        if len(data) < size:
            raise self.cut()
        return data

    def cut(self) -> ConnectionError:
        return ConnectionError(f"the reply from grant {self.grant!r} was cut short: the result's calls say why")

    def response(self, method: str) -> Response:
        status = int(self.line().split()[1])
        headers = _Headers()
        for line in iter(self.line, b""):
            name, _, value = line.decode("latin-1").partition(": ")
            name = name.lower()
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        return Response(status, headers, self.body(method, headers))

    def body(self, method: str, headers: _Headers) -> Iterator[bytes]:
        if "transfer-encoding" in headers:
            for size in iter(lambda: int(self.line(), 16), 0):
                yield self.exactly(size + 2)[:-2]
            self.line()
        elif method != "HEAD":
            yield self.exactly(int(headers.get("content-length", 0)))
        if headers.get("connection") != "close":
            _idle.setdefault(self.grant, []).append(self)


def _connect(grant: str) -> _Connection:
    while True:
        try:
            connection = _idle[grant].pop()
        except LookupError:
            return _Connection(grant)
        if connection.alive():
            return connection


def _quote(value: object, safe: str) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if not text.strip(safe):
        return text
    return "".join(chr(byte) if chr(byte) in safe else f"%{byte:02X}" for byte in text.encode())


def _form(fields: Mapping[str, Any]) -> str:
    return "&".join(
        f"{_quote(key, _UNRESERVED)}={_quote(value, _UNRESERVED)}"
        for key, values in fields.items()
        for value in (values if isinstance(values, (list, tuple)) else [values])
        if value is not None
    )


def url(grant: str) -> str:
    """Returns the grant's base URL, for another HTTP client."""
    if grant not in grants:
        raise LookupError(f"there is no grant {grant!r}: this code has {', '.join(grants)}")
    return os.environ[f"BRIG_GRANT_{grant.upper().replace('-', '_')}_URL"]


def request(
    grant: str,
    method: str,
    path: str,
    json: Any = None,
    *,
    data: bytes | str | Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    stream: bool = False,
) -> Response:
    """Makes one call. The body is `json`, or else `data`: bytes, text, or a mapping sent as a form."""
    fields = {name.lower(): value for name, value in (headers or {}).items()}
    if json is not None:
        from json import dumps

        if data is not None:
            raise TypeError("give json or data, not both")
        data = dumps(json, allow_nan=False)
        fields.setdefault("content-type", "application/json")
    elif data is not None and not isinstance(data, (bytes, bytearray, str)):
        data = _form(data)
        fields.setdefault("content-type", "application/x-www-form-urlencoded")
    body = data.encode() if isinstance(data, str) else data or b""
    target = _quote(path, _VISIBLE)
    if params:
        target += ("&" if "?" in target else "?") + _form(params)
    method = method.upper()
    connection = _connect(grant)
    fields.update({"host": connection.address, "content-length": str(len(body))})
    head = [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    if any("\r" in line or "\n" in line for line in head):
        raise ValueError("a method or header holds a line break")
    connection.socket.sendall("\r\n".join([*head, "", ""]).encode() + body)
    response = connection.response(method)
    if not stream:
        response.read()
    return response


def get(grant: str, path: str, params: Mapping[str, Any] | None = None, **options: Any) -> Response:
    return request(grant, "GET", path, params=params, **options)


def head(grant: str, path: str, params: Mapping[str, Any] | None = None, **options: Any) -> Response:
    return request(grant, "HEAD", path, params=params, **options)


def delete(grant: str, path: str, **options: Any) -> Response:
    return request(grant, "DELETE", path, **options)


def post(grant: str, path: str, json: Any = None, **options: Any) -> Response:
    return request(grant, "POST", path, json, **options)


def put(grant: str, path: str, json: Any = None, **options: Any) -> Response:
    return request(grant, "PUT", path, json, **options)


def patch(grant: str, path: str, json: Any = None, **options: Any) -> Response:
    return request(grant, "PATCH", path, json, **options)
