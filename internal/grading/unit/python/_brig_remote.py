"""The solution as the tests see it: data that was copied, exceptions that were rebuilt, and handles.

A reply is hostile. No comparison with the tests' own data is ever left to the solution, and nothing that it says
can skip a test, end a loop early or hide a failed assertion.
"""

from __future__ import annotations

import builtins
import reprlib
import sys
from typing import Any, Callable, Generator, NoReturn

from _brig_wire import Pipe, Table, dumps, loads

KNOWN_ERRORS = ("builtins", "json.decoder", "decimal", "statistics", "queue", "_queue", "re", "struct", "binascii")
# Libraries probe for other special names, and would believe the answers: NumPy takes one for an address.
SPECIAL = ("__name__", "__qualname__", "__doc__", "__dict__", "__wrapped__", "__contains__", "__next__")
# An iterator is asked for an eighth more than has been taken from it, once that is so many items.
READ_AHEAD, MOST_AHEAD = 256, 1 << 14

brief = reprlib.Repr()
brief.maxstring = brief.maxother = 80
brief.maxlist = brief.maxtuple = brief.maxset = brief.maxdict = 12
brief.maxlevel = 3


class Abort(BaseException):
    """Unwinds a test whose verdict brig has already, so that catching it changes nothing."""


class Link:
    """The tests' end of the pipe to the solution."""

    def __init__(self) -> None:
        self.pipe = Pipe()
        self.turn = __import__("_thread").RLock()
        self.stdout = sys.stdout
        self.calls = 0
        # While quiet, handles have no attributes, and the solution hears nothing.
        self.quiet = False
        self.alive = False
        self.roots: dict[str, Any] = {}
        self.names: list[str] = []
        # last describes the last call, and compared names the type of a handle that met plain data.
        self.last: tuple[str, list, Any] | None = None
        self.compared = ""
        # What a handle said of its length and its truth stands until the tests next act on the solution.
        self.said: dict[tuple[str, int], Any] = {}
        self.forget()

    def forget(self) -> None:
        self.handles: dict[int, Any] = {}
        self.lent: list[Any] = []
        self.lent_numbers: dict[int, int] = {}

    def fail(self, verdict: str, message: str) -> None:
        """Gives the current test a verdict. Only its first counts."""
        self.pipe.send(b"V", f"{verdict} {message[:4000]}".encode(errors="replace"))

    def abort(self, verdict: str, message: str) -> NoReturn:
        self.fail(verdict, message)
        raise Abort

    def load(self) -> None:
        """Starts the solution. After it has ended, the names that the tests hold lead to the new one."""
        self.forget()
        self.alive, calls = True, self.calls
        found = self.ask("load", self.names)
        self.calls = calls
        if type(found) is not list or len(found) != len(self.names):
            self.abort("RE", "the solution sent a reply that cannot be read")
        for i, name in enumerate(self.names):
            old = self.roots.setdefault(name, found[i])
            if is_remote(old) and is_remote(found[i]):
                self.register(old, number_of(found[i]))

    def register(self, remote: Any, number: int) -> Any:
        setter: Any = type.__setattr__ if isinstance(remote, type) else object.__setattr__
        setter(remote, "_brig", (number, self.handles))
        self.handles[number] = remote
        return remote

    def lend(self, value: object) -> int:
        if id(value) not in self.lent_numbers:
            self.lent_numbers[id(value)] = len(self.lent)
            self.lent.append(value)
        return self.lent_numbers[id(value)]

    def exchange(self, message: list) -> Any:
        self.pipe.send(b"C", dumps(message).encode())
        parts = []
        while True:
            kind, part = self.pipe.receive()
            if kind == b"X":
                self.alive = False
                raise Abort
            parts.append(part)
            if kind == b"R":
                break
        data = b"".join(parts)
        reply = self.read(lambda: list(loads(data.decode())))
        # A few nodes that each name the next twice are a value of any size.
        if self.read(lambda: data.count(b"[") > 3 * len(reply[-1]) + 24):
            self.pipe.send(b"W")
        return reply

    def read(self, step: Callable[[], Any]) -> Any:
        try:
            return step()
        except MemoryError:
            self.abort("OLE", "the solution returned a value that is too large")
        except ImportError as error:
            self.abort("WA", f"the solution returned a value of a type that the tests lack: {error}")
        except Exception as error:
            self.abort("RE", f"the solution sent a reply that cannot be read: {type(error).__name__}")

    def ask(self, op: str, *args: Any) -> Any:
        with self.turn:
            if not self.alive:
                self.load()
            table = Values()
            request = [op, table.put_all(list(args)), table.written(0), sys.stdout is not self.stdout]
            self.calls += 1
            reply = self.exchange(request)
            while reply[0] == "ask":
                reply = self.exchange(self.serve(reply))
            raised, value = self.read(lambda: table.take(reply))
        if not raised:
            return value
        if isinstance(value, (StopIteration, StopAsyncIteration)) and op != "await":
            raise marked(RuntimeError("the solution raised StopIteration"), "")  # which would end the tests' loop
        raise value

    def serve(self, request: list) -> list:
        """Calls a function that the tests passed, or steps an iterator."""
        table = Values()

        def unpack() -> tuple:
            table.read(request[2])
            op, target, args, named = table.get(request[1])
            if op not in ("call", "next") or id(target) not in self.lent_numbers or is_record(target):
                raise ValueError(op)
            return op, target, tuple(args), dict(named)

        op, target, args, named = self.read(unpack)
        first = len(table.nodes)
        try:
            reply = ["return", table.put(target(*args, **named) if op == "call" else next(target))]
        except AssertionError as error:
            self.abort("WA", f"an assertion failed in a function that the solution called: {error}")
        except Exception as error:
            reply = ["raise", table.put(error)]
        return [*reply, table.written(first)]

    def act(self, op: str, *args: Any) -> Any:
        """Asks for what may change the solution's objects."""
        try:
            return self.ask(op, *args)
        finally:
            self.said.clear()

    def settled(self, op: str, handle: Handle) -> Any:
        key = op, number_of(handle)
        if key not in self.said:
            self.said[key] = self.ask(op, handle)
        return self.said[key]


link: Link


def connect() -> Link:
    global link
    link = Link()
    return link


def is_remote(value: object) -> bool:
    return isinstance(value, Handle) or isinstance(value, type) and "_brig" in vars(value)


def number_of(remote: Any) -> int:
    number, life = remote._brig
    if life is not link.handles:
        link.abort("RE", "the test uses an object that was lost when the solution ended")
    return number


def is_record(value: object) -> bool:
    """Tells whether a value is only the attributes of an object whose class the tests define."""
    t = type(value)
    own = all(c.__module__ == "__main__" for c in t.__mro__[:-1]) and t is not object or t is type(sys.implementation)
    return own and hasattr(value, "__dict__") and not callable(value) and not hasattr(t, "__next__")


def marked(error: BaseException, where: str) -> BaseException:
    vars(error)["_brig_where"] = where
    return error


def known_error(module: str, name: str) -> type:
    if module not in KNOWN_ERRORS:
        raise ValueError(module)
    __import__(module)
    found = getattr(sys.modules[module], name)
    if not issubclass(found, Exception):
        raise ValueError(name)
    return found


def error_class(name: str, bases: list) -> type:
    """Keeps one line of built-in ancestors, so that no class is every exception at once."""
    kept: list[type] = []
    for base in bases:
        if not issubclass(base, Exception):
            raise ValueError(base)
        line = [next(c for c in b.__mro__ if not is_remote(c)) for b in (*kept, base)]
        if all(issubclass(a, b) or issubclass(b, a) for a in line for b in line):
            kept.append(base)

    def text(error: Exception) -> str:
        return vars(error).get("_brig_text", Exception.__str__(error))

    return type(name, tuple(kept) or (Exception,), {"__str__": text, "__module__": "solution"})


class Values(Table):
    def foreign(self, value: Any) -> list:
        t = type(value)
        if is_remote(value):
            return ["handle", number_of(value)]
        if issubclass(t, type) and issubclass(value, Exception):
            known = next(c for c in value.__mro__ if is_remote(c) or vars(builtins).get(c.__name__) is c)
            return ["handle", number_of(known)] if is_remote(known) else ["known", "builtins", known.__name__]
        if issubclass(t, Exception):
            return ["error", self.put(t), self.put_all(list(value.args))]
        if is_record(value):
            return ["record", self.filled(value, "record"), link.lend(value), t.__name__]
        if callable(value):
            return ["function", link.lend(value), str(getattr(value, "__name__", t.__name__))]
        if hasattr(t, "__next__") and not hasattr(t, "read"):
            return ["iterator", link.lend(value), t.__name__]
        link.abort("JE", f"the tests pass a value of type {t.__module__}.{t.__name__}, which cannot cross")

    def adopt(self, node: list) -> Any:
        kind = node[0]
        if kind == "handle":
            _, number, name = node
            if number not in link.handles:
                link.register(object.__new__(handle_class(name)), int(number))
            return link.handles[number]
        if kind == "yours":
            return link.lent[node[1]]
        if kind == "record" and is_record(link.lent[node[2]]):
            return link.lent[node[2]]
        if kind == "known":
            return known_error(node[1], node[2])
        if kind == "class":
            _, bases, number, name = node
            if number not in link.handles:
                old = link.roots.get(name)  # as it was before the solution was started again
                again = isinstance(old, type) and is_remote(old) and old._brig[1] is not link.handles  # type: ignore
                link.register(old if again else error_class(name, self.get_all(bases)), int(number))
            return link.handles[number]
        if kind == "error":
            return self.error(self.get(node[1]), self.get_all(node[2]), self.get_all(node[3]), str(node[4]))
        raise ValueError(kind)

    def error(self, t: Any, args: list, members: list, text: str) -> Exception:
        if not issubclass(t, Exception):
            raise ValueError(t)
        try:
            error = t(*args)
        except Exception:
            error = t.__new__(t, *args)
        items = iter(members)
        pairs = {name: next(items) for name in items}
        vars(error).update({name: member for name, member in pairs.items() if self.may_set(error, name)})
        vars(error)["_brig_text"] = text
        return error

    def may_set(self, record: object, name: str) -> bool:
        """Keeps an attribute from hiding a method."""
        return type(name) is str and name[:2] != "__" and not hasattr(getattr(type(record), name, None), "__get__")

    def take(self, reply: list) -> tuple[bool, Any]:
        how, value, where, changes, printed, nodes = reply
        sent = len(self.nodes)
        self.read(nodes)
        for number, held in changes:
            if not 0 <= number < sent:
                raise ValueError(number)
            self.fill(number, held)
        if printed:
            sys.stdout.write(printed)
        value = self.get(value)
        if how == "raise":
            if not isinstance(value, Exception):
                raise ValueError(how)
            marked(value, str(where))
        return how == "raise", value


class Handle:
    """An object that stays in the solution's sandbox."""

    __slots__ = ("_brig", "_brig_ahead", "__weakref__")
    __array_ufunc__ = None

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        name = next((name for name, root in link.roots.items() if root is self), "a method")
        link.last = None
        value = link.act("call", self, args, named)
        link.last = name, list(args), value
        return value

    def __getattr__(self, name: str) -> Any:
        if link.quiet or name.startswith("_brig") or name.startswith("__") and name not in SPECIAL:
            raise AttributeError(name)
        return link.ask("getattr", self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        link.act("setattr", self, name, value)

    def __delattr__(self, name: str) -> None:
        link.act("delattr", self, name)

    def __getitem__(self, key: Any) -> Any:
        return link.ask("operator", "getitem", self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        link.act("operator", "setitem", self, key, value)

    def __delitem__(self, key: Any) -> None:
        link.act("operator", "delitem", self, key)

    def __eq__(self, other: object) -> Any:
        if isinstance(other, Handle):
            return self is other or not link.quiet and link.ask("alike", self, other) is True
        return self._refuse(other)

    def _refuse(self, other: object) -> Any:
        if other is not None:
            link.compared = type(self).__name__
        return NotImplemented

    def __hash__(self) -> int:
        return 0 if link.quiet else typed(int, link.settled("hash", self))

    def __bool__(self) -> bool:
        return link.quiet or typed(bool, link.settled("bool", self))

    def __len__(self) -> int:
        size = link.settled("length", self)
        if size is None:
            raise TypeError(f"object of type '{type(self).__name__}' has no len()")
        return typed(int, size)

    def __iter__(self) -> Generator[Any, None, None]:
        """Also serves `in`. The items must be as many as len() says."""
        size, iterator = link.settled("length", self), link.ask("iter", self)
        key = "length", number_of(self)

        def items() -> Generator[Any, None, None]:
            count = 0
            while True:
                try:
                    item = step(iterator) if isinstance(iterator, Handle) else next(iterator)
                except StopIteration:
                    break
                count += 1
                yield item
            if size is not None and key in link.said and count != size:
                link.abort("WA", f"the solution's {type(self).__name__} has a length of {size} and {count} items")
            if iterator is self:
                link.said.clear()

        return items()

    def __next__(self) -> Any:
        link.said.clear()
        return step(self)

    def __reversed__(self) -> Any:
        return reversed(list(self))

    def __repr__(self) -> str:
        return f"<the solution's {type(self).__name__}>" if link.quiet else typed(str, link.ask("repr", self))

    def __str__(self) -> str:
        return repr(self) if link.quiet else typed(str, link.ask("str", self))

    def __int__(self) -> int:
        return typed(int, link.settled("int", self))

    def __float__(self) -> float:
        return typed(float, link.settled("float", self))

    def __abs__(self) -> Any:
        return link.ask("abs", self)

    def __neg__(self) -> Any:
        return link.ask("operator", "neg", self)

    def __enter__(self) -> Any:
        return link.ask("getattr", self, "__enter__")()

    def __exit__(self, t: type | None, error: BaseException | None, _: object) -> None:
        """Never suppresses, and does not show a failed assertion."""
        shown = isinstance(error, Exception) and not isinstance(error, AssertionError)
        link.ask("getattr", self, "__exit__")(*((t, error, None) if shown else (None, None, None)))

    def __await__(self) -> Generator[Any, None, Any]:
        yield from ()
        return link.act("await", self)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, Handle) and link.ask("kind", value, self) is True

    def __get__(self, instance: object, owner: object = None) -> Handle:
        return self

    def __copy__(self) -> NoReturn:
        link.abort("WA", f"the tests copy a value of type {type(self).__name__}, which cannot cross")

    def __deepcopy__(self, _: object) -> NoReturn:
        self.__copy__()


def typed(t: type, value: Any) -> Any:
    if type(value) is not t:
        link.abort("RE", f"the solution gave a value of type {type(value).__name__} in place of {t.__name__}")
    return value


def step(iterator: Handle) -> Any:
    if not hasattr(iterator, "_brig_ahead"):
        object.__setattr__(iterator, "_brig_ahead", {"taken": 0, "items": [], "error": None})
    ahead = iterator._brig_ahead
    if not ahead["items"] and not ahead["error"]:
        most = 1 if ahead["taken"] < READ_AHEAD else min(ahead["taken"] // 8, MOST_AHEAD)
        items, error = link.read(lambda: (*link.ask("take", iterator, most),)[:2])
        if error is not None or not items:
            ahead["error"] = marked(error if isinstance(error, Exception) else RuntimeError("no item"), "")
        ahead["items"] = typed(list, items)[::-1]
    if ahead["items"]:
        ahead["taken"] += 1
        return ahead["items"].pop()
    error, ahead["error"] = ahead["error"], None
    raise error


def binary(name: str, reflected: bool) -> Callable[[Handle, Any], Any]:
    """An operator takes two handles. With plain data, `abs(got - want) < 1e-6` would be the solution's to decide."""

    def apply(self: Handle, other: Any) -> Any:
        scaling = name in ("mul", "truediv") and type(other) in (int, float)
        if not isinstance(other, Handle) and not scaling:
            return self._refuse(other)
        value = link.ask("operator", name, *((other, self) if reflected else (self, other)))
        return value if isinstance(value, Handle) or not scaling else self._refuse(other)

    return apply


for _name in "lt le gt ge add sub mul matmul truediv floordiv mod pow and_ or_ xor".split():
    setattr(Handle, f"__{_name.rstrip('_')}__", binary(_name, False))
for _name in "mul", "truediv":
    setattr(Handle, f"__r{_name}__", binary(_name, True))

handle_classes: dict[str, type] = {}


def handle_class(name: str) -> Any:
    """Returns a class with the name of the solution's, for Python's own messages."""
    if name not in handle_classes:
        handle_classes[name] = type(name[:80], (Handle,), {"__slots__": (), "__module__": "solution"})
    return handle_classes[name]


def clues() -> str:
    """Says what the solution last returned, without asking it anything."""
    lines, link.quiet = [], True
    try:
        if link.last:
            name, args, value = link.last
            lines.append(f"{name}({', '.join(map(brief.repr, args))}) returned {brief.repr(value)}")
    except ValueError:  # an integer too long to print
        pass
    finally:
        link.quiet = False
    if link.compared:
        lines.append(f"a value of type {link.compared} cannot cross to the tests, so it is not compared with data")
    return "".join("\n" + line for line in lines)
