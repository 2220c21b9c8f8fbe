"""Compiles cells as IPython does, and describes their exceptions."""

from __future__ import annotations
import __future__

import ast
import io
import linecache
import os
import traceback
from importlib.util import source_hash
from types import CodeType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The features that are still optional.
FUTURES = __future__.annotations.compiler_flag | __future__.barry_as_FLUFL.compiler_flag
MAX_FILES = 128
# Libraries that cache a function by its file, such as numba and joblib, know a notebook by this name.
FOLDER = f"/tmp/ipykernel_{os.getpid()}"

flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
# What tracebacks call each file.
titles: dict[str, str] = {}
saved: list[str] = []


def save(path: str, source: str) -> None:
    """Keeps the latest cells that define functions on disk. Without IPython, numba caches no others."""
    try:
        os.makedirs(FOLDER, exist_ok=True)
        with open(path, "x", encoding="utf-8") as file:
            saved.append(path)
            file.write(source)
        if len(saved) > MAX_FILES:
            os.unlink(saved.pop(0))
    except OSError:  # it is there already, or the disk is full
        return


def parse(source: str, path: str) -> Any:
    return compile(source, path, "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)


def prepare(source: str, title: str) -> tuple[list[CodeType], bool]:
    """Returns a cell's statements, and whether the last one's value is to be shown."""
    global flags
    source = io.StringIO(source, newline=None).read()
    path = f"{FOLDER}/{source_hash(source.encode()).hex()}.py"
    titles[path] = title
    lines = [line + "\n" for line in source.split("\n")]
    linecache.cache[path] = (len(source), None, lines, path)
    try:
        tree = parse(source, title)
    except SyntaxError:
        tree = None
    if tree is None:
        from .syntax import to_python

        source = to_python(source, lambda text: parse(text, title))
        tree = parse(source, title)
    if "def " in source:
        save(path, source)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    parts = []
    for statement in tree.body:
        parts.append(compile(ast.Module([statement], []), path, "exec", flags, dont_inherit=True))
        flags |= parts[-1].co_flags & FUTURES
    if last is None:
        return parts, False
    parts.append(compile(ast.Expression(last.value), path, "eval", flags, dont_inherit=True))
    rest = source.split("\n")[last.end_lineno - 1].encode()[last.end_col_offset :]
    return parts, not rest.lstrip().startswith(b";")


def describe(error: BaseException) -> dict[str, str]:
    """Keeps the frames of cells and of files in /box, and leaves out the driver's and libraries'."""
    if isinstance(error, SyntaxError) and error.filename in titles:
        error.text = error.text or linecache.getline(error.filename, error.lineno or 0)
        error.filename = titles[error.filename]
    report = traceback.TracebackException.from_exception(error)
    pending: list[Any] = [report]
    while pending:
        part = pending.pop()
        part.stack[:] = [f for f in part.stack if f.filename in titles or f.filename.startswith(("/box/", "./"))]
        for frame in part.stack:
            frame.filename = titles.get(frame.filename, frame.filename)
        pending += filter(None, [part.__cause__, part.__context__, *(getattr(part, "exceptions", None) or ())])
    try:
        message = str(error)
    except Exception:
        message = "<exception str() failed>"
    return {"name": type(error).__name__, "message": message, "traceback": "".join(report.format())}
