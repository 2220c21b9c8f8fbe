"""Runs in the solution's sandbox, and does what the tests ask of the solution.

The solution can change all of this, and gains nothing by it: brig and the tests believe only that a reply is the
solution's answer.
"""

from __future__ import annotations

import io
import operator
import os
import sys
from typing import Any, Callable

from _brig_wire import SCALARS, Pipe, Table, dumps, loads

FILE = "solution.py"
# Exceptions of these modules arrive as themselves. Any other arrives as a class of the same name.
KNOWN_ERRORS = ("builtins", "json.decoder", "decimal", "statistics", "queue", "_queue", "re", "struct", "binascii")

pipe: Pipe
objects: list[Any] = []
numbers: dict[int, int] = {}
solution = type(sys)("solution")
loops: list[Any] = []


def number_of(value: object) -> int:
    if id(value) not in numbers:
        numbers[id(value)] = len(objects)
        objects.append(value)
    return numbers[id(value)]


class Record:
    """An object of a class of the tests', where the solution has no class of that name."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Lent:
    """A function or an iterator of the tests'."""

    def __init__(self, number: int, name: str) -> None:
        self.number, self.__name__ = number, name
        self.__qualname__ = name

    def ask(self, op: str, args: tuple, named: dict) -> Any:
        table = Values()
        asked = table.put((op, self, args, named))
        pipe.send(b"R", dumps(["ask", asked, table.written(0)]).encode())
        how, value, nodes = serve_until_answered()
        table.read(nodes)
        if how == "raise":
            raise table.get(value)
        return table.get(value)


class Function(Lent):
    def __call__(self, *args: Any, **named: Any) -> Any:
        return self.ask("call", args, named)


class Iterator(Lent):
    def __iter__(self) -> Iterator:
        return self

    def __next__(self) -> Any:
        return self.ask("next", (), {})


lent: dict[int, Lent] = {}
classes: dict[str, type] = {}
# The tests' number for each of their objects that is here, and the objects by those numbers.
record_numbers: dict[int, int] = {}
records: dict[int, object] = {}


class Values(Table):
    def foreign(self, value: Any) -> list:
        t = type(value)
        if isinstance(value, Lent):
            return ["yours", value.number]
        if id(value) in record_numbers:
            return ["record", self.filled(value, "record"), record_numbers[id(value)]]
        if issubclass(t, type) and issubclass(value, Exception):
            if value.__module__ in KNOWN_ERRORS:
                return ["known", value.__module__, value.__name__]
            bases = [base for base in value.__bases__ if issubclass(base, Exception)]
            return ["class", self.put_all(bases), number_of(value), value.__name__]
        if issubclass(t, Exception):
            members = {name: member for name, member in vars(value).items() if name[0] != "_"}
            items = [x for pair in members.items() for x in pair]
            return ["error", self.put(t), self.put_all(list(value.args)), self.put_all(items), text_of(value)]
        return ["handle", number_of(value), t.__name__]

    def adopt(self, node: list) -> Any:
        kind = node[0]
        if kind == "handle":
            return objects[node[1]]
        if kind == "record":
            _, _, number, name = node
            if number not in records:
                own = vars(solution).get(name)
                if not isinstance(own, type) or own.__new__ is not object.__new__ or not own.__dictoffset__:
                    own = classes.setdefault(name, type(name, (Record,), {}))
                records[number] = object.__new__(own)
                record_numbers[id(records[number])] = number
            return records[number]
        if kind == "known":
            return getattr(__import__(node[1]), node[2])
        if kind == "error":
            t = self.get(node[1])
            error = t.__new__(t)
            error.args = tuple(self.get_all(node[2]))
            return error
        return lent.setdefault(node[1], (Function if kind == "function" else Iterator)(node[1], node[2]))


def text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def where(error: BaseException) -> str:
    line, step = None, error.__traceback__
    while step:
        line, step = step.tb_lineno if step.tb_frame.f_code.co_filename == FILE else line, step.tb_next
    return f" at line {line} of {FILE}" if line else ""


def take(iterator: Any, most: int) -> tuple[list, Exception | None]:
    """Returns an iterator's next items, and what it then raised. A mutable one may change with the next step."""
    items: list = []
    try:
        while len(items) < most and (not items or type(items[-1]) in (int, tuple, *SCALARS)):
            items.append(next(iterator))
    except Exception as error:
        return items, error
    return items, None


def state(value: Any) -> dict:
    slots = [name for c in type(value).__mro__ for name in vars(c).get("__slots__", ()) if name[:2] != "__"]
    return {**{name: getattr(value, name, None) for name in slots}, **getattr(value, "__dict__", {})}


def alike(a: Any, b: Any) -> bool:
    """Compares as the objects' class does, and also by their attributes."""
    if a != b or a == object():
        return False
    return type(a).__module__ != "solution" or type(a) is type(b) and state(a) == state(b)


def settle(awaitable: Any) -> Any:
    if not loops:
        loops.append(__import__("asyncio").new_event_loop())
    return loops[0].run_until_complete(awaitable)


def length(value: Any) -> int | None:
    return len(value) if hasattr(type(value), "__len__") else None


OPERATIONS: dict[str, Callable[..., Any]] = {
    "call": lambda f, args, named: f(*args, **named),
    "operator": lambda name, *operands: getattr(operator, name)(*operands),
    "length": length,
    "take": take,
    "alike": alike,
    "await": settle,
    "kind": lambda value, t: isinstance(value, t),
    **{f.__name__: f for f in (getattr, setattr, delattr, iter, reversed, hash, repr, str, int, float, bool, abs)},
}


def load(code: Any, names: list[str]) -> list:
    solution.__file__ = FILE
    sys.modules["solution"] = solution
    exec(code, vars(solution))
    if missing := [name for name in names if name not in vars(solution)]:
        leave("does not define " + ", ".join(missing))
    return [vars(solution)[name] for name in names]


def leave(why: str) -> None:
    flush()
    pipe.send(b"X", why.encode(errors="replace"))
    os._exit(1)


def flush() -> None:
    try:
        sys.stdout.flush()
    except Exception:
        pass


def answer(request: list) -> None:
    op, args, nodes, captured = request
    table, stdout = Values(), sys.stdout
    table.read(nodes)
    before, printed = table.remember(), io.StringIO()
    if captured:
        sys.stdout = printed
    try:
        reply = ["return", table.put(OPERATIONS[op](*table.get_all(args))), ""]
    except MemoryError:
        raise
    except Exception as error:
        if op == "load":
            leave(f"raised {type(error).__name__}{where(error)} as it was loaded: {text_of(error)}")
        reply = ["raise", table.put(error), where(error)]
    except BaseException as error:
        leave(f"raised {type(error).__name__}{where(error)}")
    finally:
        if captured:
            sys.stdout = stdout
    changes = table.changes(before)
    pipe.send(b"R", dumps([*reply, changes, printed.getvalue(), table.written(len(nodes))]).encode())


def serve_until_answered() -> list:
    while True:
        message = loads(pipe.receive()[1].decode())
        if message[0] in ("return", "raise"):
            return message
        answer(message)


def main() -> None:
    global pipe
    pipe = Pipe()
    pipe.send(b"H")
    source = pipe.receive()[1]
    try:
        code = compile(source, FILE, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError) as error:
        pipe.send(b"U", "".join(__import__("traceback").format_exception_only(type(error), error)).encode())
        os._exit(1)
    OPERATIONS["load"] = lambda names: load(code, names)
    serve_until_answered()
