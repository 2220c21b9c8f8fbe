"""Joins an installed IPython to the cells, so that its displays, formatters and magics work."""

from __future__ import annotations

import builtins
import sys
from typing import Any

from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from . import magics, main, show, source


class Publisher(DisplayPublisher):
    def publish(self, data: dict[str, Any], *_args: object, **_options: object) -> None:
        show.publish(data)

    def clear_output(self, wait: bool = False) -> None:
        return None


class Shell(InteractiveShell):
    def system(self, command: str) -> None:
        """IPython's own needs a terminal device."""
        magics.run_command(self.var_expand(command, depth=1))

    def enable_gui(self, gui: object = None) -> None:
        return None

    def enable_matplotlib(self, gui: object = None) -> tuple[None, str]:
        return None, "inline"

    def init_virtualenv(self) -> None:
        return None

    def showtraceback(self, exc_tuple: Any = None, *_args: object, **_options: object) -> None:
        if error := (exc_tuple or sys.exc_info())[1]:
            print(source.describe(error)["traceback"], end="", file=sys.stderr)


def as_png(figure: object) -> bytes:
    from . import charts

    return charts.as_png(figure)


def start() -> None:
    if InteractiveShell.initialized():
        return
    variables = dict(vars(main))
    config = Config({"HistoryManager": {"enabled": False}})
    shell = Shell.instance(config=config, user_module=main, display_pub_class=Publisher, colors="nocolor")
    # The shell has set names that belong to the cells, or that would hide the driver's.
    for name in ("_", "__", "___", "exit", "quit", "open"):
        vars(main).pop(name, None)
    vars(main).update(variables)
    vars(builtins)["display"] = show.display
    show.formatter = shell.display_formatter
    show.formatter.formatters["image/png"].for_type_by_name("matplotlib.figure", "Figure", as_png)
