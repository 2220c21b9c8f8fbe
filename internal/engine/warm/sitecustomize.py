"""Holds Python, in the last step of its start, until its script is there.

The interpreter was started as a cold one is, with this file's folder first in PYTHONPATH. When the module has
removed its traces and returned, the interpreter's own main function runs the script, and ends the process.

Beside this file, ending.py shortens that end, `preload` names the modules to load, `library` names files of brig's
own to load too, and `fork`, if it is there, is source that returns only in children. When it is ready the interpreter
writes one byte to descriptor 3, and reads the message of recipe.go.
"""

import os
import sys

STDIN_PATIENCE_MS = 200


def remove_traces() -> "dict[str, str]":
    """Returns the folder's files, and leaves neither them nor the folder's name anywhere."""
    folder = os.path.dirname(__file__)
    files = {}
    for parent, _, names in os.walk(folder, topdown=False):
        for name in names:
            with open(os.path.join(parent, name), "rb") as file:
                files[name] = os.fsdecode(file.read())
            os.unlink(file.name)
        os.rmdir(parent)
    sys.path.remove(folder)
    del sys.path_importer_cache[folder], sys.modules[__name__]
    _, _, os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].partition(":")
    if not os.environ["PYTHONPATH"]:
        del os.environ["PYTHONPATH"]
    return files


def import_own_sitecustomize() -> bool:
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
        return False
    return True


def preload(modules: "list[str]") -> None:
    """Imports the operator's modules, and drops what they print."""
    saved, null = [os.dup(1), os.dup(2)], os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 1)
    os.dup2(null, 2)
    for name in modules:
        __import__(name)
    sys.stdout.flush()
    sys.stderr.flush()
    for target, fd in enumerate(saved, 1):
        os.dup2(fd, target)
        os.close(fd)
    os.close(null)


def load(file: str, source: str) -> None:
    name = file[: -len(".py")]
    module = sys.modules[name] = type(sys)(name)
    exec(compile(source, file, "exec"), vars(module))


def find_generators(objects: list) -> list:
    """Returns a function for each random generator of a loaded module, which forks would otherwise share."""
    found = []
    if random := sys.modules.get("random"):
        found += [o.seed for o in objects if type(o) is random.Random]
    if numpy_random := sys.modules.get("numpy.random"):
        for o in objects:
            if issubclass(type(o), numpy_random.BitGenerator):
                found.append(lambda o=o: setattr(o, "state", type(o)().state))
    return found


def renew_main() -> None:
    """Replaces a frozen __main__, whose cycles would never be collected."""
    main = type(sys)("__main__")
    vars(main).update({name: {} if value == {} else value for name, value in vars(sys.modules["__main__"]).items()})
    sys.modules["__main__"] = main


def rehearse() -> None:
    """Takes now the page faults that any script would, since a fork starts with few of its pages mapped."""
    with open(os.devnull, "w") as sink:
        exec("def f(n):\n    return [n + 1, 'a']\nprint(f(1), file=sink)", {"sink": sink})


def receive() -> "tuple[bytes, list[str]]":
    os.write(3, b"R")
    data = b""
    while len(data) < 8 or len(data) < 8 + int(data[:8]):
        data += os.read(3, 1 << 16) or os._exit(0)
    os.close(3)
    return data[8:9], [os.fsdecode(arg) for arg in data[9:].split(b"\0")[:-1]]


def empty_stdin() -> None:
    """Gives the script /dev/null, in objects that have never seen the pipe."""
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)
    io, old = sys.modules["_io"], vars(sys)["stdin"]
    buffer = io.open(0, "rb", closefd=False)
    buffer.raw.name = old.name
    new = io.TextIOWrapper(buffer, old.encoding, old.errors, "\n", old.line_buffering, old.write_through)
    new.mode = old.mode
    vars(sys).update(stdin=new, __stdin__=new)


def hold() -> bool:
    """Returns once the script may run, and tells whether the installation has a sitecustomize of its own."""
    files = remove_traces()
    customized = import_own_sitecustomize()
    preload(files["preload"].split())
    for file in files["library"].split():
        load(file, files[file])
    visible, searched = set(sys.modules), set(sys.path_importer_cache)
    import _thread
    import gc
    import select

    def hide_imports() -> None:
        for name in sys.modules.keys() - visible:
            del sys.modules[name]
        for name in sys.path_importer_cache.keys() - searched:
            del sys.path_importer_cache[name]

    ending: dict = {}
    exec(files["ending.py"], ending)
    hide_imports()
    end = ending["Ending"]()
    generators = find_generators(gc.get_objects())
    gc.collect()
    gc.freeze()  # so that the collector does not copy, or even visit, what is here already
    if "fork" in files:
        if _thread._count() > 0:
            raise RuntimeError("a fork would lose threads")
        exec(files["fork"], {})
        hide_imports()
        for reseed in generators:
            reseed()
    rehearse()
    end.watch()
    end.left_nothing()  # a rehearsal too

    stdin, args = receive()
    sys.argv += args
    getattr(sys, "orig_argv", []).extend(args)
    if stdin == b"0":
        empty_stdin()
    elif stdin != b"l":  # a cold interpreter starts slowly enough to find its input waiting
        poll = select.poll()
        poll.register(0, select.POLLHUP if stdin == b"s" else select.POLLIN)
        poll.poll(STDIN_PATIENCE_MS)
    gc.freeze()
    renew_main()
    end.watch()
    return customized


def main() -> None:
    try:
        customized = hold()
    except BaseException:
        os._exit(1)  # site would only print it, and go on to a script that is not there
    if not customized:
        raise ModuleNotFoundError(name="sitecustomize")  # which site expects, and ignores


main()
