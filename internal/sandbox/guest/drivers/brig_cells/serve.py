"""Takes each cell from its request to its answer."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import binascii
import builtins
import errno
import os
import sys
from collections.abc import Callable

from . import channel, imports, main, native, show, source, streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CO_COROUTINE = 0x80
# A cell that names one of these needs a running loop, unless it also names one of those that start their own.
NEED_A_LOOP = {"create_task", "ensure_future", "get_running_loop"}
START_A_LOOP = {"run", "run_until_complete", "run_forever"}

own_pid = os.getpid()
interruptible = False


def on_interrupt(_signal: int, _frame: object) -> None:
    if interruptible:
        raise KeyboardInterrupt


def get_ipython() -> object:
    from .magics import shell

    return shell()


def evaluate(code: str, title: str) -> object:
    """Runs a cell, and returns its last expression unless a semicolon follows that."""
    parts, shown = source.prepare(code, title)
    names = {name for part in parts for name in part.co_names}
    if "get_ipython" in code:  # as a built-in, it would be seen by libraries that ask whether IPython is loaded
        vars(main).setdefault("get_ipython", get_ipython)
    value = None
    if any(part.co_flags & CO_COROUTINE for part in parts) or names & NEED_A_LOOP and not names & START_A_LOOP:
        from . import tasks

        value = tasks.evaluate(parts)
    else:
        for part in parts:
            value = eval(part, vars(main))
    return value if shown else None


def show_figures() -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    if hasattr(pyplot, "get_fignums"):
        from . import charts

        charts.show()


def enter(request: dict[str, Any], undo: list[Callable[[], object]]) -> None:
    """Applies what holds for one cell."""
    sys.argv = ["", *request.get("args", ())]
    env = request.get("env", {})
    show.bundled = env.pop("BRIG_DISPLAY", None) == "bundles"
    for name, value in env.items():
        undo.append(restorer(name, os.environ.get(name)))
        os.environ[name] = value
    if "dir" in request:
        before = os.getcwd()
        os.chdir(request["dir"])
        undo.append(lambda: os.chdir(before))
    if "stdin" in request:
        undo.append(lambda: streams.set_stdin(None))
        streams.set_stdin(binascii.a2b_base64(request["stdin"]))


def restorer(name: str, value: str | None) -> Callable[[], object]:
    return lambda: os.environ.pop(name, None) if value is None else os.environ.update({name: value})


def failure(error: BaseException) -> dict[str, object]:
    whole = source.describe(error)
    short = {part: channel.shorten(text) for part, text in whole.items()}
    if show.bundled and short != whole:
        from .bundles import emit

        emit({"error": whole})
    if isinstance(error, MemoryError):
        return {"error": short, "limit": "memory"}
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EFBIG):
        return {"error": short, "limit": "disk"}
    return {"error": short}


def attempt(step: Callable[[], object]) -> BaseException | None:
    """Takes a step that SIGINT can stop, and returns what it raised."""
    global interruptible
    try:
        try:
            interruptible = True
            step()
        finally:
            interruptible = False
    except BaseException as error:
        interruptible = False
        return error
    return None


def run(request: dict[str, Any]) -> dict[str, object]:
    done: dict[str, object] = {}
    undo: list[Callable[[], object]] = [streams.flush, streams.mend, imports.withdraw_stand_ins]

    def cell() -> None:
        enter(request, undo)
        value = evaluate(request["code"], f"<cell {request['id']}>")
        if value is not None:
            vars(builtins)["_"] = value
            done["value"] = show.conclude(value)

    error = attempt(cell)
    if not isinstance(error, (KeyboardInterrupt, MemoryError)):
        drawing = attempt(show_figures)
        error = drawing if error is None else error
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        undo.append(lambda: pyplot.close("all"))  # or half a chart would appear in the next cell
    if error is not None and not (isinstance(error, SystemExit) and error.code in (None, 0)):
        done = failure(error)
    error = drawing = None  # their frames hold the cell's locals, and this frame holds them
    for step in (*undo, native.flush):
        try:
            step()
        except Exception:  # the cell has broken what it was lent, and still has its answer
            continue
    if os.getpid() != own_pid:  # the cell forked, and this is the child
        os._exit(1 if "error" in done else 0)
    return {"id": request["id"], **done}


def reseed(request: dict[str, Any]) -> dict[str, object]:
    try:
        from . import dice

        dice.reseed()
    except Exception as error:
        return {"id": request["id"], **failure(error)}
    return {"id": request["id"]}


def serve() -> None:
    sys.modules["__main__"] = main
    vars(builtins)["display"] = show.display
    streams.install()
    imports.install()
    _signal.signal(_signal.SIGINT, on_interrupt)
    channel.send({"ready": True})
    while request := channel.receive():
        done = reseed(request) if request.get("reseed") else run(request)
        _signal.signal(_signal.SIGINT, on_interrupt)  # in case the cell took it over
        channel.send({"done": done})
        if tasks := sys.modules.get("brig_cells.tasks"):
            tasks.idle()
    os._exit(0)
