"""Displays, by the methods that objects have for Jupyter."""

from __future__ import annotations

import binascii
import sys

from . import channel, source

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

METHODS = {
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "image/svg+xml": "_repr_svg_",
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "application/pdf": "_repr_pdf_",
    "application/json": "_repr_json_",
    "application/javascript": "_repr_javascript_",
}
BINARY = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
# These have no form but their text, and cannot be given one.
PLAIN = (bool, int, float, str, bytes, tuple, list, dict, set)
# It stands for a live widget, which only a notebook's page can draw.
WIDGET = "application/vnd.jupyter.widget-view+json"

# IPython's, once a cell has imported it. Libraries register forms with it.
formatter: Any = None
# Whether the running cell wants every form of what it shows.
bundled = False


def ask(value: object, method: str, **options: object) -> Any:
    """A form that fails is reported and left out: the cell's own code has not failed."""
    if not callable(getattr(type(value), method, None)):
        return None
    try:
        content = getattr(value, method)(**options)
    except NotImplementedError:
        return None
    except Exception as error:
        print(source.describe(error)["traceback"], end="", file=sys.stderr)
        return None
    return content[0] if isinstance(content, tuple) else content  # without its metadata


def is_figure(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ()))


def forms(value: Any) -> dict[str, Any]:
    """Returns a value's forms by MIME type, and none for a value that has displayed itself."""
    if is_figure(value):
        from .charts import as_png

        return {"image/png": as_png(value), "text/plain": repr(value)}
    if formatter:
        return formatter.format(value)[0]
    if callable(getattr(type(value), "_ipython_display_", None)):
        ask(value, "_ipython_display_")
        return {}
    found = ask(value, "_repr_mimebundle_", include=None, exclude=None)
    found = dict(found) if isinstance(found, dict) else {}
    for mime, method in METHODS.items():
        if mime not in found and (content := ask(value, method)) is not None:
            found[mime] = content
    return {"text/plain": None, **found}


def richest(data: dict[str, Any]) -> str:
    order = [*METHODS, *data]
    return next((mime for mime in order if mime in data and mime not in ("text/plain", WIDGET)), "text/plain")


def base64(content: bytes) -> str:
    return binascii.b2a_base64(content, newline=False).decode()


def publish(data: dict[str, Any]) -> None:
    """Displays the richest of an object's forms."""
    if bundled:
        from .bundles import send

        send(data)
        return
    mime = richest(data)
    content = data.get(mime)
    if isinstance(content, str) and mime in BINARY:
        content = binascii.a2b_base64(content)
    if isinstance(content, (bytes, bytearray)):
        channel.send({"display": {"mime": mime, "base64": base64(bytes(content))}})
    elif isinstance(content, str):
        channel.send({"display": {"mime": mime, "text": channel.shorten(content) if mime == "text/plain" else content}})
    elif content is not None:
        from .bundles import as_json

        channel.send({"display": {"mime": mime, "text": channel.encode(as_json(content))}})


class DisplayHandle:
    """A result cannot change what it has shown, so an update is one more display."""

    def __init__(self, display_id: object = None) -> None:
        self.display_id = display_id

    def display(self, value: object, **options: Any) -> None:
        display(value, **options)

    update = display


def display(*values: Any, raw: bool = False, display_id: object = None, **_options: object) -> DisplayHandle | None:
    """Displays each value: a figure as PNG, a data frame as HTML, and anything plain as text."""
    for value in values:
        data = value if raw else forms(value)
        if not raw and data and data.get("text/plain") is None:
            data["text/plain"] = repr(value)
        if bundled and data and not raw:
            from .bundles import send

            send(data, value)
        elif data:
            publish(data)
    return DisplayHandle(display_id) if display_id else None


def conclude(value: object) -> str:
    """Shows a cell's last expression, and returns the text that is its value."""
    if type(value) in PLAIN and not (formatter or bundled):
        return channel.shorten(repr(value))
    text, data = repr(value), forms(value)
    if is_figure(value) and (pyplot := sys.modules.get("matplotlib.pyplot")):
        pyplot.close(value)  # or the cell's end would show it again
    if bundled:
        from .bundles import send

        if data:
            send({**data, "text/plain": text}, value, is_main=True)
        return ""
    if richest(data) != "text/plain":
        publish(data)
    return channel.shorten(text)
