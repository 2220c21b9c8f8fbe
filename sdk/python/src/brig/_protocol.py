"""What each method sends and checks, written once for both clients, with no I/O on the network."""

from __future__ import annotations

import hashlib
import math
import os
import posixpath
import re
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict, cast

import httpx

from . import _wire
from ._content import WHOLE, Body
from ._http import EVENTS, Call, Operation, followed_by
from ._line import DEFAULT_WAIT
from ._oversight import session_info
from ._private import ALLOWED, PrivateDaemon
from ._snapshots import Snapshots, described
from ._wire import refuse
from ._workspace import directory
from .errors import BrigError, DisabledError, NotFoundError, UnsupportedError, VerificationError
from .receipts import Keys, _check_request, _compare, _env, _nonzero, _sum
from .types import (
    Content,
    Display,
    Event,
    ExamResult,
    FileChange,
    FileInfo,
    Folder,
    ForkOptions,
    Info,
    Json,
    JudgedGroup,
    JudgedTest,
    Judgement,
    Kept,
    Output,
    PortLink,
    Problem,
    Process,
    Result,
    SessionInfo,
    Snapshot,
    Tier,
)


class ConnectionOptions(TypedDict, total=False):
    public_key: str | None
    verify: bool
    retries: int
    capacity_wait: float
    timeout: float | None
    provider: str | None
    config: str | os.PathLike[str] | None
    allow: Sequence[str]


class ClientOptions(ConnectionOptions, total=False):
    min_tier: Tier | None


def _pinned(key: str) -> Keys:
    try:
        return Keys(key if "-----BEGIN" in key else Path(key).read_text(errors="replace"))
    except OSError as cause:
        raise refuse(f"the public key is neither PEM nor a file that can be read: {cause.strerror}") from cause


def _plain(path: str) -> str:
    return posixpath.normpath(re.sub("^/+", "/", posixpath.join("/box", path)))


def _file_info(entry: Json) -> FileInfo:
    return cast(FileInfo, {**entry, "name": _wire.name(entry, "name")})


def names(option: str, given: Any) -> list[str]:
    if not isinstance(given, (list, tuple, type(None))) or not all(isinstance(name, str) for name in given or []):
        raise refuse(f"{option} must be a list of names")
    return list(given or [])


def _archive(source: Path) -> Iterator[bytes]:
    with tempfile.TemporaryFile() if source.is_dir() else source.open("rb") as file:
        if source.is_dir():
            with tarfile.open(fileobj=file, mode="w") as tar:
                tar.add(source.resolve(), "problem")
            file.seek(0)
        yield from Body(file)


class Daemon:
    def __init__(
        self,
        url: str | None,
        token: str | None,
        *,
        public_key: str | None = None,
        min_tier: Tier | None = None,
        verify: bool = True,
        retries: int = 3,
        capacity_wait: float = DEFAULT_WAIT,
        timeout: float | None = None,
        provider: str | None = None,
        config: str | os.PathLike[str] | None = None,
        allow: Sequence[str] = (),
        start: Callable[[str, Folder | None, Sequence[str]], PrivateDaemon] = PrivateDaemon,
    ) -> None:
        self.floor, self.verify = _wire.highest(min_tier), verify
        self.private = None
        if not isinstance(capacity_wait, (int, float)) or not capacity_wait >= 0:
            raise refuse("capacity_wait must be a number of seconds: 0 for no waiting, or math.inf for no deadline")
        if provider and url or config and not provider:
            raise refuse("give either a url, or a provider with its config: a running daemon has its own")
        self._allow = names("allow", allow)
        if allow and not provider:
            raise refuse("allow needs a provider: a running daemon has its operator's networks, which a request names")
        if provider:
            self.private = start(provider, config, self._allow)
            url, token, public_key = self.private.url, self.private.token, self.private.public_key
        url = (url or os.environ.get("BRIG_URL", "")).strip()
        token = (os.environ.get("BRIG_TOKEN", "") if token is None else token).strip()
        public_key = public_key or os.environ.get("BRIG_PUBLIC_KEY")
        if not re.match("https?://[^/]", url, re.IGNORECASE):
            raise refuse('give a url such as "http://127.0.0.1:7477", set BRIG_URL, or name a provider to run here')
        if not re.fullmatch("[!-~]*", token):
            raise refuse('the token has a character that no token has: use what "brig token add" printed')
        try:
            self.link = (httpx.URL(url), token, retries, timeout, capacity_wait)
        except httpx.InvalidURL as cause:
            raise refuse(f"the url is malformed: {cause}") from cause
        self.keys = _pinned(public_key) if public_key else None
        self.pinned = self.keys is not None

    def networks(self, named: Any) -> list[str]:
        """Those that a request names, and the one that holds the allowed hosts."""
        return list(dict.fromkeys(names("networks", named) + [ALLOWED] * bool(self._allow)))

    @property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.link[:2], self.trust)

    def info(self) -> Operation[Info]:
        reply = {"networks": [], "images": [], "packages": {}, "checkpoints": []} | (yield Call("GET", "/v1/info"))
        reply["providers"] = [{"images": False, "writable": False, "keeps": None} | p for p in reply["providers"] or []]
        reply["images"] = [{"packages": {}} | image for image in reply["images"] or []]
        info = cast(Info, reply)
        if self.keys is None and self.verify and info["public_key"]:
            self.keys = Keys(info["public_key"])
        return info

    def trust(self) -> Operation[Keys | None]:
        if self.verify and self.keys is None:
            yield from self.info()
            if self.keys is None:  # as on a gateway that has no worker
                raise DisabledError("the daemon has no provider that is ready, and no key", nothing_ran=True)
        return self.keys if self.verify else None

    def _ground(self, options: Mapping[str, Any]) -> tuple[Json, str | None]:
        """The options to send, and the workspace if it has to be uploaded."""
        ground = {**options, "networks": self.networks(options.get("networks")) or None}
        if (workspace := ground.pop("workspace", None)) is None:
            return ground, None
        if ground.get("snapshot"):
            raise refuse("give a snapshot or a workspace, and not both")
        if self.private:
            return {**ground, "workspace": directory(workspace)}, None
        return ground, directory(workspace)

    def begin(self, options: Mapping[str, Any]) -> Operation[Run]:
        """Discard the run's upload afterwards."""
        ground, tree = self._ground(options)
        run = Run(Call("POST", "/v1/runs"), ground, self.floor, None)
        run.keys = yield from self.trust()
        if tree:
            run.upload = yield from self.snapshots.upload(tree, ground.get("owner"))
            run.call.json = {**(run.call.json or {}), "snapshot": run.upload.id, "changes": True}
        return run

    def run(self, options: Mapping[str, Any]) -> Operation[Result]:
        run = yield from self.begin(options)
        return (yield from followed_by(run.whole(), self.snapshots.discard(run.upload)))

    def open_session(self, options: Mapping[str, Any]) -> Operation[Chain]:
        ground, tree = self._ground(options)
        body = _wire.request(ground, self.floor)
        if not tree:
            return (yield from self._open(body))
        if body.get("key"):
            with suppress(NotFoundError):  # no session can start from this, so it only finds the one that is there
                return (yield from self._open({**body, "snapshot": "none"}))
        yield from self.snapshots.sweep(4)
        upload = yield from self.snapshots.upload(tree, body.get("owner"))
        return (yield from self.open_from(upload, body, 1, lend=True))[0]

    def _open(self, body: Json) -> Operation[Chain]:
        keys = yield from self.trust()
        reply = yield Call("POST", "/v1/sessions", body)
        return Chain(self, reply, body.get("owner"), body.get("min_tier"), keys, body.get("strict", False))

    def open_from(self, snapshot: Snapshot, body: Json, count: int, *, lend: bool) -> Operation[list[Chain]]:
        """Opens all of the sessions or none, from a snapshot that is removed then, or if lent when they end."""
        opened: list[Chain] = []

        def open_all() -> Operation[list[Chain]]:
            while len(opened) < count:
                opened.append((yield from self._open({**body, "snapshot": snapshot.id})))
                if lend:
                    self.snapshots.lend(snapshot, opened[-1].id)
            return opened

        def tidy() -> Operation[None]:
            for chain in opened if len(opened) < count else []:
                with suppress(BrigError):
                    yield from chain.close()
            yield from self.snapshots.discard(snapshot)

        return (yield from followed_by(open_all(), tidy()))

    def session(self, id: str, owner: str | None) -> Operation[Chain]:
        keys = yield from self.trust()
        reply = yield Call("GET", "/v1/sessions/" + _wire.segment(id), owner=owner)
        return Chain(self, {**reply, "id": id}, owner, self.floor, keys)

    def put_problem(self, name: str, source: bytes | str | os.PathLike[str]) -> Operation[Problem]:
        if not isinstance(source, bytes) and not os.path.exists(source):
            raise refuse(f"there is no folder or archive {os.fspath(source)!r}")
        body = Body(source if isinstance(source, bytes) else _archive(Path(source)))
        reply = yield Call("PUT", "/v1/problems/" + _wire.segment(name), body=body)
        return Problem(name, reply["sha256"], reply["tests"])

    def problems(self) -> Operation[list[str]]:
        reply = yield Call("GET", "/v1/problems")
        return [problem["name"] for problem in reply["problems"] or []]

    def delete_problem(self, name: str) -> Operation[None]:
        yield Call("DELETE", "/v1/problems/" + _wire.segment(name))

    def _report(self, kind: str, path: str, body: Json) -> Operation[tuple[Json, Json | None]]:
        keys = yield from self.trust()
        raw = yield Call("POST", path, body, accept=EVENTS)  # its heartbeat keeps a proxy from giving up
        _wire.check_tier(raw["tier"], body.get("min_tier"))
        record = keys.verify_report(raw) if keys else None
        if record:
            _compare(kind, {"kind": (kind, record["kind"]), "tier": (raw["tier"], record["sandbox"]["tier"])})
            _compare(kind, {name: (body.get(name), record.get(name)) for name in ("nonce", "owner")})
        return raw, record

    def judge(self, problem: str | Problem | Mapping[str, Any], options: Mapping[str, Any]) -> Operation[Judgement]:
        tests_given = problem if isinstance(problem, Mapping) else {"problem": getattr(problem, "name", problem)}
        body = _wire.request({**tests_given, **options}, self.floor)
        raw, record = yield from self._report("judgement", "/v1/judgements", body)
        if record:
            terms = "language", "strict", "snapshot", "main"
            fields = {name: (body.get(name), record["detail"].get(name)) for name in terms}
            fields["limits"] = (_nonzero(body.get("limits")), _nonzero(record["detail"].get("limits")))
            fields["code"] = (_sum(body.get("code", "")), record["report"]["code_sha256"])
            listing = "".join(
                f"{kind} {_sum(_wire.decode(file['base64']))} {file['path']}\0"
                for kind in ("source", "output")
                for file in body.get(kind + "s", [])
            )
            fields["files"] = (listing and _sum(listing), record["report"].get("files_sha256"))
            if isinstance(problem, Problem):
                fields["problem"] = (problem.sha256, record["report"]["problem_sha256"])
            _compare("submission", fields)
        signed = record["report"] if record else raw  # a score that the receipt lacks is no score
        tests = []
        for t, marked in zip(raw["tests"] or [], signed["tests"] or [], strict=True):
            texts = t.get("message", ""), t.get("stderr", ""), t.get("feedback", "")
            tests.append(JudgedTest(t["name"], t["verdict"], t.get("usage"), *texts, marked.get("score")))
        more = raw.get("feedback", ""), raw.get("total_tests", 0), raw.get("message", "")
        listed = signed.get("groups", [])
        groups = [JudgedGroup(g["name"], g["verdict"], g["score"], g.get("max_score")) for g in listed]
        scores = signed.get("score"), signed.get("max_score"), groups
        return Judgement(raw["verdict"], tests, raw["tier"], raw["compile_output"], raw["receipt"], raw, *more, *scores)

    def exam(self, name: str, options: Mapping[str, Any]) -> Operation[ExamResult]:
        body = _wire.request(options, self.floor)
        raw, record = yield from self._report("exam", f"/v1/exams/{_wire.segment(name)}/runs", body)
        trajectory = _wire.decode(raw.get("trajectory_base64"))
        if record:
            signed = record["report"]
            fields = {"name": (name, signed["exam"]), "code": (_sum(body.get("code", "")), signed["code_sha256"])}
            fields["trajectory"] = (_sum(trajectory), signed["fingerprint"])
            if body.get("seed"):
                fields["seed"] = (body["seed"], raw["scenario"].partition(":")[2])
            _compare("exam", fields)
            _check_request({**record, "request": record["detail"]["request"]}, body)
        return ExamResult(
            passed=raw["passed"],
            failed_at_s=raw.get("failed_at_s"),
            message=raw.get("message", ""),
            fingerprint=raw["fingerprint"],
            tier=raw["tier"],
            trajectory=trajectory,
            receipt=raw["receipt"],
            raw=raw,
        )


class Run:
    """One run, from its call to its checked result."""

    def __init__(self, call: Call, options: Mapping[str, Any], floor: str | None, chain: Chain | None) -> None:
        if (stdin := options.get("stdin")) is not None and not isinstance(stdin, WHOLE):
            call.stdin, call.accept, options = Body(stdin), EVENTS, {**options, "stdin": None}
        call.json = _wire.request(options, floor)
        self.call, self.keys, self._chain = call, chain.keys if chain else None, chain
        self._earliest = chain.length if chain else 0
        self._seen = {"stdout": hashlib.sha256(), "stderr": hashlib.sha256()}
        self._shown: list[Display] = []
        self._streamed = False
        self.upload: Snapshot | None = None

    def whole(self) -> Operation[Result]:
        return self.result((yield self.call))

    def streamed(self) -> Call:
        self.call.accept, self._streamed = EVENTS, True
        return self.call

    def event(self, name: Any, data: Json) -> Event:
        with _wire.reading():
            if name == "result":
                return self.result(data)
            if name not in self._seen:
                self._shown.append(_wire.display(data))
                return self._shown[-1]
            output = Output(name, _wire.content(data))
        self._seen[name].update(output.data)
        return output

    def result(self, raw: Json) -> Result:
        request, result = self.call.json or {}, _wire.result(raw)
        _wire.check_tier(result.tier, request.get("min_tier"))
        if self._chain:
            _wire.check_tier(result.tier, self._chain.floor)
        if self.keys is None:
            return result
        record = self.keys.verify_run(request, raw, live_stdin=self.call.stdin is not None)
        if self._chain:
            self._chain.place(record, self._earliest)
        elif "session" in record:
            raise VerificationError("the receipt is of a call in a session, not of a fresh sandbox")
        if self._streamed:
            fields = {name: (seen.hexdigest(), record["result"][name]["sha256"]) for name, seen in self._seen.items()}
            if result.status == "compile_error" and fields["stderr"][0] == _sum(""):
                del fields["stderr"]  # a compiler's complaints need not have been streamed
            _compare("stream", {**fields, "displays": (self._shown, list(result.displays))})
        return result


class Chain:
    """A session, and how long its chain of receipts is known to be. A receipt from before that is a replay."""

    def __init__(
        self, daemon: Daemon, info: Json, owner: str | None, floor: str | None, keys: Keys | None, strict: bool = False
    ) -> None:
        self.id: str = info["id"]
        self.tier: Tier = info["tier"]
        _wire.check_tier(self.tier, floor)
        self.owner, self.floor, self.keys, self.length = owner, floor, keys, 0
        self.persist, self.restored = bool(info.get("persist")), info.get("restored")
        self._daemon, self._strict = daemon, strict

    def _call(self, method: str, tail: str, json: Json | None = None) -> Call:
        return Call(method, f"/v1/sessions/{_wire.segment(self.id)}{tail}", json, self.owner)

    def _file(self, method: str, kind: str, path: str, query: str = "") -> Call:
        return self._call(method, f"/{kind}/{_wire.segment(path or '.')}{query}")

    def place(self, record: Json, earliest: int) -> None:
        link = record.get("session", {})
        _compare("session", {"id": (self.id, link.get("id")), "owner": (self.owner, record.get("owner"))})
        if link["sequence"] < earliest:
            raise VerificationError("the receipt is of an earlier call")
        if "sandbox" in record:
            _wire.check_tier(record["sandbox"]["tier"], self.tier)
        # Closing again returns the same receipt.
        self.length = max(self.length, link["sequence"] + (record["kind"] != "close"))

    def _signed(self, call: Call, kind: str) -> Operation[tuple[Any, Json | None]]:
        earliest = self.length
        reply = yield call
        record = self.keys.open(reply.get("receipt")) if self.keys else None
        if record:
            _compare("call", {"kind": (kind, record["kind"]), "error": (None, record.get("error"))})
            self.place(record, earliest)
        return reply, record

    def begin(self, options: Mapping[str, Any]) -> Run:
        if options.get("workspace") is not None:
            raise refuse("a session's workspace is fixed when it is opened: give it to open_session")
        return Run(self._call("POST", "/runs"), options, None, self)

    def run(self, options: Mapping[str, Any]) -> Operation[Result]:
        return (yield from self.begin(options).whole())

    def changes(self) -> Operation[list[FileChange]]:
        return (yield from self.run({"changes": True})).changes

    def snapshot(self, min_kept: Kept | None, name: str | None) -> Operation[Snapshot]:
        body = _wire.request({"min_kept": min_kept, "name": name}, None)
        made = described(*(yield from self._signed(self._call("POST", "/snapshots", body), "snapshot")))
        if min_kept == "memory" and made.kept != "memory":
            raise VerificationError("the snapshot keeps less than min_kept")
        return made

    def fork(self, count: int, options: Mapping[str, Any]) -> Operation[list[Chain]]:
        if unknown := options.keys() - ForkOptions.__optional_keys__:
            raise TypeError(f"unknown option {min(unknown)!r}")
        if not isinstance(count, int) or count < 1:
            raise refuse("the number of forks must be at least 1")
        info, min_kept = (yield from self.info()), options.get("min_kept")
        terms = {"owner": self.owner, "strict": self._strict, "grants": info["grants"], "networks": info["networks"]}
        body = _wire.request({**options, **terms, "min_kept": None, "min_tier": self.tier}, self.floor)
        made = yield from self.snapshot(min_kept, None)
        forks = yield from self._daemon.open_from(made, body, count, lend=bool(body.get("persist")))
        if min_kept == "memory" and any(fork.restored != "memory" for fork in forks):
            for fork in forks:
                yield from fork.close()
            raise UnsupportedError(
                "the fork got the files and not the memory", hint="leave out min_kept to accept that"
            )
        return forks

    def pause(self) -> Operation[SessionInfo]:
        return session_info((yield self._call("POST", "/pause")))

    def info(self) -> Operation[SessionInfo]:
        return session_info((yield self._call("GET", "")))

    def set_lifetime(self, lifetime_ms: float) -> Operation[SessionInfo]:
        if not isinstance(lifetime_ms, (int, float)) or not 0 < lifetime_ms < float("inf"):
            raise refuse("lifetime_ms must be a number above zero")
        return session_info((yield self._call("PUT", "/lifetime", {"lifetime_ms": math.ceil(lifetime_ms)})))

    def reset(self, name: str, cwd: str | None, env: Mapping[str, str] | None, secrets: Any) -> Operation[None]:
        body = _wire.request({"name": name, "cwd": cwd, "env": env, "secrets": names("secrets", secrets) or None}, None)
        _, record = yield from self._signed(self._call("POST", "/interpreters", body), "reset")
        if record:
            signed = record["request"]
            _compare("interpreter", {"name": (name, signed.get("interpreter")), "cwd": (cwd, signed.get("cwd"))})
            _compare("interpreter", {"env": (_env(body.get("env")), signed.get("env_sha256"))})

    def _change(self, call: Call, kind: str, path: str) -> Operation[Json | None]:
        _, record = yield from self._signed(call, kind)
        if record:
            _compare("file", {"path": (_plain(path), _plain(_wire.name(record["file"])))})
        return record

    def write_file(self, path: str, content: Content, executable: bool) -> Operation[None]:
        call = self._file("PUT", "files", path, "?executable=true" if executable else "")
        call.body = body = Body(content)
        if record := (yield from self._change(call, "write", path)):
            _compare("file", {"content": (body.sent.hexdigest(), record["file"]["sha256"])})
            _compare("file", {"executable": (bool(executable), record["file"].get("executable"))})

    def make_dir(self, path: str) -> Operation[None]:
        yield from self._change(self._file("PUT", "directories", path), "mkdir", path)

    def move(self, path: str, to: str) -> Operation[None]:
        call = self._file("POST", "moves", path, "?to=" + _wire.segment(to))
        if record := (yield from self._change(call, "move", path)):
            _compare("file", {"new path": (_plain(to), _plain(_wire.name(record["detail"], "to")))})

    def remove(self, path: str) -> Operation[None]:
        yield from self._change(self._file("DELETE", "files", path), "remove", path)

    def read_file(self, path: str) -> Call:
        return self._file("GET", "files", path, "?type=file")

    def list_files(self, path: str) -> Operation[list[FileInfo]]:
        return list(map(_file_info, (yield self._file("GET", "files", path, "?type=directory"))["entries"] or []))

    def stat(self, path: str) -> Operation[FileInfo]:
        return _file_info((yield self._file("GET", "stat", path)))

    def start(self, options: Mapping[str, Any]) -> Operation[Process]:
        body = _wire.request(options, None)
        reply, record = yield from self._signed(self._call("POST", "/processes", body), "start")
        if record:
            _check_request(record, body)
            _compare("process", {"id": (reply["id"], record.get("process"))})
        return cast(Process, reply)

    def processes(self) -> Operation[list[Process]]:
        return (yield self._call("GET", "/processes"))["processes"] or []

    def read_process(self, id: int) -> Operation[Process]:
        return cast(Process, (yield self._call("POST", f"/processes/{id:d}/read")))

    def write_input(self, id: int, data: str | bytes, query: str = "") -> Operation[None]:
        call = self._call("POST", f"/processes/{id:d}/input{query}")
        call.body = Body(data)
        yield call

    def resize(self, id: int, cols: int, rows: int) -> Operation[None]:
        yield self._call("POST", f"/processes/{id:d}/resize", {"cols": cols, "rows": rows})

    def watch(self, path: str, recursive: bool) -> Call:
        call = self._file("GET", "watch", path, "?recursive=true" if recursive else "")
        call.accept = EVENTS
        return call

    def connection(self, port: int) -> Call:
        call = self._call("POST", "/connections", {"port": port})
        call.accept, call.stdin = "application/octet-stream", Body(b"")  # which makes it duplex
        return call

    def link(self, port: int, lifetime_ms: float | None) -> Operation[PortLink]:
        reply = yield self._call("POST", "/links", {"port": port, "lifetime_ms": math.ceil(lifetime_ms or 0)})
        return PortLink(reply["url"], reply["expires"], reply["origin"])

    def follow(self, id: int) -> Call:
        call = self._call("POST", f"/processes/{id:d}/wait")
        call.accept = EVENTS
        return call

    def signal(self, id: int, signal: int) -> Operation[None]:
        call = self._call("POST", f"/processes/{id:d}/signal", {"signal": signal})
        _, record = yield from self._signed(call, "signal")
        if record:
            _compare("signal", {"process": (id, record.get("process")), "number": (signal, record.get("signal"))})

    def receipts(self) -> Operation[list[Json]]:
        earliest = self.length
        receipts: list[Json] = (yield self._call("GET", "/receipts"))["receipts"] or []
        if self.keys:
            records = self.keys.verify_chain(receipts, closed=False)
            if len(records) < earliest:
                raise VerificationError("the chain lacks calls that this client made")
            if records:
                self.place(records[-1], 0)
        return receipts

    def close(self) -> Operation[Json]:
        reply, _ = yield from self._signed(self._call("DELETE", ""), "close")
        yield from self._daemon.snapshots.take_back(self.id)
        return dict(reply["receipt"])
