"""Shell lines, and the commonest magics for a Python that has no IPython."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.machinery import PathFinder
from typing import Any

from . import main, source, streams


class UsageError(Exception):
    pass


# What to write in place of a magic that is not here.
INSTEAD = {
    "timeit": "import timeit; timeit.timeit(lambda: ..., number=100)",
    "prun": "import cProfile; cProfile.run('...')",
    "run": "!python FILE",
    "ls cat cp mv rm mkdir": "!{name} ...",
    "conda mamba uv": "%pip install ...",
    "load_ext reload_ext autoreload": "import importlib; importlib.reload(MODULE)",
    "capture": "with contextlib.redirect_stdout(io.StringIO()): ...",
    "pinfo pinfo2": "help(NAME)",
    "who whos": "dir()",
    "html HTML": "from IPython.display import HTML; HTML('...')",
}


def shell(magic: str = "") -> Any:
    """What get_ipython() gives a cell. It has the magic, if one is named with its marks."""
    real = PathFinder.find_spec("IPython") and __import__("IPython").get_ipython()
    if not real:
        return SmallShell()
    name, kind = magic.lstrip("%"), "cell" if magic.startswith("%%") else "line"
    if magic and not real.find_magic(name, kind) and name not in getattr(real.magics_manager, "lazy_magics", ()):
        raise unknown(magic)
    return real


def run_command(command: str, **options: Any) -> subprocess.CompletedProcess[str]:
    streams.flush()
    # As on the terminal that IPython gives a command, the two streams are one.
    done = subprocess.run(
        command, shell=True, executable=shutil.which("bash"), stderr=subprocess.STDOUT, errors="replace", **options
    )
    vars(main)["_exit_code"] = done.returncode
    return done


def expand(line: str, variables: dict[str, Any]) -> str:
    """Fills in {expression} and $name. What Python has no value for is left to the shell."""

    def value(found: re.Match[str]) -> str:
        if found[0] in ("$$", "{{", "}}"):
            return found[0][0]
        try:
            return str(eval(found[1], variables) if found[1] else variables[found[2]])
        except Exception:
            return found[0]

    return re.sub(r"\$\$|\{\{|\}\}|\{([^{}]+)\}|\$(\w+)", value, line)


def timed(code: str) -> object:
    parts, shown = source.prepare(code, "<timed>")
    started, before, value = time.perf_counter(), os.times(), None
    for part in parts:
        value = eval(part, vars(main))
    user, system = os.times().user - before.user, os.times().system - before.system
    print(f"CPU times: user {user:.3g} s, sys: {system:.3g} s, total: {user + system:.3g} s")
    print(f"Wall time: {time.perf_counter() - started:.3g} s")
    return value if shown else None


def change_directory(line: str) -> None:
    os.chdir(os.path.expanduser(" ".join(shlex.split(line)) or "~"))
    print(os.getcwd())


def environment(line: str) -> object:
    name, *value = re.split(r"\s*=\s*|\s+", line, maxsplit=1)
    if not value:
        return os.environ[name] if name else dict(os.environ)
    os.environ[name] = value[0]
    print(f"env: {name}={value[0]}")
    return None


def write_file(line: str, body: str) -> None:
    *options, name = shlex.split(line)
    append = "-a" in options or "--append" in options
    print("Writing" if not os.path.exists(name) else "Appending to" if append else "Overwriting", name)
    with open(os.path.expanduser(name), "a" if append else "w", encoding="utf-8") as file:
        file.write(body)


def unknown(magic: str) -> UsageError:
    name = magic.lstrip("%")
    instead = next((text for names, text in INSTEAD.items() if name in names.split()), "plain Python, or !command")
    return UsageError(
        f"{magic} is not available here. Write instead: {instead.format(name=name)}\n"
        "These work: !command, %cd, %env, %matplotlib, %pip, %pwd, %time, %%time, %%bash, %%sh and %%writefile."
    )


class SmallShell:
    def _expand(self, line: str) -> str:
        return expand(line, {**vars(main), **sys._getframe(2).f_locals})

    def system(self, command: str) -> None:
        run_command(self._expand(command))

    def getoutput(self, command: str) -> list[str]:
        return run_command(self._expand(command), stdout=subprocess.PIPE).stdout.splitlines()

    def run_line_magic(self, name: str, line: str) -> object:
        if name == "time":
            return timed(line)
        magics: dict[str, Callable[[str], object]] = {
            "cd": change_directory,
            "env": environment,
            "matplotlib": lambda _: None,
            "pip": lambda line: self.system(f"{shlex.quote(sys.executable)} -m pip {line}"),
            "pwd": lambda _: os.getcwd(),
        }
        if name not in magics:
            raise unknown("%" + name)
        return magics[name](self._expand(line))

    def run_cell_magic(self, name: str, line: str, body: str) -> object:
        if name == "time":
            return timed(body)
        if name == "writefile":
            write_file(self._expand(line), body)
        elif name in ("bash", "sh"):
            streams.flush()
            subprocess.run([name, *shlex.split(self._expand(line))], input=body.encode(), check=True)
        else:
            raise unknown("%%" + name)
        return None
