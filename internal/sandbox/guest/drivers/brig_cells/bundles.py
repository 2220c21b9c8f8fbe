"""Displays that hold every form of an object, as package cell describes them."""

from __future__ import annotations

import enum
import json
import sys
from typing import Any

from . import channel, show

MIME = "application/vnd.brig.bundle+json"


def plain(value: Any) -> object:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if type(value).__module__ == "numpy":
        return value.tolist()
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if isinstance(value, enum.Enum):
        return value.value
    if type(value).__module__ == "uuid":
        return str(value)
    raise TypeError(f"{type(value).__name__} has no form in JSON")


def as_json(value: object) -> object:
    """Returns the value in JSON's own types, where NaN and the infinities are null."""
    return json.loads(json.dumps(value, default=plain), parse_constant=lambda _: None)


def emit(bundle: dict[str, object]) -> None:
    channel.send({"display": {"mime": MIME, "text": channel.encode(bundle)}})


def send(data: dict[str, Any], value: Any = None, is_main: bool = False) -> None:
    data = dict(data)
    pandas = sys.modules.get("pandas")
    if isinstance(value, (dict, list)):
        data.setdefault("application/json", value)
    elif pandas and isinstance(value, pandas.DataFrame) and value.columns.is_unique:
        data["e2b/data"] = value.to_dict(orient="list")
    elif show.is_figure(value):
        from .figures import describe

        if chart := describe(value):
            data["e2b/chart"] = chart
    sendable: dict[str, object] = {}
    for mime, content in data.items():
        try:
            sendable[mime] = show.base64(content) if isinstance(content, bytes) else as_json(content)
        except (TypeError, ValueError, RecursionError):  # the object has its other forms
            continue
    emit({"main": is_main, "data": sendable})
