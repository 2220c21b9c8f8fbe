"""The calls about snapshots, and the care of those that the SDK makes for its own use."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable
from contextlib import suppress

from . import _wire
from ._content import Body
from ._http import Call, Operation
from ._workspace import Tree
from .errors import BrigError, NotFoundError, VerificationError
from .receipts import Keys, _compare
from .types import Content, Folder, Json, Snapshot

_PATH = "/v1/snapshots"
# By daemon and token, since clients and tools are often made for each request, and then by session.
# One that has paused needs the snapshot that it started from, to tell its changes.
_lent: dict[Hashable, dict[str, Snapshot]] = {}


def described(reply: Json, record: Json | None) -> Snapshot:
    made = _wire.known(Snapshot, reply)
    if record:
        _compare("snapshot", {name: (reply[name], record["snapshot"][name]) for name in ("id", "sha256", "kept")})
    return made


def _about(method: str, snapshot: str | Snapshot, owner: str | None, tail: str = "") -> Call:
    if isinstance(snapshot, Snapshot):
        owner, snapshot = owner or snapshot.owner, snapshot.id
    return Call(method, f"{_PATH}/{_wire.segment(snapshot)}{tail}", owner=owner)


class Snapshots:
    def __init__(self, scope: Hashable, trust: Callable[[], Operation[Keys | None]]) -> None:
        self._trust, self._lent = trust, _lent.setdefault(scope, {})

    def all(self, owner: str | None) -> Operation[list[Snapshot]]:
        reply = yield Call("GET", _PATH, owner=owner)
        return [_wire.known(Snapshot, item) for item in reply["snapshots"] or []]

    def remove(self, snapshot: str | Snapshot, owner: str | None) -> Operation[None]:
        yield _about("DELETE", snapshot, owner)

    def receipts(self, snapshot: str | Snapshot, owner: str | None) -> Operation[list[Json]]:
        keys = yield from self._trust()
        receipts: list[Json] = (yield _about("GET", snapshot, owner, "/receipts"))["receipts"] or []
        if keys and keys.verify_lineage(receipts)[-1].get("snapshot", {}).get("id") != getattr(
            snapshot, "id", snapshot
        ):
            raise VerificationError("the receipts lead to another snapshot")
        return receipts

    def upload(self, source: Folder | Content, owner: str | None) -> Operation[Snapshot]:
        body = Body(Tree(source), repeatable=True) if isinstance(source, (str, os.PathLike)) else Body(source)
        keys = yield from self._trust()
        reply = yield Call("POST", _PATH, owner=owner, body=body)
        record = keys.open(reply.get("receipt")) if keys else None
        if record:
            _compare("upload", {"kind": ("snapshot", record["kind"]), "owner": (owner, record.get("owner"))})
        return described(reply, record)

    def lend(self, snapshot: Snapshot, session: str) -> None:
        self._lent[session] = snapshot

    def discard(self, snapshot: Snapshot | None) -> Operation[None]:
        """Removes it unless a session has it. A failure must not cost the caller a result, and it expires anyway."""
        if snapshot and snapshot not in list(self._lent.values()):
            with suppress(BrigError):
                yield from self.remove(snapshot, None)

    def take_back(self, session: str) -> Operation[None]:
        yield from self.discard(self._lent.pop(session, None))

    def sweep(self, most: int) -> Operation[None]:
        """Takes back from sessions that ended without a close. Those that go on move to the end of the line."""
        for session, snapshot in list(self._lent.items())[:most]:
            try:
                info = yield Call("GET", "/v1/sessions/" + _wire.segment(session), owner=snapshot.owner)
            except NotFoundError:
                info = {"state": "ended"}
            except BrigError:
                return
            if info["state"] == "ended":
                yield from self.take_back(session)
            elif self._lent.pop(session, None):
                self.lend(snapshot, session)
