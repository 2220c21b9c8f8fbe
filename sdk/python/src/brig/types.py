"""Requests and results. Their fields have the names that they have in the HTTP API."""

from __future__ import annotations

from collections.abc import AsyncIterable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, Literal, TypedDict

Tier = Literal["process", "container", "kernel", "vm"]
Json = dict[str, Any]
# All but text and bytes is sent as it is read. Only the async client takes an async iterable.
Content = str | bytes | IO[bytes] | Iterable[str | bytes] | AsyncIterable[str | bytes]


class Limits(TypedDict, total=False):
    cpu_ms: float
    extra_cpu_ms: float
    wall_ms: float
    memory_bytes: int
    processes: int
    disk_bytes: int
    output_bytes: int
    keep_bytes: int
    stack_bytes: int
    open_files: int
    file_bytes: int


@dataclass(frozen=True)
class File:
    path: str
    content: bytes
    executable: bool = False
    after_compile: bool = False


class _Terms(TypedDict, total=False):
    limits: Limits | None
    min_tier: Tier | None
    strict: bool
    owner: str | None


class RunOptions(_Terms, total=False):
    argv: Sequence[str]
    args: Sequence[str]
    files: Mapping[str, str | bytes] | Sequence[File]
    stdin: Content
    cwd: str
    env: Mapping[str, str]
    cold: bool
    grants: Sequence[str]
    collect: Sequence[str]
    nonce: str


class CellOptions(RunOptions, total=False):
    interpreter: str


class StartOptions(RunOptions, total=False):
    interactive: bool


class ExamOptions(RunOptions, total=False):
    seed: str


class SessionOptions(_Terms, total=False):
    key: str | None
    grants: Sequence[str]
    idle_ms: float | None
    lifetime_ms: float | None


class JudgeOptions(_Terms, total=False):
    nonce: str
    jobs: int
    fail_fast: bool


class Usage(TypedDict):
    cpu_ms: float
    wall_ms: float
    memory_bytes: int
    source: str


@dataclass(frozen=True)
class CellError:
    name: str
    message: str
    traceback: str


@dataclass(frozen=True)
class Display:
    """Rich output. Untrusted code wrote it: do not render its HTML or SVG with your page's privileges."""

    mime: str
    text: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Output:
    """A piece of live output. A run's is verified only when the result arrives, and a background command's never."""

    stream: Literal["stdout", "stderr"]
    data: bytes

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


@dataclass(frozen=True)
class Result:
    """What the code did. Treat an unknown status as a failure. `raw` is the reply, as `brig verify` reads it."""

    status: str
    exit_code: int
    signal: int
    stdout: str
    stderr: str
    value: str
    error: CellError | None
    tier: Tier
    provider: str
    fresh: bool
    warm: bool
    usage: Usage
    limits_hit: list[str]
    record_sha256: str
    stdout_bytes: bytes = field(repr=False)
    stderr_bytes: bytes = field(repr=False)
    dropped_bytes: int = field(repr=False)
    compile_output: str = field(repr=False)
    displays: list[Display] = field(repr=False)
    files: list[File] = field(repr=False)
    files_omitted: bool = field(repr=False)
    calls: list[Json] = field(repr=False)
    enforced: dict[str, str] = field(repr=False)
    receipt: Json = field(repr=False)
    raw: Json = field(repr=False)


Event = Output | Display | Result


class _Link(TypedDict, total=False):
    target: str


class FileInfo(_Link):
    name: str
    type: str
    size: int
    mode: int
    modified: str


@dataclass(frozen=True)
class Skipped:
    path: str
    reason: str


@dataclass
class Copied:
    """What a copy of a directory did. Paths are relative to that directory."""

    files: int = 0
    directories: int = 0
    bytes: int = 0
    skipped: list[Skipped] = field(default_factory=list)


class SessionInfo(TypedDict):
    id: str
    tier: Tier
    state: str
    limits: Limits
    opened: str
    deadline: str


class Process(TypedDict, total=False):
    id: int
    argv: list[str]
    running: bool
    exit_code: int
    signal: int
    stdout: str
    stderr: str
    dropped_bytes: int


class ProviderInfo(TypedDict):
    name: str
    tier: Tier
    evidence: dict[str, str]
    enforced: dict[str, str]
    languages: list[str]


class GrantInfo(TypedDict):
    name: str
    routes: list[str]
    description: str


class Info(TypedDict):
    version: str
    min_tier: str
    providers: list[ProviderInfo]
    languages: list[str]
    grants: list[GrantInfo]
    default_limits: Limits
    max_limits: Limits
    public_key: str


@dataclass(frozen=True)
class Problem:
    """A stored problem. A judgement of it is accepted only if it is of these very tests."""

    name: str
    sha256: str
    tests: int


@dataclass(frozen=True)
class JudgedTest:
    """Show contestants `feedback`, and never `message` or `stderr`. The receipt covers none of the three."""

    name: str
    verdict: str
    usage: Usage
    message: str
    stderr: str
    feedback: str = ""


@dataclass(frozen=True)
class Judgement:
    verdict: str
    tests: list[JudgedTest]
    tier: Tier
    compile_output: str
    receipt: Json = field(repr=False)
    raw: Json = field(repr=False)
    feedback: str = ""


@dataclass(frozen=True)
class ExamResult:
    passed: bool
    failed_at_s: float | None
    message: str
    fingerprint: str
    tier: Tier
    trajectory: bytes = field(repr=False)
    receipt: Json = field(repr=False)
    raw: Json = field(repr=False)
