"""Requests and results. Their fields have the names that they have in the HTTP API."""

from __future__ import annotations

import os
from collections.abc import AsyncIterable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any, Literal, TypedDict

Tier = Literal["process", "container", "kernel", "vm"]
Kept = Literal["files", "memory"]
Folder = str | os.PathLike[str]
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


class _Ground(_Terms, total=False):
    networks: Sequence[str]
    image: str | None
    writable: bool
    snapshot: str | Snapshot | None
    workspace: Folder | None


class Terminal(TypedDict):
    """The size of a terminal, in characters. All of a program's output is then stdout, as raw bytes."""

    cols: int
    rows: int


class RunOptions(_Ground, total=False):
    argv: Sequence[str]
    args: Sequence[str]
    files: Mapping[str, str | bytes] | Sequence[File]
    stdin: Content
    cwd: str
    user: str | None
    changes: bool
    env: Mapping[str, str]
    cold: bool
    terminal: Terminal
    grants: Sequence[str]
    collect: Sequence[str]
    nonce: str


class CellOptions(RunOptions, total=False):
    interpreter: str
    shell: bool


class StartOptions(RunOptions, total=False):
    interactive: bool


class ExamOptions(RunOptions, total=False):
    seed: str


class _Tenure(TypedDict, total=False):
    idle_ms: float | None
    lifetime_ms: float | None
    persist: bool


class SessionOptions(_Ground, _Tenure, total=False):
    key: str | None
    grants: Sequence[str]


class ForkOptions(_Tenure, total=False):
    min_kept: Kept | None


class _Case(TypedDict):
    input: str
    answer: str


class Case(_Case, total=False):
    name: str


class InlineTests(TypedDict, total=False):
    """Tests given in place: `cases`, or `test_code` with the solution's `functions` that it uses."""

    cases: Sequence[Case]
    compare: str
    tolerance: float
    raw: bool
    test_code: str
    functions: Sequence[str]
    test_setup: str
    image: str


class WorkTests(TypedDict, total=False):
    """A `command` that runs on a clean `image`, with the snapshot's `paths` and then the hidden `files` laid on it."""

    command: Sequence[str]
    paths: Sequence[str]
    files: Mapping[str, str | bytes] | Sequence[File]
    cwd: str
    image: str
    writable: bool


class JudgeOptions(_Terms, total=False):
    nonce: str
    jobs: int
    fail_fast: bool
    sources: Mapping[str, str | bytes] | Sequence[File]
    main: str
    outputs: Mapping[str, str | bytes] | Sequence[File]


class _LiveUsage(TypedDict, total=False):
    # What a live writable sandbox holds in its private layer.
    written_bytes: int


class Usage(_LiveUsage):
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
class Connection:
    """One that the code made, or with `refused` tried to. `bytes` went both ways, and `sent_bytes` of them out."""

    host: str
    port: int = 0
    bytes: int = 0
    sent_bytes: int = 0
    refused: str = ""
    count: int = 0


@dataclass(frozen=True)
class Package:
    """A file that the code fetched from the package mirror, or with `refused` tried to."""

    ecosystem: str
    name: str
    version: str = ""
    sha256: str = ""
    refused: str = ""


@dataclass(frozen=True)
class FileChange:
    """A file or link that was "added", "modified" or "deleted". Untrusted code chose its name: use apply_changes."""

    kind: str
    file: File
    link: bool = False
    before_sha256: str = ""
    conflict: bool = False


@dataclass(frozen=True)
class Snapshot:
    """A state that runs and sessions can start from. A listing has no receipts."""

    id: str
    kept: Kept
    bytes: int
    sha256: str
    created: str
    expires: str
    name: str = ""
    owner: str = ""
    image: str = ""
    writable: bool = False
    receipt: Json | None = field(default=None, repr=False)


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
    hint: str = ""
    connections: list[Connection] = field(default_factory=list, repr=False)
    packages: list[Package] = field(default_factory=list, repr=False)
    changes: list[FileChange] = field(default_factory=list, repr=False)


Event = Output | Display | Result


class _Link(TypedDict, total=False):
    target: str
    # "UID:GID", in a session that has Linux.
    owner: str


class FileInfo(_Link):
    name: str
    type: str
    size: int
    mode: int
    modified: str


@dataclass(frozen=True)
class FileEvent:
    """`kind` is create, write, remove, rename (of the old name), chmod, or overflow where events were lost."""

    kind: str
    # It is relative to the watched directory.
    path: str
    directory: bool = False


@dataclass(frozen=True)
class PortLink:
    """Whoever opens `url` may use the port until it expires. `origin` is the port's address, without the secret."""

    url: str
    expires: str
    origin: str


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
    caller: str
    owner: str
    tier: Tier
    state: str
    limits: Limits
    opened: str
    deadline: str
    grants: list[str]
    networks: list[str]
    image: str
    writable: bool
    persist: bool
    restored: Kept | None
    # Its sandbox's CPU time so far and memory now, where that is measured from outside.
    usage: Usage | None
    # Why it is paused or has ended, in a word and in a clause.
    reason: str
    detail: str
    ended: str | None


class _RunOutcome(TypedDict, total=False):
    owner: str
    session: str
    language: str
    ended: str
    status: str
    error: str


class RunInfo(_RunOutcome):
    id: str
    caller: str
    provider: str
    tier: Tier
    started: str
    usage: Usage


class Queue(TypedDict):
    running: int
    waiting: int
    capacity: int


class Quota(TypedDict, total=False):
    cpu_ms: float
    traffic_bytes: int
    memory_bytes: int
    disk_bytes: int
    snapshot_bytes: int


class _Period(TypedDict, total=False):
    period_ends: str
    quota: Quota


class CallerUsage(_Period):
    """`memory_bytes` and `disk_bytes` are the limits of its live sandboxes, added up."""

    caller: str
    runs: int
    sessions: int
    cpu_ms: float
    traffic_bytes: int
    memory_byte_seconds: float
    disk_byte_seconds: float
    memory_bytes: int
    disk_bytes: int
    resident_bytes: int
    written_bytes: int
    snapshots: int
    snapshot_bytes: int
    period_cpu_ms: float
    period_traffic_bytes: int


class _WorkerAnswer(TypedDict, total=False):
    callers: list[CallerUsage]
    error: str


class WorkerInfo(_WorkerAnswer):
    id: str
    queue: Queue


class Activity(TypedDict):
    caller: str
    admin: bool
    sessions: list[SessionInfo]
    runs: list[RunInfo]
    ended: list[SessionInfo]
    results: list[RunInfo]
    queue: Queue
    callers: list[CallerUsage]
    workers: list[WorkerInfo]


class Process(TypedDict, total=False):
    id: int
    argv: list[str]
    running: bool
    terminal: bool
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
    images: bool
    writable: bool
    keeps: Kept | None


class NetworkInfo(TypedDict):
    name: str
    allow: list[str]
    description: str


class ImageInfo(TypedDict):
    name: str
    digest: str
    packages: dict[str, list[str]]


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
    networks: list[NetworkInfo]
    images: list[ImageInfo]
    packages: dict[str, list[str]]
    default_limits: Limits
    max_limits: Limits
    public_key: str
    checkpoints: list[str]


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
    score: float | None = None


@dataclass(frozen=True)
class JudgedGroup:
    name: str
    verdict: str
    score: float
    max_score: float | None = None


@dataclass(frozen=True)
class Judgement:
    """`score` is set for a scoring problem, and `max_score` where the score has a bound."""

    verdict: str
    tests: list[JudgedTest]
    tier: Tier
    compile_output: str
    receipt: Json = field(repr=False)
    raw: Json = field(repr=False)
    feedback: str = ""
    total_tests: int = 0
    message: str = ""
    score: float | None = None
    max_score: float | None = None
    groups: list[JudgedGroup] = field(default_factory=list)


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
