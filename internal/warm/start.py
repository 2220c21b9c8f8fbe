"""Starts Python ahead of its script, and then runs the script as `python3 FILE ARG...` would.

Arguments: FILE, the modules to load, and optionally source that forks. When it is ready the interpreter
writes one byte to descriptor 3, and reads the length of the arguments and then each with a NUL after it.
"""

import _thread
import _weakref
import atexit
import ctypes
import gc
import os
import sys
from types import ModuleType

flush_c_streams = ctypes.CDLL(None).fflush


def prepare() -> "tuple[str, list[str]]":
    _, file, modules, *forking = sys.argv
    for name in modules.split():
        __import__(name)
    generators = find_generators()
    gc.collect()
    gc.freeze()  # so that the collector does not copy, or even visit, what is here already
    for source in forking:
        exec(source, {})
        for reseed in generators:
            reseed()
    rehearse()
    gc.freeze()
    os.write(3, b"R")
    data = b""
    while len(data) < 8 or len(data) < 8 + int(data[:8]):
        data += os.read(3, 1 << 17) or os._exit(0)
    os.close(3)
    return file, [os.fsdecode(arg) for arg in data[8:].split(b"\0")[:-1]]


def rehearse() -> None:
    """Takes now the page faults that any script would, since a fork starts with few of its pages mapped."""
    with open(os.devnull, "rb") as source, open(os.devnull, "w") as sink:
        text = source.read() + b"def f(n):\n    return [n + 1, 'a']\nprint(f(1), file=sink)"
        exec(compile(text, os.path.abspath("rehearsal"), "exec"), {**vars(new_main("")), "sink": sink})
    flush([sys.stdout, sys.stderr])
    flush_c_streams(None)
    set(sys.modules)
    gc.collect()


def find_generators() -> list:
    """Returns a function for each random generator of a loaded module, which forks would otherwise share."""
    found = []
    if random := sys.modules.get("random"):
        found += [o.seed for o in gc.get_objects() if type(o) is random.Random]
    if numpy_random := sys.modules.get("numpy.random"):
        for o in gc.get_objects():
            if issubclass(type(o), numpy_random.BitGenerator):
                found.append(lambda o=o: setattr(o, "state", type(o)().state))
    return found


def new_main(path: str) -> ModuleType:
    main = ModuleType("__main__")
    loader = sys.modules["_frozen_importlib_external"].SourceFileLoader("__main__", path)
    vars(main).update(__loader__=loader)
    if sys.version_info < (3, 14):
        vars(main).update(__annotations__={})
    vars(main).update(__builtins__=sys.modules["builtins"], __file__=path, __cached__=None)
    return main


def run(path: str, namespace: dict) -> int:
    """Runs the script, and returns its exit code, or minus the signal that should end the process."""
    try:
        with open(path, "rb") as source:
            text = source.read()
        exec(compile(text, path, "exec", dont_inherit=True), namespace)
    except SystemExit as stop:
        return exit_code(stop)
    except BaseException as error:
        trace = error.__traceback__ and error.__traceback__.tb_next
        failure = type(error), error.with_traceback(trace), trace
    else:
        return 0
    try:
        sys.excepthook(*failure)
    except SystemExit as stop:
        return exit_code(stop)
    return -2 if issubclass(failure[0], KeyboardInterrupt) else 1


def exit_code(stop: SystemExit) -> int:
    if stop.code is None or isinstance(stop.code, int):
        return (stop.code or 0) & 0xFF
    print(stop.code, file=sys.stderr)
    return 1


class Witness:
    """Lives as long as the script's namespace does."""

    namespace: dict


def finish(code: int, inherited: "set[str]") -> None:
    """Ends as the interpreter would, but takes apart only what the script made: the rest costs milliseconds."""
    if threading := sys.modules.get("threading"):
        threading._shutdown()
    atexit._run_exitfuncs()
    if _thread._count() > 0 and code >= 0:  # only the interpreter can stop daemon threads
        sys.exit(code)

    witness = Witness()
    witness.namespace = vars(sys.modules["__main__"])
    witness.namespace["__witness__"] = witness
    alive = _weakref.ref(witness)
    del witness
    flush([o for o in gc.get_objects() if issubclass(type(o), sys.modules["_io"]._IOBase)])
    for name in sys.modules.keys() - inherited:
        del sys.modules[name]
    gc.collect()
    if held := alive():
        held.namespace.clear()
        gc.collect()

    if not flush([sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__]):
        code = 120
    if code < 0:
        sys.modules["_signal"].signal(-code, 0)
        os.kill(os.getpid(), -code)
    flush_c_streams(None)
    os._exit(code)


def flush(files: list) -> bool:
    flushed = True
    for file in files:
        try:
            if file is not None and not getattr(file, "closed", False):
                file.flush()
        except Exception:
            flushed = False
    return flushed


def main() -> None:
    file, args = prepare()
    path = os.path.abspath(file)
    sys.argv, sys.path[0] = [file, *args], os.path.dirname(path)
    vars(sys)["orig_argv"] = [sys.executable, *sys.argv]
    sys.path_importer_cache.pop(sys.path[0], None)
    inherited = sys.modules.keys() - {"__main__"}
    this = sys.modules["__main__"]
    sys.modules["__main__"] = new_main(path)
    finish(run(path, vars(sys.modules["__main__"])), inherited)
    del this


main()
