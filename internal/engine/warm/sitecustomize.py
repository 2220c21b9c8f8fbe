"""Holds Python, in the last step of its start, until its script is there.

The interpreter was started as a cold one is, with this file's folder first in PYTHONPATH. The module removes its
traces, and leaves a path hook, which Python asks about the script just before it opens it. When that has returned, the
interpreter's own main function runs the script, and ends the process.

Beside this file, ending.py shortens that end, `preload` names the modules to load, `library` names files of brig's
own to load too, and `fork`, if it is there, defines a fork() that returns in copies. When it is ready the
interpreter writes one byte to descriptor 3, and reads the message of recipe.go.

A copy pays for each page that it touches, so all that can be is done before fork().
"""

import os
import sys

STDIN_PATIENCE_MS = 200
PLAINEST = b"000000050\0\0\0\0"  # the message of a request that has only code
# Freeing what is here would only copy its pages.
kept: list = []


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


def startup_text() -> bytes:
    """Returns the installation's own code that has run so far, which may have read any variable that it quotes."""
    standard, modules = os.path.dirname(os.__file__), [getattr(m, "__file__", None) or "" for m in sys.modules.values()]
    paths = [p for p in modules if p.endswith("customize.py") or "-packages/" in p or not p.startswith(standard)]
    for folder in filter(os.path.isdir, sys.path):
        if folder.endswith("-packages"):
            paths += [os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".pth")]
    text = b""
    for path in paths:
        if path.endswith((".py", ".pth")) and os.path.isfile(path):
            with open(path, "rb") as file:
                text += file.read()
    return text.replace(b"'", b'"')


class Witness(set):
    """Notes the top-level modules that are looked for, found or not."""

    def find_spec(self, name: str, *_: object) -> None:
        self.add(name.partition(".")[0].encode())


def preload(modules: "list[str]") -> set:
    """Imports the operator's modules, drops what they print, and returns the names that a request must not take."""
    saved, null = [os.dup(1), os.dup(2)], os.open(os.devnull, os.O_WRONLY)
    os.dup2(null, 1)
    os.dup2(null, 2)
    sought = Witness()
    sys.meta_path.insert(0, sought)
    for name in modules:
        __import__(name)
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not sought]
    sys.stdout.flush()
    sys.stderr.flush()
    for target, fd in enumerate(saved, 1):
        os.dup2(fd, target)
        os.close(fd)
    os.close(null)
    return sought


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


class Hidden:
    """Takes what is imported within it out of the script's sight."""

    def __enter__(self) -> None:
        self.visible, self.searched = set(sys.modules), set(sys.path_importer_cache)

    def __exit__(self, *_: object) -> None:
        for name in sys.modules.keys() - self.visible:
            del sys.modules[name]
        for name in sys.path_importer_cache.keys() - self.searched:
            del sys.path_importer_cache[name]


def renew_main() -> None:
    """Replaces a frozen __main__, whose cycles would never be collected."""
    main = type(sys)("__main__")
    vars(main).update({name: {} if value == {} else value for name, value in vars(sys.modules["__main__"]).items()})
    sys.modules["__main__"] = main


def rehearse() -> None:
    """Makes what any script would have Python make for itself."""
    with open(os.devnull, "w") as sink:
        exec("def f(n):\n    return [n + 1, 'a']\nprint(f(1), file=sink)", {"sink": sink})


def fill_holes() -> None:
    """Takes the free blocks that lie scattered among Python's objects, so that a script's own share a few pages."""
    half_a_pool = 8192 if sys.version_info >= (3, 10) else 2048
    for size in range(48, 513, 16):
        last = in_a_row = 0
        for _ in range((128 << 10) // size):
            kept.append(block := bytes(size - 40))
            last, in_a_row = id(block), in_a_row + 1 if id(block) - last == size else 0
            if in_a_row * size > half_a_pool:
                break


def open_null() -> None:
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)


def empty_stdin() -> object:
    """Returns a sys.stdin for /dev/null, which has never seen the pipe."""
    pipe = os.dup(0)
    open_null()
    io, old = sys.modules["_io"], vars(sys)["stdin"]
    buffer = io.open(0, "rb", closefd=False)
    buffer.raw.name = old.name
    new = io.TextIOWrapper(buffer, old.encoding, old.errors, "\n", old.line_buffering, old.write_through)
    new.mode = old.mode
    os.dup2(pipe, 0)
    os.close(pipe)
    return new


def receive() -> bytes:
    data = os.read(3, 400)  # so small a buffer comes from a page that is in use already
    while data != PLAINEST and (len(data) < 8 or len(data) < 8 + int(data[:8])):
        data += os.read(3, 1 << 16) or os._exit(0)
    os.close(3)
    return data


def play_request() -> int:
    """Gives a rehearsal a script, and returns the descriptor from which it can read a request."""
    channel, supervisor = os.pipe()
    os.write(supervisor, PLAINEST)
    for fd in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), fd)
    with open(sys.argv[0], "w") as script:
        script.write("print(1)")
    return channel


def take_fields(fields: "list[bytes]", startup: bytes, sought: set) -> None:
    """Gives the script its variables and arguments, or starts again cold if they would have changed the start."""
    lists = []
    for _ in range(4):
        end = fields.index(b"")
        lists.append(fields[:end])
        del fields[: end + 1]
    variables, modules, command, cold = lists
    environ = dict(variable.partition(b"=")[::2] for variable in cold)
    if not sought.isdisjoint(modules) or any(b'"%s"' % name in startup for name in variables):
        os.execvpe(command[0], command + fields, environ)
    if variables:
        merged = {**os.environb, **{name: environ[name] for name in variables}}
        os.environb.clear()
        os.environb.update(sorted(merged.items(), key=lambda item: item[0] + b"="))
    args = [os.fsdecode(arg) for arg in fields]
    sys.argv += args
    getattr(sys, "orig_argv", []).extend(args)


def hold(files: "dict[str, str]") -> None:
    """Returns once the script may run."""
    startup = startup_text()
    copier: dict = {}
    with Hidden():
        exec(files.pop("fork", ""), copier)
    sought = preload(files["preload"].split())
    for file in files["library"].split():
        load(file, files[file])
    ending: dict = {}
    with Hidden():
        import _thread
        import gc
        import select

        exec(files["ending.py"], ending)
    end = ending["Ending"]()
    generators = find_generators(gc.get_objects()) if "fork" in copier else ()
    no_stdin, poll = empty_stdin(), select.poll()
    rehearse()
    if files["preload"] or "fork" in copier:
        gc.collect()
    kept.extend((files, startup, sought, copier, ending, generators, no_stdin, poll, sys.stdin))
    if "fork" in copier:
        fill_holes()
    gc.freeze()  # so that the collector does not copy, or even visit, what is here already
    renew_main()
    end.watch()
    end.left_nothing()  # a rehearsal too
    channel = 3
    if "fork" in copier:
        if _thread._count() > 0:
            raise RuntimeError("a fork would lose threads")
        if rehearsal := copier["fork"](play_request):
            end.exit, channel = rehearsal, 1
        for reseed in generators:
            reseed()

    os.write(channel, b"R")
    data = receive()
    stdin = data[8:9]
    if stdin == b"0":
        open_null()
        vars(sys).update(stdin=no_stdin, __stdin__=no_stdin)
        end.streams = no_stdin, sys.stdout, sys.stderr
    if data[9:] != b"\0\0\0\0":
        take_fields(data[9:].split(b"\0")[:-1], startup, sought)
    if stdin not in b"0l":  # a cold interpreter starts slowly enough to find its input waiting
        poll.register(0, select.POLLHUP if stdin == b"s" else select.POLLIN)
        poll.poll(STDIN_PATIENCE_MS)


def main() -> None:
    def hook(path: str) -> None:
        if os.path.basename(path) != os.path.basename(sys.argv[0]):
            raise ImportError
        sys.path_hooks.remove(hook)  # type: ignore[arg-type]
        try:
            hold(files)
        except BaseException:
            os._exit(1)

    try:
        files = remove_traces()
        customized = import_own_sitecustomize()
    except BaseException:
        os._exit(1)  # site would only print it, and go on to a script that is not there
    kept.append(hook)
    sys.path_hooks.insert(0, hook)  # type: ignore[arg-type]
    if not customized:
        raise ModuleNotFoundError(name="sitecustomize")  # which site expects, and ignores


main()
