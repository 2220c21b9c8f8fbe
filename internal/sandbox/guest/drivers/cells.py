"""Starts package brig_cells, whose modules are this program's arguments: a name, then its source."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class Arguments:
    """Imports those modules. Each is compiled when it is first needed, which many never are."""

    def __init__(self, pairs: list[str]) -> None:
        self.sources = {pairs[i]: pairs[i + 1] for i in range(0, len(pairs), 2)}

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> ModuleSpec | None:
        if name not in self.sources:
            return None
        return ModuleSpec(name, self, is_package="." not in name)  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.sources[module.__name__], f"<{module.__name__}>", "exec"), vars(module))


sys.meta_path.insert(0, Arguments(sys.argv[1:]))
__import__("brig_cells.serve").serve.serve()
