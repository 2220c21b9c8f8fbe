"""The words that a model sees. The MCP server and the TypeScript SDK say the same, by shared test vectors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ._wire import rank
from .errors import AtCapacityError, BrigError, ForbiddenError
from .types import Display, Info, Result

_ADVICE = {
    "compile_error": "The code did not compile. Fix what the compiler reports.",
    "cpu_limit": "The code used up its CPU time. Use a faster method, or split the work over several calls.",
    "wall_limit": "The code ran out of time. Do not wait or sleep for long, or split the work over several calls.",
    "memory_limit": "The code ran out of memory. Work on smaller pieces of the data.",
    "output_limit": "The code printed too much. Print a summary.",
    "disk_limit": "The disk is full. Delete files, or write less.",
}
_FRESH = "Each call gets a fresh sandbox: nothing is kept between calls. Print what you need to see."
_KEPT = (
    "Files in /box, Bash's directory and variables, and Python, JavaScript and TypeScript variables, are kept "
    "between calls unless a result says "
    '"fresh: true". Except in Bash, the last expression is shown.'
)
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}


def describe(info: Info, floor: str | None, options: Mapping[str, Any], kept: bool) -> str:
    """`options` are the tool's: its grants, networks, image and workspace."""
    languages = sorted({name for p in info["providers"] if rank(p["tier"]) >= rank(floor) for name in p["languages"]})
    networks = options.get("networks") or []
    lines = [f"Installed for {name}: {', '.join(have)}." for name, have in _installed(info, floor, options) if have]
    lines += [_named("network", name, info["networks"])["description"] for name in networks]
    if networks:
        lines.append("It reaches nothing else.")
    if lines and "packages" not in networks:
        lines.append("It cannot install packages.")
    if options.get("workspace"):
        lines.append("/box holds the user's project. What you change there is handed to the user at the end.")
    purpose = f"Run code in a sandbox{'' if networks else ' with no network'}, and return its output."
    parts = ["\n".join([purpose, f"Languages: {', '.join(languages) or 'none'}.", _KEPT if kept else _FRESH, *lines])]
    offered = {grant["name"]: grant["description"] for grant in info["grants"] or []}
    for name in options.get("grants") or []:
        if name not in offered:
            raise ForbiddenError(
                f"there is no grant {name!r} for this caller: check [grants] in brig's configuration", nothing_ran=True
            )
        parts.append(offered[name].strip())
    return "\n\n".join(parts)


def _named(kind: str, name: str, offered: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
    for item in offered:
        if item["name"] == name:
            return item
    yours = ", ".join(item["name"] for item in offered) or "none"
    raise ForbiddenError(f"there is no {kind} {name!r} for this caller: yours are {yours}", nothing_ran=True)


def _installed(info: Info, floor: str | None, options: Mapping[str, Any]) -> list[tuple[str, list[str]]]:
    """It says nothing where it cannot tell which root the code will get."""
    if options.get("image"):
        return sorted(_named("image", options["image"], info["images"]).get("packages", {}).items())
    is_first = info["providers"] and rank(info["providers"][0]["tier"]) >= rank(floor)
    return sorted(info.get("packages", {}).items()) if is_first else []


def _fetched(result: Result) -> str:
    """The code chose the names, so they stay on one line."""
    names = list(dict.fromkeys(" ".join(f"{p.name} {p.version}".split()) for p in result.packages if not p.refused))
    return ", ".join(names[:20] + [f"and {len(names) - 20} more"] * (len(names) > 20))


def render(result: Result, max_chars: int) -> str:
    """brig's own lines come first, where the code's output cannot precede them."""
    text = f"status: {result.status}"
    if result.signal or result.exit_code:
        text += f" (signal {result.signal})" if result.signal else f" (exit code {result.exit_code})"
    text += f"\nfresh: {str(result.fresh).lower()}\ntier: {result.tier}\nrecord_sha256: {result.record_sha256}"
    notes = {
        "limits_hit": ", ".join(result.limits_hit),
        "dropped_bytes": result.dropped_bytes,
        "advice": _ADVICE.get(result.status),
        "hint": " ".join(result.hint.split()),
        "packages": _fetched(result),
    }
    text += "".join(f"\n{name}: {note}" for name, note in notes.items() if note)
    error = (result.error.traceback or f"{result.error.name}: {result.error.message}") if result.error else ""
    shown = (f"{d.mime}\n{d.text}" if d.mime in ("text/plain", "text/markdown") else d.mime for d in result.displays)
    parts = {
        "stdout": result.stdout,
        "stderr": result.stderr,
        "value": result.value,
        "error": "" if error in result.stderr else error,  # as a program's is
        "displays": "\n".join(shown),
    }
    parts = {name: part.rstrip("\n") for name, part in parts.items()}
    most = _share([len(part) for part in parts.values()], max_chars)
    return text + "".join(f"\n\n[{name}]\n{_cut(part, most)}" for name, part in parts.items() if part)


def _share(sizes: list[int], budget: int) -> int:
    """The most that any one part may keep, so that a flood of output leaves room for the error."""
    left = budget
    for i, size in enumerate(sorted(sizes)):
        if size > (each := left // (len(sizes) - i)):
            return each
        left -= size
    return budget


def _cut(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most - most // 2]}\n[... {len(text) - most} characters cut ...]\n{text[len(text) - most // 2 :]}"


def render_error(error: BrigError) -> str:
    effect = "Nothing ran. Try again shortly." if isinstance(error, AtCapacityError) else "Nothing ran."
    if not error.nothing_ran:
        effect = "The call may have had an effect. Check before you repeat it."
    hint = f"hint: {error.hint}\n" if error.hint else ""
    return f"error: {error.code}\n{_cut(error.detail, 2000)}\n{hint}{effect}"


def images(result: Result) -> list[Display]:
    """Goes by the bytes, not by what the code called them: a model's API refuses a conversation for one bad image."""
    return [
        Display(mime, "", display.data)
        for display in result.displays
        for signature, mime in _SIGNATURES.items()
        if display.data.startswith(signature) and len(display.data) <= 3 << 20
    ][:4]
