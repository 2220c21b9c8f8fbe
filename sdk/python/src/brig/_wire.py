"""Between the types and JSON."""

from __future__ import annotations

import base64
import dataclasses
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import quote

from .errors import BadReplyError, BrigError, InsufficientIsolationError, InvalidRequestError
from .types import CellError, Connection, Display, File, FileChange, Json, Package, Result, Snapshot

T = TypeVar("T", Connection, Package, Snapshot)
TIERS = ("none", "process", "container", "kernel", "vm")
# As in os.listdir, each byte of a name that is not UTF-8 stands as one of these.
_STRAY = re.compile("[\udc80-\udcff]")


def refuse(detail: str) -> InvalidRequestError:
    return InvalidRequestError(detail, nothing_ran=True)


def rank(tier: str | None) -> int:
    """An unknown tier is below every floor."""
    return TIERS.index(tier) if tier in TIERS else 0


def highest(*floors: str | None) -> str | None:
    names = [floor.lower() for floor in floors if floor]
    for name in names:
        if name not in TIERS:
            raise refuse(f"unknown tier {name!r}: use process, container, kernel or vm")
    return max(names, key=rank, default=None)


def check_tier(tier: str, floor: str | None) -> None:
    """Makes no claim that nothing ran: a daemon that ignored the floor may have run anything."""
    if rank(tier) < rank(floor):
        raise InsufficientIsolationError(f"the daemon answered with the tier {tier!r}, below the floor {floor!r}")


@contextmanager
def reading(kind: type[BrigError] = BadReplyError) -> Iterator[None]:
    """Turns what a document of the wrong shape raises into one of brig's errors."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as cause:
        raise kind(f"the reply is not what a brig daemon sends: {cause!r:.200}") from cause


def decode(text: str | None) -> bytes:
    return base64.b64decode(text or "", validate=True)


def content(item: Mapping[str, Any], text: str = "text", exact: str = "base64") -> bytes:
    return decode(item.get(exact)) or (item.get(text) or "").encode()


def exact(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def name(item: Mapping[str, Any], key: str = "path") -> str:
    return decode(item.get(key + "_base64")).decode(errors="surrogateescape") or str(item[key])


def segment(name: str) -> str:
    """One segment of a URL's path, which nothing on the way takes for "." or ".."."""
    if not name:
        raise refuse("a name or an id is empty")
    return quote(exact(name), safe="") if name.strip(".") else name.replace(".", "%2E")


def request(options: Mapping[str, Any], floor: str | None) -> Json:
    """Returns a copy, so that what is verified is what was sent."""
    body = {**options, "min_tier": highest(options.get("min_tier"), floor)}
    if isinstance(snapshot := body.get("snapshot"), Snapshot):
        body["snapshot"] = snapshot.id
    try:
        if isinstance(body.get("stdin"), (bytes, bytearray, memoryview)):
            body["stdin_base64"] = base64.b64encode(body.pop("stdin")).decode()
        elif not isinstance(body.get("stdin"), str | None):
            raise refuse("only a run takes live stdin: give text or bytes, or write to a command from spawn")
        for name in ("files", "sources", "outputs"):
            files = body.get(name) or []
            if isinstance(files, Mapping):
                files = [File(path, data.encode() if isinstance(data, str) else data) for path, data in files.items()]
            body[name] = [sent_file(file) for file in files] or None
        if isinstance(body.get("collect"), (list, tuple)):
            body["collect"] = [_STRAY.sub(lambda c: f"\\x{exact(c[0]).hex()}", glob) for glob in body["collect"]]
        body["env"] = dict(body.get("env") or {}) or None
        present = {name: value for name, value in body.items() if value is not None}
        return dict(json.loads(json.dumps(present, ensure_ascii=False, allow_nan=False).encode()))
    except (TypeError, ValueError, AttributeError) as cause:
        raise refuse(f"the request cannot be sent as JSON in UTF-8: {cause}") from cause


def sent_file(file: File) -> Json:
    data = base64.b64encode(file.content).decode()
    path = {"path": file.path}
    if _STRAY.search(file.path):
        path = {"path_base64": base64.b64encode(exact(file.path)).decode()}
    return {**path, "base64": data, "executable": file.executable, "after_compile": file.after_compile}


def display(item: Json) -> Display:
    return Display(item["mime"], item.get("text", ""), decode(item.get("base64")))


def known(kind: type[T], item: Json) -> T:
    """Leaves out the members that a later release has added."""
    return kind(**{field.name: item[field.name] for field in dataclasses.fields(kind) if field.name in item})


def _file(item: Json) -> File:
    return File(name(item), content(item), item.get("executable", False))


def _change(c: Json) -> FileChange:
    before = c.get("before_sha256", "")
    return FileChange(c["kind"], _file(c["file"]), c.get("link", False), before, c.get("conflict", False))


def result(raw: Json) -> Result:
    error = raw.get("error")
    return Result(
        status=raw["status"],
        exit_code=raw["exit_code"],
        signal=raw.get("signal", 0),
        stdout=raw["stdout"],
        stderr=raw["stderr"],
        value=raw.get("value", ""),
        error=None if error is None else CellError(error["name"], error["message"], error["traceback"]),
        tier=raw["tier"],
        provider=raw.get("provider", ""),
        fresh=raw["fresh"],
        warm=raw.get("warm", False),
        usage=raw.get("usage", {}),
        limits_hit=raw.get("limits_hit") or [],
        record_sha256=raw["record_sha256"],
        stdout_bytes=content(raw, "stdout", "stdout_base64"),
        stderr_bytes=content(raw, "stderr", "stderr_base64"),
        dropped_bytes=raw.get("dropped_bytes", 0),
        compile_output=raw.get("compile_output", ""),
        displays=[display(item) for item in raw.get("displays") or []],
        files=[_file(item) for item in raw.get("files") or []],
        files_omitted=raw.get("files_omitted", False),
        calls=raw.get("calls") or [],
        enforced=raw.get("enforced") or {},
        receipt=raw.get("receipt") or {},
        raw=raw,
        hint=raw.get("hint", ""),
        connections=[known(Connection, item) for item in raw.get("connections") or []],
        packages=[known(Package, item) for item in raw.get("packages") or []],
        changes=[_change(item) for item in raw.get("changes") or []],
    )
