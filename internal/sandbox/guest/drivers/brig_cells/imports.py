"""Finds what a cell has installed, and tells libraries as they are imported that this is a notebook."""

from __future__ import annotations

import os
import site
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType, SimpleNamespace

from . import show

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BACKEND = "module://brig_cells.charts"
STAND_INS = ("IPython", "IPython.display", "IPython.core", "IPython.core.display")

# The folders that pip installs into, each with the time at which it was last seen to change.
folders: dict[str, int | None] = {}


def changed(folder: str) -> int | None:
    try:
        return os.stat(folder).st_mtime_ns
    except OSError:
        return None


def notice_installs() -> None:
    for folder, seen in folders.items():
        if (now := changed(folder)) != seen:
            folders[folder] = now
            sys.path_importer_cache.pop(folder, None)
            site.addsitedir(folder)  # for the .pth files of editable installs


def choose_backend(execute: Callable[[], None]) -> None:
    """Names the backend only while matplotlib is imported, since a child process could not import it."""
    if os.environ.get("MPLBACKEND", "Agg") != "Agg":
        return execute()
    os.environ["MPLBACKEND"] = BACKEND
    try:
        return execute()
    finally:
        os.environ["MPLBACKEND"] = "Agg"


def start_shell(execute: Callable[[], None]) -> None:
    execute()
    from .shell import start

    start()


def widen_tables(execute: Callable[[], None]) -> None:
    """For a terminal, pandas leaves out the columns that do not fit in its width."""
    execute()
    sys.modules["pandas"].set_option("display.max_columns", 20)


def choose_renderer(execute: Callable[[], None]) -> None:
    """Plotly would open a browser, or refuse for want of two packages that it only uses to call display()."""
    execute()
    module: Any = sys.modules["plotly.io._renderers"]
    module.ipython_display = show
    module.nbformat = getattr(module, "nbformat", None) or SimpleNamespace(__version__="5")
    if not os.environ.get("PLOTLY_RENDERER"):
        module.renderers.default = "plotly_mimetype"


def show_pictures(execute: Callable[[], None]) -> None:
    """Pillow would look for a desktop's viewer. E2B's cells also show each picture that their own code saves."""
    execute()
    image: Any = sys.modules["PIL.Image"].Image
    save = image.save

    def save_and_show(self: Any, *args: Any, **options: Any) -> None:
        save(self, *args, **options)
        by_cell = sys._getframe(1).f_globals.get("__name__") == "__main__"
        if show.bundled and by_cell and isinstance(args[0] if args else options.get("fp"), (str, os.PathLike)):
            show.display(self)

    save_and_show.__doc__ = save.__doc__
    image.save, image.show = save_and_show, lambda self, title=None: show.display(self)


def watch_generators(execute: Callable[[], None]) -> None:
    execute()
    from .dice import watch

    watch(sys.modules["random"].Random)


def count_seeds(execute: Callable[[], None]) -> None:
    execute()
    from .dice import watch_numpy

    if hasattr(module := sys.modules.get("numpy.random.bit_generator"), "randbits"):
        watch_numpy(module)


ADAPTERS = {
    "IPython": start_shell,
    "PIL.Image": show_pictures,
    "matplotlib": choose_backend,
    "numpy.random": count_seeds,
    "pandas": widen_tables,
    "plotly.io._renderers": choose_renderer,
    "random": watch_generators,
}


class Watcher:
    """The first finder."""

    def find_spec(self, name: str, path: Any = None, _target: object = None) -> ModuleSpec | None:
        if path is None:
            notice_installs()
        if name not in ADAPTERS or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        # A loader of one file is this module's alone. A user's own pandas.py is not the library.
        standard = os.path.dirname(spec.origin or "") == os.path.dirname(os.__file__)
        if hasattr(loader, "path") and ("." in name or spec.submodule_search_locations or standard):
            execute = loader.exec_module

            def adapt(module: ModuleType) -> None:
                del loader.exec_module
                ADAPTERS[name](lambda: execute(module))

            loader.exec_module = adapt
        return spec


class StandIn:
    """The last finder. Where IPython is missing, it supplies IPython.display."""

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> ModuleSpec | None:
        if name not in STAND_INS:
            return None
        # A library that found the stand-in might count on the rest of IPython.
        frame: Any = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(("importlib", "_frozen_importlib")):
            frame = frame.f_back
        if "-packages/" in frame.f_code.co_filename and "/altair/" not in frame.f_code.co_filename:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from . import standin

        if module.__name__.endswith(".display"):
            vars(module).update({name: getattr(standin, name) for name in standin.__all__})
        else:
            vars(module).update(get_ipython=lambda: None, version_info=(0, 0, 0, ""), __version__="0")
            __import__(module.__name__ + ".display")


def withdraw_stand_ins() -> None:
    """Keeps them from libraries, and from hiding an IPython that is installed later."""
    for name in STAND_INS:
        if isinstance(getattr(sys.modules.get(name), "__loader__", None), StandIn):
            del sys.modules[name]


def install() -> None:
    """Gives sys.path what the -I flag has kept from the driver's own imports."""
    system = [folder for folder in site.getsitepackages() if folder in sys.path]
    folders.update({folder: changed(folder) for folder in site.getsitepackages()})
    # A virtual environment that is closed to the system's packages is closed to the user's too.
    if sys.base_prefix in site.PREFIXES and not os.environ.get("PYTHONNOUSERSITE"):
        site.ENABLE_USER_SITE, user = True, site.getusersitepackages()
        sys.path.insert(min(map(sys.path.index, system), default=len(sys.path)), user)
        folders[user] = None
    sys.path[:0] = ["", *filter(None, os.environ.get("PYTHONPATH", "").split(":"))]
    sys.meta_path.insert(0, Watcher())
    sys.meta_path.append(StandIn())
