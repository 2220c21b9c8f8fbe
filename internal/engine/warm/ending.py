"""Skips the last part of the interpreter's end, where that would only free memory.

After the threads have been joined and the exit handlers have run, Python takes every module apart. In a fork that
copies each page, and costs many times what a small script does. It can be noticed only through a finalizer, so
the process just exits if the script ran to its last line and left none. In any doubt, Python goes on as always.
"""

import _thread
import _weakref
import atexit
import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# Native code may act when its objects are freed, as SQLite does, without showing a finalizer. These packages do not.
ONLY_HOLD_MEMORY = frozenset(
    """
    _asyncio _bisect _blake2 _bz2 _contextvars _csv _datetime _decimal _elementtree _hashlib _heapq _json _lzma _md5
    _opcode _pickle _posixsubprocess _queue _random _sha1 _sha2 _sha256 _sha3 _sha512 _socket _ssl _statistics _struct
    _typing _uuid _zoneinfo array binascii cmath fcntl grp math mmap pyexpat resource select termios unicodedata zlib
    PIL bottleneck contourpy kiwisolver lxml markupsafe matplotlib numexpr numpy pandas scipy sklearn yaml
    """.split()
)
# These modules' callbacks only take a dead object out of a table.
ONLY_KEEP_TABLES = "weakref", "_weakrefset", "importlib._bootstrap", "logging"
WEAK = _weakref.ref, _weakref.ProxyType, _weakref.CallableProxyType


class Ending:
    """Is freed when the interpreter drops its exit handlers, just after it has run the last."""

    def __init__(self) -> None:
        """Notes what the operator's modules are, once for all forks."""
        atexit.register(id, self)
        self.modules = set(sys.modules)
        self.last_module = next(reversed(sys.modules))
        ctypes = sys.modules.get("ctypes")
        self.flush_c_streams = ctypes.CDLL(None).fflush if ctypes else id
        self.notable = (*WEAK, ctypes.CDLL) if ctypes else WEAK  # NumPy loads ctypes, which few scripts then use
        self.exit = os._exit
        self.harmless = only_hold_memory(self.modules - {"_ctypes"})

    def watch(self) -> None:
        """Notes how the script finds things."""
        self.streams = sys.stdin, sys.stdout, sys.stderr
        self.main = sys.modules["__main__"]
        self.names = set(vars(self.main))

    def __del__(self, unfreeze: "Callable[[], None]" = gc.unfreeze) -> None:
        try:
            if sys._getframe().f_back is None and self.succeeded() and self.left_nothing():
                sys.stdout.flush()
                sys.stderr.flush()
                self.flush_c_streams(None)
                self.exit(0)
        except BaseException:
            pass
        self.__dict__.clear()
        unfreeze()

    def succeeded(self) -> bool:
        """Python removes __file__ and __cached__ after the script, but SystemExit ends it before that."""
        return (
            sys.modules["__main__"] is self.main
            and vars(self.main).keys() >= self.names  # or the script may have removed them itself
            and vars(self.main).keys().isdisjoint(("__file__", "__cached__"))
            and sys.excepthook is sys.__excepthook__
            and vars(sys).keys().isdisjoint(("last_type", "last_value", "last_traceback"))
        )

    def left_nothing(self) -> bool:
        if not self.harmless or _thread._count() > 0 or (sys.stdin, sys.stdout, sys.stderr) != self.streams:
            return False
        made = gc.get_objects()  # all but the frozen, which were here before the script
        kinds = {kind for kind in set(map(type, made)) if hasattr(kind, "__del__") or issubclass(kind, self.notable)}
        spent = all(o is self or is_spent(o) for o in made if type(o) in kinds)
        if len(sys.modules) == len(self.modules) and next(reversed(sys.modules)) is self.last_module:
            return spent  # and no module's name has been touched
        return spent and only_hold_memory(sys.modules.keys() - self.modules)


def only_hold_memory(modules: "set[str]") -> bool:
    def is_native(name: str) -> bool:
        if name in sys.builtin_module_names:
            return name in ("_ctypes", "_sqlite3", "_dbm", "_gdbm", "_curses", "_tkinter", "faulthandler", "readline")
        module = sys.modules[name]
        return type(module) is type(sys) and str(vars(module).get("__file__")).endswith(".so")

    return all(name.partition(".")[0] in ONLY_HOLD_MEMORY for name in modules if is_native(name))


def is_spent(o: "Any") -> bool:
    """Tells whether an object's finalizer, or a weak reference's callback, has nothing to do."""
    kind = type(o)
    if issubclass(kind, _weakref.ref):
        callback = o.__callback__
        if type(callback) is type(id):  # those of abstract classes and of thread-local data
            return callback.__name__ in ("_destroy", "_localdummy_destroyed", "clear_locals")
        return callback is None or callback.__module__ in ONLY_KEEP_TABLES
    if kind.__module__ == "_io":
        return o.closed or kind.__name__ in ("StringIO", "BytesIO")
    return kind.__name__ == "generator" and o.gi_frame is None
