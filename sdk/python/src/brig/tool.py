"""The execute_code tool, apart from any framework. Each adapter is a few lines over CodeTool."""

from __future__ import annotations

import os
import secrets
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from . import _http, _text, _wire
from ._private import PrivateDaemon
from ._protocol import ConnectionOptions, Daemon
from ._wire import refuse
from .errors import AtCapacityError, BrigError
from .types import Display, Json, Limits, Result, Tier

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A name, or a function that takes the framework's context for a call and returns the name.
Identity = str | Callable[[Any], str]

_MENDABLE = ("invalid_request", "unsupported", "too_large", "not_found", "at_capacity")

PARAMETERS: Json = {
    "type": "object",
    "properties": {
        "language": {"type": "string", "description": "One of the languages in the tool's description"},
        "code": {"type": "string", "description": "The source code to run"},
    },
    "required": ["language", "code"],
    "additionalProperties": False,
}


class ToolOptions(ConnectionOptions, total=False):
    url: str | None
    token: str | None
    owner: Identity
    conversation: Identity
    grants: Sequence[str]
    min_tier: Tier
    limits: Limits
    strict: bool
    idle_ms: float
    lifetime_ms: float
    max_chars: int
    images: bool
    name: str
    on_result: Callable[[Result], object]


@dataclass(frozen=True)
class ToolOutput:
    """`text` and `images` are for the model. `result` is None where brig refused the call."""

    text: str
    images: list[Display] = field(default_factory=list)
    result: Result | None = None


# Tools are often made for each request, and must find the same sessions.
_private: dict[tuple[str, str | None], PrivateDaemon] = {}
_starting = threading.Lock()


def _shared(provider: str, config: str | os.PathLike[str] | None) -> PrivateDaemon:
    key = (provider, os.path.abspath(config) if config else None)
    with _starting:
        if key not in _private or _private[key].process.poll() is not None:
            _private[key] = PrivateDaemon(*key)
        return _private[key]


class CodeTool:
    """Runs a model's code under the application's floor, grants and identity. Making one asks the daemon what it has.

    A mistake that the model can mend comes back as text. Any other error is raised.
    """

    def __init__(self, **options: Unpack[ToolOptions]) -> None:
        if unknown := options.keys() - ToolOptions.__optional_keys__:
            raise TypeError(f"unknown option {min(unknown)!r}")
        if isinstance(options.get("grants"), str) or options.get("max_chars", 1) < 1:
            raise refuse("grants must be a list of names, and max_chars at least 1")
        self._options, self.name = options, options.get("name", "execute_code")
        link: Json = {name: value for name, value in options.items() if name in ConnectionOptions.__optional_keys__}
        url, token = options.get("url"), options.get("token")
        if link.get("provider") and not url:
            private = _shared(link.pop("provider"), link.pop("config", None))
            url, token, link["public_key"] = private.url, private.token, private.public_key
        self._daemon = Daemon(url, token, min_tier=options.get("min_tier") or "container", **link)
        self._link = _http.Sync(*self._daemon.link)
        weakref.finalize(self, self._link.http.close)
        info, kept = self._link.drive(self._daemon.info()), "conversation" in options
        with _wire.reading():
            self.description = _text.describe(info, self._daemon.floor, options.get("grants") or [], kept)

    def call(self, arguments: object, context: Any = None, files: Mapping[str, bytes] | None = None) -> ToolOutput:
        """`arguments` are the model's, and only their language and code are read. `files` are written first."""
        return self._output(self._link.drive(self._run(arguments, self._terms(context), files)))

    async def acall(self, arguments: object, context: Any = None) -> ToolOutput:
        """As call. Cancelling it interrupts the code."""
        link = _http.Async(*self._daemon.link)  # a pool of connections cannot move between event loops
        try:
            return self._output(await link.drive(self._run(arguments, self._terms(context), None)))
        finally:
            await link.http.aclose()

    def _terms(self, context: Any) -> Json:
        options: Mapping[str, Any] = self._options
        terms = {name: options.get(name) for name in ("grants", "limits", "strict")}
        for option, name in (("owner", "owner"), ("conversation", "key")):
            if option in options:
                given = options[option]
                terms[name] = given(context) if callable(given) else given
                # A missing name would put every user in one sandbox.
                if not terms[name] or not isinstance(terms[name], str):
                    raise refuse(f"the tool's {option} must be a string that is not empty, and is {terms[name]!r}")
        return terms

    def _run(self, arguments: object, terms: Json, files: object) -> _http.Operation[Result | BrigError]:
        given = arguments if isinstance(arguments, Mapping) else {}
        request = {"language": given.get("language"), "code": given.get("code")}
        if not all(isinstance(value, str) for value in request.values()):
            return refuse("give language and code, both as strings")
        request |= {"files": files, "nonce": secrets.token_hex(16)}
        if "key" in terms:
            times = {name: self._options.get(name) for name in ("idle_ms", "lifetime_ms")}
            try:
                chain = yield from self._daemon.open_session(terms | times)
            except AtCapacityError as error:
                return error
            operation = chain.run(request)
        else:
            operation = self._daemon.run(request | terms)
        try:
            return (yield from operation)
        except BrigError as error:
            if error.code not in _MENDABLE:
                raise
            return error

    def _output(self, result: Result | BrigError) -> ToolOutput:
        if isinstance(result, BrigError):
            return ToolOutput(_text.render_error(result))
        if on_result := self._options.get("on_result"):
            on_result(result)
        images = _text.images(result) if self._options.get("images", True) else []
        return ToolOutput(_text.render(result, self._options.get("max_chars", 16000)), images, result)
