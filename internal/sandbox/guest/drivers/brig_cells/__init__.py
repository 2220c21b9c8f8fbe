"""Runs cells as a notebook does, taking them from descriptor 3."""

from types import ModuleType

# The cells' own module.
main = ModuleType("__main__")
