"""The words that a model sees. The MCP server and the TypeScript SDK say the same, by shared test vectors."""

from __future__ import annotations

from collections.abc import Sequence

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
    "Files in /box, and Python, JavaScript and TypeScript variables, are kept between calls unless a result says "
    '"fresh: true". In those languages the last expression is shown.'
)
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}


def describe(info: Info, floor: str | None, grants: Sequence[str], kept: bool) -> str:
    languages = sorted({name for p in info["providers"] if rank(p["tier"]) >= rank(floor) for name in p["languages"]})
    parts = [
        "Run code in a sandbox with no network, and return its output.\n"
        f"Languages: {', '.join(languages) or 'none'}.\n{_KEPT if kept else _FRESH}"
    ]
    offered = {grant["name"]: grant["description"] for grant in info["grants"] or []}
    for name in grants:
        if name not in offered:
            raise ForbiddenError(
                f"there is no grant {name!r} for this caller: check [grants] in brig's configuration", nothing_ran=True
            )
        parts.append(offered[name].strip())
    return "\n\n".join(parts)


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
    }
    text += "".join(f"\n{name}: {note}" for name, note in notes.items() if note)
    error = result.error
    shown = (f"{d.mime}\n{d.text}" if d.mime in ("text/plain", "text/markdown") else d.mime for d in result.displays)
    parts = {
        "stdout": result.stdout,
        "stderr": result.stderr,
        "value": result.value,
        "error": (error.traceback or f"{error.name}: {error.message}") if error else "",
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
