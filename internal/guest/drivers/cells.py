"""Runs cells as a notebook does, taking them from descriptor 3."""

from __future__ import annotations

import ast
import binascii
import builtins
import errno
import io
import json
import linecache
import os
import signal
import sys
import traceback
import types
from _thread import RLock
from collections.abc import Callable
from importlib.machinery import ModuleSpec

# The typing module takes longer to import than all of the above.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_TEXT = 1 << 20
CO_COROUTINE = 0x80
BACKEND = "brig_inline"
# The first of these that an object offers is displayed.
RICH_FORMS = {
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
    "_repr_svg_": "image/svg+xml",
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_latex_": "text/latex",
}
# Families that have the glyphs which matplotlib's own font lacks, best first.
FALLBACK_FONTS = (
    "Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "Source Han Sans SC", "Source Han Sans CN",
    "WenQuanYi Zen Hei", "WenQuanYi Micro Hei", "Droid Sans Fallback",
)  # fmt: skip

channel = os.dup(3)  # which children do not inherit
os.close(3)
sending = RLock()
own_pid = os.getpid()
main = types.ModuleType("__main__")
# Bound now, because a cell may patch the modules.
encode, decode, write = json.JSONEncoder().encode, json.JSONDecoder().decode, os.write
interruptible = False
loop: Any = None


def on_interrupt(_signal: int, _frame: object) -> None:
    if interruptible:
        raise KeyboardInterrupt


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            if stream is not None:
                stream.flush()
        except Exception:  # a cell may have closed or replaced it
            continue


def send(event: dict[str, object]) -> None:
    flush()
    # The first newline ends an event that an interrupt cut short.
    data = memoryview(f"\n{encode(event)}\n".encode())
    with sending:
        while data:
            data = data[write(channel, data) :]


def show(mime: str, content: str | bytes) -> None:
    if isinstance(content, bytes):
        send({"display": {"mime": mime, "base64": binascii.b2a_base64(content, newline=False).decode()}})
    else:
        send({"display": {"mime": mime, "text": content}})


def show_figure(figure: Any) -> None:
    add_fallback_font(figure)
    png = io.BytesIO()
    figure.savefig(png, format="png", bbox_inches="tight")
    show("image/png", png.getvalue())


def show_figures(*_args: object, **_kwargs: object) -> None:
    """Displays and closes every open figure."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot is None or not hasattr(pyplot, "get_fignums"):
        return
    try:
        for number in pyplot.get_fignums():
            figure = pyplot.figure(number)
            if figure.axes or figure.images or figure.texts:
                show_figure(figure)
    finally:
        pyplot.close("all")


def add_fallback_font(figure: Any = None) -> None:
    """Adds a CJK font to the defaults, and to a figure's texts, whose style may have dropped it."""
    matplotlib = sys.modules["matplotlib"]
    installed = {font.name for font in sys.modules["matplotlib.font_manager"].fontManager.ttflist}
    fallback = next((name for name in FALLBACK_FONTS if name in installed), None)
    if fallback is None:
        return
    if fallback not in matplotlib.rcParams["font.family"]:
        matplotlib.rcParams["font.family"] = [*matplotlib.rcParams["font.family"], fallback]
    for text in figure.findobj(matplotlib.text.Text) if figure else ():
        if fallback not in text.get_fontfamily():
            text.set_fontfamily([*text.get_fontfamily(), fallback])


class Backend:
    """Imports the matplotlib backend whose show() displays figures."""

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader) if name == BACKEND else None

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        agg = __import__("matplotlib.backends.backend_agg", fromlist=["FigureCanvasAgg"])
        vars(module).update(FigureCanvas=agg.FigureCanvasAgg, show=show_figures)
        add_fallback_font()


class BackendChooser:
    """Names that backend just while matplotlib is imported, since a child process could not import it."""

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> None:
        if name == "matplotlib" and os.environ.get("MPLBACKEND", "Agg") == "Agg":
            os.environ["MPLBACKEND"] = "module://" + BACKEND
        elif "matplotlib" in sys.modules and hasattr(sys.modules["matplotlib"], "get_backend"):
            restore_backend()


def restore_backend() -> None:
    if os.environ.get("MPLBACKEND") == "module://" + BACKEND:
        os.environ["MPLBACKEND"] = "Agg"


def show_rich(value: Any) -> bool:
    """Displays the richest form that a value has, if it has one."""
    figures = sys.modules.get("matplotlib.figure")
    if figures and isinstance(value, figures.Figure):
        show_figure(value)
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(value)
        return True
    for method, mime in RICH_FORMS.items():
        if callable(getattr(type(value), method, None)):
            content = getattr(value, method)()
            if isinstance(content, tuple):  # with metadata
                content = content[0]
            if isinstance(content, (str, bytes)):
                show(mime, content)
                return True
    return False


def display(*values: object) -> None:
    """Displays each value: a figure as PNG, a data frame as HTML, and anything plain as text."""
    for value in values:
        if not show_rich(value):
            show("text/plain", shorten(repr(value)))


def shorten(text: str) -> str:
    return text if len(text) <= MAX_TEXT else f"{text[: MAX_TEXT // 2]}…{text[-MAX_TEXT // 2 :]}"


def finish(coroutine: Any) -> object:
    """Awaits a cell on a loop that lasts, so that tasks and connections carry over."""
    global loop
    import asyncio

    if loop is None or loop.is_closed():
        loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    task = loop.create_task(coroutine)
    try:
        return loop.run_until_complete(task)
    finally:
        if task.cancel():
            loop.run_until_complete(asyncio.wait([task]))


async def evaluate_async(parts: list[types.CodeType]) -> object:
    value = None
    for code in parts:
        value = eval(code, vars(main))
        if code.co_flags & CO_COROUTINE:
            value = await value
    return value


def evaluate(source: str, name: str) -> object:
    """Runs a cell, and returns its last expression unless a semicolon follows that."""
    lines = [line.rstrip("\n") + "\n" for line in io.StringIO(source, newline=None)]
    linecache.cache[name] = (len(source), None, lines, name)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    tree: Any = compile(source, name, "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    parts = [compile(tree, name, "exec", flags, dont_inherit=True)] if tree.body else []
    if last:
        parts.append(compile(ast.Expression(last.value), name, "eval", flags, dont_inherit=True))
    value = None
    if any(code.co_flags & CO_COROUTINE for code in parts):
        value = finish(evaluate_async(parts))
    else:
        for code in parts:
            value = eval(code, vars(main))
    if last and lines[last.end_lineno - 1].encode()[last.end_col_offset :].lstrip().startswith(b";"):
        return None
    return value


def is_cell(filename: str) -> bool:
    return filename.startswith("<cell ")


def describe(error: BaseException) -> dict[str, str]:
    """Keeps the frames of cells and of files in /box, and leaves out the driver's and libraries'."""
    report = traceback.TracebackException.from_exception(error)
    pending: list[Any] = [report]
    while pending:
        part = pending.pop()
        part.stack[:] = [f for f in part.stack if is_cell(f.filename) or f.filename.startswith(("/box/", "./"))]
        pending += filter(None, [part.__cause__, part.__context__, *(getattr(part, "exceptions", None) or ())])
    try:
        message = str(error)
    except Exception:
        message = "<exception str() failed>"
    return {"name": type(error).__name__, "message": shorten(message), "traceback": shorten("".join(report.format()))}


def set_stdin(data: bytes | None) -> None:
    """Makes the data descriptor 0, for the cell and for its children."""
    name = os.devnull if data is None else f"/tmp/.stdin-{own_pid}"
    fd = os.open(name, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)
    if data is not None:
        os.unlink(name)
        with open(fd, "wb", closefd=False) as file:
            file.write(data)
        os.lseek(fd, 0, os.SEEK_SET)
    os.dup2(fd, 0)
    if fd != 0:
        os.close(fd)
    sys.stdin = open(0, encoding="utf-8", closefd=False)


def enter(request: dict[str, Any], undo: list[Callable[[], object]]) -> None:
    """Applies what holds for one cell."""
    sys.argv = ["", *request.get("args", ())]
    for name, value in request.get("env", {}).items():
        before = os.environ.get(name)
        undo.append(restorer(name, before))
        os.environ[name] = value
    if "stdin" in request:
        undo.append(lambda: set_stdin(None))
        set_stdin(binascii.a2b_base64(request["stdin"]))


def restorer(name: str, value: str | None) -> Callable[[], object]:
    return lambda: os.environ.pop(name, None) if value is None else os.environ.update({name: value})


def run(request: dict[str, Any]) -> dict[str, object]:
    global interruptible
    done: dict[str, object] = {"id": request["id"]}
    undo: list[Callable[[], object]] = [restore_backend]
    try:
        try:
            enter(request, undo)
            interruptible = True
            value = evaluate(request["code"], f"<cell {request['id']}>")
            if value is not None:
                vars(builtins)["_"] = value
                done["value"] = shorten(repr(value))
                show_rich(value)
            show_figures()
        finally:
            interruptible = False
    except BaseException as error:
        interruptible = False
        if not (isinstance(error, SystemExit) and error.code in (None, 0)):
            done.pop("value", None)
            done["error"] = describe(error)
        if isinstance(error, MemoryError):
            done["limit"] = "memory"
        elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EFBIG):
            done["limit"] = "disk"
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            undo.append(lambda: pyplot.close("all"))  # or half a chart would appear in the next cell
    for step in undo:
        try:
            step()
        except Exception:  # the cell has broken what it was lent, and still has its answer
            continue
    if os.getpid() != own_pid:  # the cell forked, and this is the child
        flush()
        os._exit(1 if "error" in done else 0)
    return done


def serve() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(line_buffering=True)
    driver = sys.modules["__main__"]
    sys.modules.update({"__main__": main, "brig_cells": driver})
    vars(builtins)["display"] = display
    finders: list[Any] = [BackendChooser(), Backend()]
    sys.meta_path[:0] = finders
    sys.path[:0] = ["", *filter(None, os.environ.get("PYTHONPATH", "").split(":"))]
    signal.signal(signal.SIGINT, on_interrupt)
    send({"ready": True})
    with open(channel, "rb", closefd=False) as requests:
        for line in requests:
            done = run(decode(line.decode()))
            signal.signal(signal.SIGINT, on_interrupt)  # in case the cell took it over
            send({"done": done})
    os._exit(0)


serve()
