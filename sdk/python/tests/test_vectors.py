import base64
import copy
import random
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

import brig
import pytest
from brig import _http, _text, _wire
from brig.errors import _from_problem
from conftest import Answer, reply, vectors

RECEIPTS, TOOLS = vectors("receipts"), vectors("tools")
SNAPSHOTS = vectors("receipts", "v1-snapshots.json")
RECEIPTS["runs"] |= SNAPSHOTS["runs"]
RECEIPTS["changes"] += SNAPSHOTS["changes"]
RECEIPTS["chains"] += [{**c, "links": [i + len(RECEIPTS["links"]) for i in c["links"]]} for c in SNAPSHOTS["chains"]]
RECEIPTS["links"] += SNAPSHOTS["links"]
KEYS = brig.Keys(RECEIPTS["public_key"])


def holds(valid: bool) -> Any:
    return nullcontext() if valid else pytest.raises(brig.VerificationError)


@pytest.mark.parametrize("name", RECEIPTS["runs"])
def test_runs(name: str) -> None:
    run = RECEIPTS["runs"][name]
    assert KEYS.verify_run(run["request"], run["result"])["kind"] == "run"
    with holds(False):
        brig.Keys(RECEIPTS["other_public_key"]).verify_run(run["request"], run["result"])


@pytest.mark.parametrize("change", RECEIPTS["changes"], ids=lambda change: change["path"])
def test_changes(change: Any) -> None:
    run = parent = copy.deepcopy(RECEIPTS["runs"][change["run"]])
    *steps, last = [int(step) if step.isdigit() else step for step in change["path"].split(".")]
    for step in steps:
        parent = parent[step]
    parent[last] = change["value"]
    if change["value"] is None:
        del parent[last]
    with holds(change["valid"]):
        KEYS.verify_run(run["request"], run["result"])


@pytest.mark.parametrize("chain", RECEIPTS["chains"], ids=lambda chain: chain["name"])
def test_chains(chain: Any) -> None:
    links = [RECEIPTS["links"][i] for i in chain["links"] or []]
    with holds(chain["whole"]):
        KEYS.verify_chain(links)
    with holds(chain["valid_if_open"]):
        KEYS.verify_chain(links, closed=False)


@pytest.mark.parametrize("lineage", SNAPSHOTS["lineages"], ids=lambda lineage: lineage["name"])
def test_lineages(lineage: Any) -> None:
    with holds(lineage["valid"]):
        KEYS.verify_lineage([SNAPSHOTS["links"][i] for i in lineage["links"]])


def test_keys_as_people_save_them() -> None:
    pem = RECEIPTS["other_public_key"] + RECEIPTS["public_key"]
    assert brig.Keys("\ufeff" + pem.strip().replace("\n", "\r\n")).open(RECEIPTS["links"][0])
    for damaged in ("", pem[:-30], pem.replace("MCow", "AAAA")):
        with pytest.raises(brig.InvalidRequestError):
            brig.Keys(damaged)


@pytest.mark.parametrize("case", vectors("events"), ids=lambda case: case["name"])
def test_events(case: Any, serve: Callable[[Answer], str]) -> None:
    link = brig.Client(serve(lambda request, _: reply(request, case["stream"].encode())))._link
    seen = []
    error = {"error": brig.DisabledError, "cut": brig.ConnectionLostError}.get(case["ends"])
    with pytest.raises(error, check=lambda e: not e.nothing_ran) if error else nullcontext():
        for event in link.events(_http.Call("POST", "/")):
            seen.append(event)
    for stream in ("stdout", "stderr"):
        assert b"".join(_wire.content(data) for name, data in seen if name == stream) == base64.b64decode(case[stream])
    assert [name for name, _ in seen].count("display") == case["displays"]


def test_events_do_not_depend_on_where_the_stream_is_split() -> None:
    def parse(stream: bytes, size: int) -> list[Any]:
        parser, seen = _http.Events(), []
        with suppress(brig.BrigError):
            for i in range(0, len(stream), size):
                for event in parser.feed(stream[i : i + size]):
                    seen.append(event)
        return seen

    rng = random.Random(1)
    for case in vectors("events") * 100:
        stream = bytes(rng.randrange(256) if rng.random() < 0.01 else byte for byte in case["stream"].encode())
        assert parse(stream, rng.randint(1, 9)) == parse(stream, 1 << 20)


def test_tool_text() -> None:
    for case in TOOLS["results"]:
        assert _text.render(_wire.result(case["result"]), case["max_chars"]) == case["text"]
    for case in TOOLS["errors"]:
        assert _text.render_error(_from_problem(case["problem"])) == case["text"]
    for case in TOOLS["descriptions"]:
        assert _text.describe(TOOLS["info"], case["min_tier"], case, case["kept"]) == case["text"]
