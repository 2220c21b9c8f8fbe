"""Checks what brig signs, offline. Documents are the JSON of the HTTP API, as dicts."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from . import _wire
from ._wire import content, decode, highest, rank, reading
from .errors import InvalidRequestError, VerificationError
from .types import Json

_PAYLOAD = "application/vnd.in-toto+json"
_FORMAT = ("https://in-toto.io/Statement/v1", "https://github.com/brig-sandbox/brig/receipt/v1")


class Keys:
    """The public keys that you trust, from the PEM that `brig key` prints.

    Each method returns what the receipt says, its `predicate`, or raises VerificationError.
    """

    def __init__(self, pem: str) -> None:
        blocks = re.findall(r"-----BEGIN PUBLIC KEY-----[^-]+-----END PUBLIC KEY-----", pem)
        try:
            keys = [load_pem_public_key(block.encode()) for block in blocks]
        except (ValueError, UnsupportedAlgorithm):
            keys = []
        usable = [key for key in keys if isinstance(key, Ed25519PublicKey)]
        if not usable or len(usable) != pem.count("-----BEGIN"):
            raise InvalidRequestError(
                'a public key is missing, damaged or not Ed25519: use what "brig key" prints', nothing_ran=True
            )
        self._by_id = {_sum(key.public_bytes_raw()): key for key in usable}

    def open(self, receipt: Mapping[str, Any] | None) -> Json:
        """Checks the signature and the format, and nothing else."""
        if not receipt:
            raise VerificationError("there is no receipt")
        with reading(VerificationError):
            payload = decode(receipt["payload"])
            signature = next((s for s in receipt["signatures"] if s["keyid"] in self._by_id), None)
            if signature is None:
                raise VerificationError("the receipt is not signed by a trusted key", hint='compare with "brig key"')
            message = f"DSSEv1 {len(_PAYLOAD)} {_PAYLOAD} {len(payload)} ".encode() + payload
            try:
                self._by_id[signature["keyid"]].verify(decode(signature["sig"]), message)
            except InvalidSignature:
                raise VerificationError("the signature does not match the payload") from None
            statement = json.loads(payload)
            if receipt["payloadType"] != _PAYLOAD or (statement["_type"], statement["predicateType"]) != _FORMAT:
                raise VerificationError("the receipt is in a format that this release does not read")
            return dict(statement["predicate"])

    def verify_run(self, request: Mapping[str, Any], result: Mapping[str, Any], *, live_stdin: bool = False) -> Json:
        """Checks that result is the signed answer to request. Without a new nonce, an old answer passes too.

        Live stdin is not compared: the receipt has the digest of only as much as the sandbox took.
        """
        record = self.open(result.get("receipt"))
        with reading(VerificationError):
            if record["kind"] != "run":
                raise VerificationError(f"the receipt is of kind {record['kind']!r}, and not of a run")
            _check_result(record, result)
            _check_request(record, request, live_stdin)
        return record

    def verify_report(self, document: Mapping[str, Any]) -> Json:
        """Checks a judgement or an exam's result. Members that the receipt's report lacks are not vouched for."""
        record = self.open(document.get("receipt"))
        with reading(VerificationError):
            if not _holds(dict(record["report"]), document):
                raise VerificationError(f"the {record['kind']} is not what the receipt records")
        return record

    def verify_chain(self, receipts: Sequence[Mapping[str, Any]], *, closed: bool = True) -> list[Json]:
        """Checks that receipts are one whole session in order or, if not `closed`, the start of one."""
        records = [self.open(receipt) for receipt in receipts]
        previous = None
        for i, record in enumerate(records):
            link = record.get("session")
            if (
                not link
                or (link["id"], link["sequence"], link.get("previous")) != (records[0]["session"]["id"], i, previous)
                or (i > 0 and records[i - 1]["kind"] == "close")
            ):
                raise VerificationError(f"receipt {i + 1} is out of place: a call is missing, repeated or reordered")
            previous = _sum(decode(receipts[i]["payload"]))
        if closed and (not records or records[-1]["kind"] != "close"):
            raise VerificationError("the chain has no closing receipt, so its last calls may be missing")
        return records

    def verify_lineage(self, receipts: Sequence[Mapping[str, Any]]) -> list[Json]:
        """Follows a fork back to its root: a session up to a snapshot, then one that started from that, and so on.

        The root may be an upload. The last session may still be open, or may be one run.
        """
        if not receipts:
            raise VerificationError("there is no receipt")
        records, start = [self.open(receipt) for receipt in receipts], 0
        sessions = [record.get("session", {}).get("id") for record in records]
        while start < len(records):
            end, origin = start + 1, records[start].get("sandbox", {}).get("snapshot")
            if sessions[start] is not None:
                while end < len(records) and sessions[end] == sessions[start]:
                    end += 1
                self.verify_chain(receipts[start:end], closed=False)
            if start == 0 and origin:
                raise VerificationError(f"the receipts of snapshot {origin['id']!r} are missing from the start")
            if start > 0 and not (origin and _made(origin, records[start - 1], receipts[start - 1])):
                raise VerificationError(f"receipt {start + 1} does not start from a snapshot that the one before made")
            start = end
        return records


def _made(origin: Json, record: Json, receipt: Mapping[str, Any]) -> bool:
    made = record.get("snapshot", {})
    signed = ("snapshot", None, origin["id"], origin["sha256"], origin.get("parent"))
    digest = _sum(decode(receipt["payload"]))
    return signed == (record["kind"], record.get("error"), made.get("id"), made.get("sha256"), digest)


def _sum(data: str | bytes) -> str:
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()


def _text(text: str | None) -> str | None:
    return _sum(text) if text else None


def _list(fields: Iterable[str]) -> str | None:
    data = b"".join(b"%d:%s," % (len(field), field) for field in map(_wire.exact, fields))
    return _sum(data) if data else None


def _env(env: Mapping[str, str] | None) -> str | None:
    return _list(field for pair in sorted((env or {}).items()) for field in pair)  # code points sort as UTF-8 does


def _flag(value: object) -> str:
    return json.dumps(bool(value))


def _file(file: Mapping[str, Any]) -> list[str]:
    if file.get("text") and file.get("base64"):  # only one of them is hashed
        raise VerificationError("a file has both text and base64")
    return [_wire.name(file), _sum(content(file)), _flag(file.get("executable"))]


def _files(files: Iterable[Mapping[str, Any]] | None) -> str | None:
    return _list(field for file in files or [] for field in (*_file(file), _flag(file.get("after_compile"))))


def _changes(changes: Iterable[Mapping[str, Any]] | None) -> str | None:
    fields = []
    for c in changes or []:
        fields += [c["kind"], *_file(c["file"]), _flag(c.get("link"))]
        fields += [c.get("before_sha256", ""), _flag(c.get("conflict"))]
    return _list(fields)


def _rows(items: Iterable[Mapping[str, Any]] | None, **absent: str | int) -> str | None:
    """Each field is named with its value when absent, which also gives its type."""
    values = ((item.get(name, zero), zero) for item in items or [] for name, zero in absent.items())
    return _list(format(value, "d" if zero == 0 else "s") for value, zero in values)


def _nonzero(members: Mapping[str, Any] | None) -> Json:
    """Limits as the daemon reads them: it keeps a time to the nearest nanosecond, and zero is the default."""
    read = {
        name: math.floor(value * 1e6 + 0.5) / 1e6 if value and name.endswith("_ms") else value
        for name, value in (members or {}).items()
    }
    return {name: value for name, value in read.items() if value}


def _compare(of: str, fields: Mapping[str, tuple[Any, Any]]) -> None:
    """An absent member is zero, false or empty."""
    for name, (got, signed) in fields.items():
        if (got or None) != (signed or None):
            raise VerificationError(f"the {of}'s {name} is not what the receipt records")


def _check_result(record: Json, result: Mapping[str, Any]) -> None:
    signed, error = record["result"], result.get("error")
    plain = ("status", "exit_code", "signal", "dropped_bytes", "fresh", "warm", "usage", "limits_hit", "files_omitted")
    fields = {name: (result.get(name), signed.get(name)) for name in plain}
    fields |= {name: (result.get(name), record["sandbox"].get(name)) for name in ("tier", "provider", "enforced")}
    for name in ("stdout", "stderr"):
        stream, exact = signed[name], name + "_base64"
        fields[name] = (_sum(content(result, name, exact)), stream.get("returned_sha256") or stream["sha256"])
        fields[exact] = (result.get(exact) and _sum(result[name]), stream.get("text_sha256"))
    calls, displays = [], []
    for c in result.get("calls") or []:
        calls += [c["grant"], c["method"], c.get("route", ""), str(c["status"])]
        calls += [c.get("refused", ""), str(c.get("omitted", 0))]
    for d in result.get("displays") or []:
        displays += [d["mime"], _sum(d.get("text", "")), _sum(decode(d.get("base64")))]
    digests = {
        "compile_output": _text(result.get("compile_output")),
        "value": _text(result.get("value")),
        "error": None if error is None else _list([error["name"], error["message"], error["traceback"]]),
        "displays": _list(displays),
        "hint": _text(result.get("hint")),
        "changes": _changes(result.get("changes")),
    }
    fields |= {name: (digest, signed.get(name + "_sha256")) for name, digest in digests.items()}
    fields["files"] = (_files(result.get("files")), signed.get("files", {}).get("sha256"))
    fields["calls"] = (_list(calls), signed.get("calls", {}).get("sha256"))
    connections = _rows(result.get("connections"), host="", port=0, bytes=0, sent_bytes=0, refused="", count=0)
    packages = _rows(result.get("packages"), ecosystem="", name="", version="", sha256="", refused="")
    fields["connections"] = (connections, signed.get("connections", {}).get("sha256"))
    fields["packages"] = (packages, signed.get("packages", {}).get("sha256"))
    fields["record_sha256"] = (result["record_sha256"], _sum(decode(result["receipt"]["payload"])))
    _compare("result", fields)


def _check_request(record: Json, request: Mapping[str, Any], live_stdin: bool = False) -> None:
    signed, floor = record["request"], rank(highest(request.get("min_tier")))
    if min(rank(record["sandbox"]["tier"]), rank(signed.get("min_tier"))) < floor:
        raise VerificationError("the receipt's tier or floor is below the request's floor")
    plain = ("language", "strict", "cold", "cwd", "interpreter", "interactive", "terminal", "shell")
    ground = ("image", "writable", "user", "snapshot", "changes")
    fields = {name: (request.get(name), signed.get(name)) for name in plain + ground}
    fields["workspace"] = (_text(request.get("workspace")), signed.get("workspace_sha256"))
    fields |= {name: (request.get(name), record.get(name)) for name in ("nonce", "owner")}
    for name in ("args", "argv", "grants", "collect", "networks"):
        fields[name] = (_list(request.get(name) or []), signed.get(name, {}).get("sha256"))
    fields["code"] = (_sum(request.get("code") or ""), signed["code_sha256"])
    if not live_stdin:
        fields["stdin"] = (_sum(content(request, "stdin", "stdin_base64")), signed["stdin_sha256"])
    fields["env"] = (_env(request.get("env")), signed.get("env_sha256"))
    fields["files"] = (_files(request.get("files")), signed.get("files", {}).get("sha256"))
    fields["limits"] = (_nonzero(request.get("limits")), _nonzero(signed.get("limits")))
    for name in ("owner", "grants", "networks"):
        if "session" in record and not request.get(name):  # it is the session's
            del fields[name]
    _compare("request", fields)


def _holds(want: Any, got: Any) -> bool:
    if isinstance(want, dict):
        return isinstance(got, Mapping) and all(_member_holds(name, value, got) for name, value in want.items())
    if isinstance(want, list):
        return isinstance(got, list) and len(got) == len(want) and all(map(_holds, want, got))
    return bool(want == got) and isinstance(want, bool) == isinstance(got, bool)


def _member_holds(name: str, want: Any, members: Mapping[str, Any]) -> bool:
    if name.endswith("_sha256"):
        text = members.get(name.removesuffix("_sha256"))
        if isinstance(text, str) or (text is None and name not in members):
            return bool(want == _sum(text or "") == members.get(name, want))
    return _holds(want, members.get(name))
