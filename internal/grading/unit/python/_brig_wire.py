"""What the tests' driver and the solution's share: frames, and values as JSON.

A message has a table of nodes. A value is a JSON scalar, or [N] for node N, and a node is [KIND, ...]. A reply's
table continues its request's, so that it can return an argument or say what became of one. The tests' side reads
what a hostile solution wrote: nothing here may build an object whose behaviour the writer chooses.
"""

from __future__ import annotations

import collections
import collections.abc
import json
import math  # noqa: F401 (most solutions want it, and a warm interpreter then has it)
import operator
import os
import sys
from typing import Any, Callable

LARGEST = 1 << 62  # a larger integer travels in hexadecimal, which Python converts at any length
SCALARS = frozenset((type(None), bool, float, str))
TYPES: dict[str, Any] = {
    t.__name__: t for t in (bool, int, float, complex, str, bytes, list, tuple, dict, set, frozenset, object)
}
SEQUENCES: dict[Any, str] = {list: "list", set: "set", collections.deque: "deque"}
MAPPINGS: dict[Any, str] = {
    collections.Counter: "Counter",
    collections.OrderedDict: "OrderedDict",
    collections.defaultdict: "defaultdict",
    dict: "dict",
}
MUTABLE = {kind: t for t, kind in {**SEQUENCES, **MAPPINGS}.items()}
VIEWS: dict[Any, str] = {
    type(getattr(mapping(), view)()): view
    for mapping in (dict, collections.OrderedDict)
    for view in ("keys", "values", "items")
}
# These types' objects travel as the arguments that make them.
LIBRARY: dict[str, Callable[[Any], list]] = {
    "decimal.Decimal": lambda v: [str(v)],
    "fractions.Fraction": lambda v: [v.numerator, v.denominator],
    "datetime.date": lambda v: [v.year, v.month, v.day],
    "datetime.time": lambda v: [v.hour, v.minute, v.second, v.microsecond, v.tzinfo],
    "datetime.datetime": lambda v: [*v.timetuple()[:6], v.microsecond, v.tzinfo],
    "datetime.timedelta": lambda v: [v.days, v.seconds, v.microseconds],
    "datetime.timezone": lambda v: [v.utcoffset(None)],
    "uuid.UUID": lambda v: [v.hex],
    "builtins.complex": lambda v: [v.real, v.imag],
    "builtins.range": lambda v: [v.start, v.stop, v.step],
    "builtins.slice": lambda v: [v.start, v.stop, v.step],
}
NUMPY_KINDS = "biufcmMSU"
UNBUILT = object()

dumps = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
loads = json.JSONDecoder().decode


class Pipe:
    """Carries frames to and from brig: a letter, a length in four bytes, and that many bytes."""

    def __init__(self) -> None:
        """Takes stdin and stdout, so that what the code prints goes to stderr and it reads nothing."""
        self.input, self.output = open(os.dup(0), "rb"), os.dup(1)
        os.dup2(2, 1)
        null = os.open(os.devnull, os.O_RDONLY)
        os.dup2(null, 0)
        os.close(null)
        for name in os.listdir():  # a cold interpreter's copy of the driver
            if name.startswith("_brig_"):
                os.unlink(name)

    def send(self, kind: bytes, payload: bytes = b"") -> None:
        data = memoryview(kind + len(payload).to_bytes(4, "big") + payload)
        while data:
            data = data[os.write(self.output, data) :]

    def receive(self) -> tuple[bytes, bytes]:
        head = self.input.read(5)
        if len(head) < 5:
            os._exit(0)
        return head[:1], self.input.read(int.from_bytes(head[1:], "big"))


def is_array(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and type(value) is numpy.ndarray


def content(value: Any, kind: str) -> Any:
    """Returns what a mutable value holds, whatever methods its class overrides."""
    if kind == "record":
        return [x for pair in vars(value).items() for x in pair]
    if kind == "array":
        return value.ravel().tolist() if value.dtype.kind == "O" else value.tobytes()
    if kind == "bytearray":
        return bytes(memoryview(value))
    base: Any = MUTABLE[kind]
    if base in MAPPINGS:
        return [x for pair in base.items(value) for x in pair]
    return list(base.__iter__(value))


def has_own_methods(t: type) -> bool:
    own = [c for c in t.__mro__ if c.__module__ not in ("builtins", "collections")]
    return any(callable(member) and name[0] != "_" for c in own for name, member in vars(c).items())


class Table:
    """The values of one request and its reply, on one side."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.nodes: list[Any] = []
        self.numbers: dict[int, int] = {}
        self.unwritten: list[int] = []

    def foreign(self, value: Any) -> list:
        """Returns the node for what is not plain data."""
        raise NotImplementedError

    def adopt(self, node: list) -> Any:
        """Returns the value of a node that the other side's foreign made. A record is returned empty."""
        raise NotImplementedError

    def may_set(self, record: object, name: str) -> bool:
        return True

    # Writing

    def put(self, value: Any) -> Any:
        t = type(value)
        if t in SCALARS or t is int and -LARGEST < value < LARGEST:
            return value
        if id(value) not in self.numbers:
            self.numbers[id(value)] = len(self.values)
            self.unwritten.append(len(self.values))
            self.values.append(value)
            self.nodes.append(None)
        return [self.numbers[id(value)]]

    def put_all(self, items: list) -> list:
        types = set(map(type, items))
        if types <= SCALARS or types == {int} and -LARGEST < min(items) and max(items) < LARGEST:
            return items
        return [self.put(item) for item in items]

    def written(self, first: int) -> list:
        """Returns the nodes from this one on. It needs no stack, however long a linked list is."""
        while self.unwritten:
            number = self.unwritten.pop()
            self.nodes[number] = self.describe(self.values[number])
        return self.nodes[first:]

    def filled(self, value: Any, kind: str) -> Any:
        held = content(value, kind)
        return held.hex() if type(held) is bytes else self.put_all(held)

    def describe(self, value: Any) -> list:
        t: Any = type(value)
        kind = SEQUENCES.get(t) or MAPPINGS.get(t)
        if kind:
            return self.container(value, kind)
        if t is tuple or t is frozenset:
            return [t.__name__, self.put_all(list(value))]
        numpy = sys.modules.get("numpy")
        if numpy and issubclass(t, numpy.generic) and value.dtype.kind in NUMPY_KINDS and value.dtype.itemsize:
            return ["scalar", value.tobytes().hex(), value.dtype.str]
        if is_array(value) and value.dtype.kind in NUMPY_KINDS + "O":
            return ["array", self.filled(value, "array"), value.dtype.str, list(value.shape)]
        name = f"{t.__module__}.{t.__name__}"
        if name in LIBRARY:
            return ["made", self.put_all(LIBRARY[name](value)), name]
        if t in VIEWS:
            return ["view", self.put_all(list(value)), VIEWS[t]]
        if t is type and value in TYPES.values():
            return ["type", value.__name__]
        return self.as_base(value, t) or self.foreign(value)

    def container(self, value: Any, kind: str) -> list:
        node = [kind, self.filled(value, kind)]
        if kind == "deque":
            node.append(value.maxlen)
        elif kind == "defaultdict":
            node.append(next((name for name, t in TYPES.items() if t is value.default_factory), None))
        return node

    def as_base(self, value: Any, t: Any) -> list | None:
        """Describes an object of a subclass by the data that it holds, without its behaviour."""
        if issubclass(t, int):
            return ["int", hex(int.__add__(value, 0))]
        if issubclass(t, float):
            return ["plain", float.__mul__(value, 1.0)]
        if issubclass(t, str):
            return ["plain", str.__str__(value)]
        if issubclass(t, bytes):
            return ["bytes", bytes.hex(value)]
        if issubclass(t, bytearray):
            return ["bytearray", bytearray.hex(value)]
        if not issubclass(t, (tuple, frozenset, *MUTABLE.values())) or has_own_methods(t):
            return None
        if issubclass(t, tuple):
            items = self.put_all(list(tuple.__iter__(value)))
            return ["named", items, t.__name__, list(t._fields)] if hasattr(t, "_fields") else ["tuple", items]
        if issubclass(t, frozenset):
            return ["frozenset", self.put_all(list(frozenset.__iter__(value)))]
        return next(self.container(value, kind) for kind, base in MUTABLE.items() if issubclass(t, base))

    # Reading

    def read(self, nodes: list) -> None:
        """Builds the values of further nodes. Containers are made empty first, since they may hold themselves."""
        first = len(self.values)
        self.nodes += nodes
        self.values += [self.empty(node) for node in nodes]
        numbers = range(len(self.values) - 1, first - 1, -1)
        hollow = [n for n in numbers if self.values[n] is not UNBUILT]
        for n in numbers:
            self.get([n])
        # The hash of a solution's object may depend on its attributes.
        for n in sorted(hollow, key=lambda n: self.nodes[n][0] != "record"):
            self.fill(n, self.nodes[n][1])
        self.numbers.update((id(self.values[n]), n) for n in numbers)

    def empty(self, node: list) -> Any:
        kind = node[0]
        if kind == "deque":
            return collections.deque((), node[2])
        if kind == "defaultdict":
            return collections.defaultdict(TYPES.get(node[2]))
        if kind in MUTABLE:
            return MUTABLE[kind]()
        if kind == "bytearray":
            return bytearray()
        if kind == "array":
            numpy = __import__("numpy")
            dtype = self.dtype(node[2], NUMPY_KINDS + "O")
            size = len(node[1]) if dtype.kind == "O" else len(node[1]) // 2 // max(dtype.itemsize, 1)
            return numpy.empty(size, dtype).reshape(node[3])
        return self.adopt(node) if kind == "record" else UNBUILT

    def dtype(self, name: str, kinds: str) -> Any:
        dtype = __import__("numpy").dtype(name)
        if type(name) is not str or dtype.kind not in kinds or dtype.shape:
            raise ValueError(f"an array of {dtype}")
        return dtype

    def get(self, item: Any) -> Any:
        if type(item) is not list:
            if type(item) is dict:
                raise ValueError("an object in place of a value")
            return item
        (number,) = item
        if self.values[number] is UNBUILT:
            self.values[number] = self.build(self.nodes[number])
        return self.values[number]

    def get_all(self, items: list) -> list:
        if type(items) is list and set(map(type, items)).isdisjoint((list, dict)):
            return items
        return [self.get(item) for item in items]

    def build(self, node: list) -> Any:
        kind = node[0]
        if kind == "tuple" or kind == "frozenset":
            return TYPES[kind](self.get_all(node[1]))
        if kind == "int":
            return int(node[1], 16)
        if kind == "plain":
            return self.get(node[1])
        if kind == "bytes":
            return bytes.fromhex(node[1])
        if kind == "type":
            return TYPES[node[1]]
        if kind == "named":
            # A field must not take the place of a method.
            fields = ["_" if hasattr(tuple, name) and name not in ("count", "index") else name for name in node[3]]
            named: Any = collections.namedtuple
            return named(node[2], fields, rename=True)(*self.get_all(node[1]))
        if kind == "view":
            items = self.get_all(node[1])
            if node[2] == "values":
                return dict(enumerate(items)).values()
            return dict.fromkeys(items).keys() if node[2] == "keys" else dict(items).items()
        if kind == "made" and node[2] in LIBRARY:
            module, name = node[2].split(".")
            return getattr(__import__(module), name)(*self.get_all(node[1]))
        if kind == "scalar":
            return __import__("numpy").frombuffer(bytes.fromhex(node[1]), self.dtype(node[2], NUMPY_KINDS))[0]
        return self.adopt(node)

    def fill(self, number: int, held: Any) -> None:
        """Replaces what a mutable value holds."""
        value, kind = self.values[number], self.nodes[number][0]
        if kind == "bytearray":
            value[:] = bytes.fromhex(held)
        elif kind == "array" and value.dtype.kind != "O":
            value[...] = __import__("numpy").frombuffer(bytes.fromhex(held), value.dtype).reshape(value.shape)
        elif kind == "array":
            for i, item in enumerate(self.get_all(held)):
                value.flat[i] = item
        elif kind == "record":
            items = iter(self.get_all(held))
            members = {name: next(items) for name in items}
            kept = {name: member for name, member in vars(value).items() if not self.may_set(value, name)}
            vars(value).clear()
            vars(value).update({name: m for name, m in members.items() if self.may_set(value, name)}, **kept)
        else:
            base: Any = MUTABLE[kind]
            found = self.get_all(held)
            base.clear(value)
            if base in MAPPINGS:
                for i in range(0, len(found), 2):
                    base.__setitem__(value, found[i], found[i + 1])
            else:
                (base.update if base is set else base.extend)(value, found)

    # Changes in place

    def remember(self) -> dict[int, Any]:
        """Notes what the mutable values hold."""
        kinds = (*MUTABLE, "record", "array", "bytearray")
        return {n: content(self.values[n], node[0]) for n, node in enumerate(self.nodes) if node[0] in kinds}

    def changes(self, before: dict[int, Any]) -> list:
        found = []
        for number, old in before.items():
            value, kind = self.values[number], self.nodes[number][0]
            new = content(value, kind)
            if new != old if type(new) is bytes else len(new) != len(old) or any(map(operator.is_not, new, old)):
                found.append([number, self.filled(value, kind)])
        return found
