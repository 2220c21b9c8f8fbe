"""The calls that list and end sessions and runs. No receipt bears them out."""

from __future__ import annotations

from typing import cast

from . import _wire
from ._http import Call, Operation
from .types import Activity, Json, SessionInfo


def session_info(reply: Json) -> SessionInfo:
    absent: Json = {"grants": [], "networks": [], "image": "", "writable": False, "persist": False, "restored": None}
    absent |= {"caller": "", "owner": "", "usage": None, "reason": "", "detail": "", "ended": None}
    return cast(SessionInfo, absent | reply)


def sessions() -> Operation[list[SessionInfo]]:
    return [session_info(item) for item in (yield Call("GET", "/v1/sessions"))["sessions"]]


def activity() -> Operation[Activity]:
    reply = yield Call("GET", "/v1/activity")
    listed = {name: [session_info(item) for item in reply[name]] for name in ("sessions", "ended")}
    return cast(Activity, {"workers": []} | reply | listed)


def kill_session(id: str, owner: str | None) -> Operation[None]:
    yield Call("DELETE", "/v1/sessions/" + _wire.segment(id), owner=owner)


def kill_run(id: str) -> Operation[None]:
    yield Call("DELETE", "/v1/runs/" + _wire.segment(id))
