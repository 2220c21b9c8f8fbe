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
from ._protocol import Chain, ConnectionOptions, Daemon
from ._wire import refuse
from ._workspace import directory
from .errors import AtCapacityError, BrigError
from .types import Display, FileChange, Folder, Json, Limits, Result, Tier

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A name, or a function that takes the framework's context for a call and returns the name.
Identity = str | Callable[[Any], str]

_MENDABLE = ("invalid_request", "unsupported", "too_large", "not_found", "at_capacity")
# An install counts against the limits, and without a writable root its files count as memory.
_TO_INSTALL = {"cpu_ms": 120_000, "wall_ms": 240_000, "memory_bytes": 1 << 30, "disk_bytes": 1 << 30}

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
    networks: Sequence[str]
    image: str
    writable: bool
    user: str
    workspace: Folder
    persist: bool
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
_private: dict[tuple[str, str | None, tuple[str, ...]], PrivateDaemon] = {}
_starting = threading.Lock()


def _shared(provider: str, config: Folder | None, allow: Sequence[str]) -> PrivateDaemon:
    key = (provider, os.path.abspath(config) if config else None, tuple(sorted(allow)))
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
        if options.get("persist") and "conversation" not in options:
            raise refuse("persist keeps a conversation's files: give a conversation too")
        if options.get("user") and not options.get("writable"):
            raise refuse("user applies only in a writable sandbox: add writable")
        if options.get("workspace") is not None:
            options["workspace"] = directory(options["workspace"])
        self._options, self.name = options, options.get("name", "execute_code")
        link: Json = {name: value for name, value in options.items() if name in ConnectionOptions.__optional_keys__}
        floor = options.get("min_tier") or "container"
        self._daemon = Daemon(options.get("url"), options.get("token"), min_tier=floor, start=_shared, **link)
        self._link = _http.Sync(*self._daemon.link)
        weakref.finalize(self, self._link.http.close)
        info, kept = self._link.drive(self._daemon.info()), "conversation" in options
        networks = self._daemon.networks(options.get("networks"))
        with _wire.reading():
            self.description = _text.describe(info, self._daemon.floor, {**options, "networks": networks}, kept)
            roomy = _TO_INSTALL if "packages" in networks else {}
            ceilings: Mapping[str, Any] = info["max_limits"]
            self._limits: Json = {name: min(value, ceilings.get(name, value)) for name, value in roomy.items()}
        if options.get("writable"):
            self._limits.pop("disk_bytes", None)  # its default is larger
        self._limits |= {name: value for name, value in dict(options.get("limits") or {}).items() if value}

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

    def changes(self, context: Any = None) -> list[FileChange]:
        """What the conversation has changed in its workspace. Without one, each result has its own."""
        if "conversation" not in self._options:
            raise refuse("only a conversation keeps its changes: take each call's from on_result")
        return self._link.drive(self._link.drive(self._open(self._terms(context))).changes())

    def _open(self, terms: Json) -> _http.Operation[Chain]:
        tenure = {name: self._options.get(name) for name in ("idle_ms", "lifetime_ms", "persist")}
        return self._daemon.open_session(terms | tenure)

    def _terms(self, context: Any) -> Json:
        options: Mapping[str, Any] = self._options
        terms = {name: options.get(name) for name in ("grants", "strict", "networks", "image", "writable", "workspace")}
        terms["limits"] = self._limits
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
        request |= {"files": files, "user": self._options.get("user"), "nonce": secrets.token_hex(16)}
        if "key" in terms:
            try:
                chain = yield from self._open(terms)
            except AtCapacityError as error:
                return error
            is_bash = str(request["language"]).strip().lower() in ("bash", "sh", "shell")
            operation = chain.run(request | {"shell": is_bash or None})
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
