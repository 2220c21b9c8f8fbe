"""What cells commonly take from IPython.display, for a Python that has no IPython."""

from __future__ import annotations

import html
import json
import os
from typing import Any

from .show import DisplayHandle, display

__all__ = [
    "HTML", "JSON", "SVG", "DisplayHandle", "IFrame", "Image", "Javascript", "Latex", "Markdown", "Math", "Pretty",
    "clear_output", "display", "display_html", "display_markdown", "publish_display_data", "update_display",
]  # fmt: skip

SIGNATURES = {b"\xff\xd8": "image/jpeg", b"GIF8": "image/gif", b"RIFF": "image/webp"}


class DisplayObject:
    mime = "text/plain"

    def __init__(self, data: Any = None, url: str | None = None, filename: Any = None, **_options: object) -> None:
        if isinstance(data, os.PathLike) or isinstance(data, str) and os.path.isfile(data):
            filename = data
        elif isinstance(data, str) and data.startswith(("http://", "https://")) and isinstance(self, Image):
            data, url = None, data
        if filename is not None:
            with open(filename, "rb") as file:
                data = file.read()
        if isinstance(data, bytes) and not isinstance(self, Image):
            data = data.decode()
        self.data, self.url, self.filename = data, url, filename

    def __repr__(self) -> str:
        return f"<IPython.core.display.{type(self).__name__} object>"

    def _repr_mimebundle_(self, **_options: object) -> dict[str, Any]:
        return {self.mime: self.data}


class Pretty(DisplayObject):
    pass


class HTML(DisplayObject):
    mime = "text/html"


class Markdown(DisplayObject):
    mime = "text/markdown"


class Latex(DisplayObject):
    mime = "text/latex"


class SVG(DisplayObject):
    mime = "image/svg+xml"


class Javascript(DisplayObject):
    mime = "application/javascript"


class Math(DisplayObject):
    def _repr_mimebundle_(self, **_options: object) -> dict[str, Any]:
        return {"text/latex": f"$\\displaystyle {self.data.strip('$')}$"}


class JSON(DisplayObject):
    def _repr_mimebundle_(self, **_options: object) -> dict[str, Any]:
        return {"application/json": json.loads(self.data) if isinstance(self.data, str) else self.data}


class Image(DisplayObject):
    def _repr_mimebundle_(self, **_options: object) -> dict[str, Any]:
        if self.data is None:
            return {"text/html": f'<img src="{html.escape(self.url or "")}"/>'}
        if isinstance(self.data, str):
            raise FileNotFoundError(f"No such file or directory: {self.data!r}")
        return {next((mime for mark, mime in SIGNATURES.items() if self.data.startswith(mark)), "image/png"): self.data}


class IFrame(HTML):
    def __init__(self, src: str, width: object, height: object, **_options: object) -> None:
        src, width, height = (html.escape(str(part)) for part in (src, width, height))
        super().__init__(f'<iframe src="{src}" width="{width}" height="{height}"></iframe>')


def clear_output(wait: bool = False) -> None:
    """A result keeps what it has shown."""


def update_display(value: object, **options: Any) -> None:
    display(value, **options)


def publish_display_data(data: dict[str, Any], *_args: object, **_options: object) -> None:
    display(data, raw=True)


def display_html(*values: Any, raw: bool = False, **_options: object) -> None:
    display(*(map(HTML, values) if raw else values))


def display_markdown(*values: Any, raw: bool = False, **_options: object) -> None:
    display(*(map(Markdown, values) if raw else values))
