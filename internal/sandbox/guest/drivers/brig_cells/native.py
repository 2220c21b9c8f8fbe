"""Empties the buffers of C and C++, which a program's exit would have emptied."""

from __future__ import annotations

import _thread
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# How many libraries had been loaded at the last search for C++'s, and that library once it is found.
searched_at = -1
cxx: Any = None
loads = 0
visit: Any = None


def note_loads(info: Any, _size: int, _data: int) -> int:
    global loads
    loads = info[4]  # dlpi_adds
    return 1  # every library's entry has the same count


try:
    import ctypes

    libc: Any = ctypes.CDLL(None)
except (ImportError, OSError):  # this Python can load no native code
    libc = None


def may_have_loaded_more() -> bool:
    """A search that fails looks through the disk, and takes longer than a small cell."""
    global searched_at, visit
    # The loader is locked during the visit, and another thread could take the interpreter and wait for it.
    if _thread._count():
        return True
    if visit is None:
        kind = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_uint64), ctypes.c_size_t, ctypes.c_void_p)
        try:
            visit = kind(note_loads)
        except MemoryError:  # no code can be made at run time
            return True
    libc.dl_iterate_phdr(visit, None)
    more, searched_at = loads != searched_at, loads
    return more


def flush() -> None:
    global cxx
    if libc is None:
        return
    try:
        # Flushing every stream waits for any that another thread is reading.
        libc.fflush(ctypes.c_void_p.in_dll(libc, "stdout") if _thread._count() else None)
        if cxx is None and may_have_loaded_more():
            cxx = ctypes.CDLL("libstdc++.so.6", os.RTLD_NOLOAD)
        for name in ("_ZSt4cout", "_ZSt4clog") if cxx else ():
            stream = ctypes.c_void_p.in_dll(cxx, name)
            if stream.value:  # it has been constructed
                cxx._ZNSo5flushEv(ctypes.byref(stream))
    except (OSError, ValueError, AttributeError):  # there is no such library here
        return
