"""Turns what IPython allows beside Python into Python. Every line keeps its number."""

from __future__ import annotations

import re
from collections.abc import Callable

SHELL = "__import__('brig_cells.magics').magics.shell"
CELL_MAGIC = re.compile(r"\s*%%(\w+)[ \t]*(.*)\n?")
ESCAPE = re.compile(r"(\s*)([\w.,()\[\] ]+=\s*)?(!!|!(?!=)|%(?=[A-Za-z]))(.*)")
HELP = re.compile(r"(\s*)(\?{0,2})([\w.]+)(\?{0,2})\s*")


def unquote(lines: list[str]) -> list[str]:
    """Removes the indentation and the prompts of code that was pasted."""
    first = next((line for line in lines if line.strip()), "")
    margin = first[: len(first) - len(first.lstrip())]
    lines = [line.removeprefix(margin) for line in lines]
    if first.lstrip().startswith(">>>"):
        return [re.sub(r"^(>>>|\.\.\.)( |$)", "", line) for line in lines]
    return lines


def translate(lines: list[str], at: int) -> bool:
    """Replaces a line with a call to the shell, if it is one of IPython's."""
    if (asked := HELP.fullmatch(lines[at])) and (marks := asked[2] or asked[4]):
        lines[at] = f"{asked[1]}{SHELL}().run_line_magic({'pinfo' if marks == '?' else 'pinfo2'!r}, {asked[3]!r})"
        return True
    if late := CELL_MAGIC.match(lines[at]):
        raise SyntaxError(f"%%{late[1]} on line {at + 1} must be a cell's first line: start a cell with it") from None
    if not (found := ESCAPE.fullmatch(re.sub(r"^(\s*)(?=pip install )", r"\1%", lines[at]))):
        return False
    margin, target, escape, rest = found.groups("")
    for following in range(at + 1, len(lines)):
        if not rest.endswith("\\"):
            break
        rest, lines[following] = f"{rest[:-1]} {lines[following]}", ""
    if escape == "%":
        name, _, arguments = rest.partition(" ")
        call = f"({'%' + name!r}).run_line_magic({name!r}, {arguments.strip()!r})"
    else:
        call = f"().getoutput({rest!r})" if target or escape == "!!" else f"().system({rest!r})"
    lines[at] = f"{margin}{target}{SHELL}{call}"
    return True


def to_python(source: str, parse: Callable[[str], object]) -> str:
    """Changes only the lines that Python's parser stops at, and so none in a string or between brackets."""
    lines = unquote(source.split("\n"))
    source = "\n".join(lines)
    if magic := CELL_MAGIC.match(source):
        body = source[magic.end() :].rstrip() + "\n"
        return f"{SHELL}({'%%' + magic[1]!r}).run_cell_magic({magic[1]!r}, {magic[2]!r}, {body!r})"
    while True:
        try:
            parse(source)
            return source
        except SyntaxError as error:
            if not 0 < (error.lineno or 0) <= len(lines) or not translate(lines, (error.lineno or 0) - 1):
                return source
        source = "\n".join(lines)
