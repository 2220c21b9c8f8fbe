import asyncio
import io
import json
import socket
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any

import brig
import httpx
import pytest
from conftest import REPO, Answer, reply

Serve = Callable[[Answer], str]
SUM = "print(sum(map(int, input().split())))"


def test_a_run(client: brig.Client) -> None:
    result = client.run(
        "python",
        "import os, sys; os.rename('a/in', 'out'); sys.stdout.buffer.write(sys.stdin.buffer.read())",
        files={"a/in": b"\xff\x00", "门": "text"},
        stdin=b"\xfe",
        env={"B": "门", "A": ""},
        limits={"cpu_ms": 5000.5, "wall_ms": 100000 / 3, "processes": 0},
        collect=["out"],
        min_tier="container",
        nonce="n",
    )
    assert (result.status, result.tier, result.stdout_bytes) == ("ok", "container", b"\xfe")
    assert result.files == [brig.File("out", b"\xff\x00")]
    assert client.run(argv=["sh", "-c", "exit 3"]).exit_code == 3


def test_a_stream(client: brig.Client) -> None:
    *pieces, result = client.stream("python", "print('x' * 200000)", limits={"keep_bytes": 100})
    assert sum(len(piece.data) for piece in pieces if isinstance(piece, brig.Output)) == 200001
    assert isinstance(result, brig.Result) and result.dropped_bytes > 0


def test_a_session(client: brig.Client) -> None:
    with client.open_session(owner="门 x", key="k") as session:
        session.write_file("a/b %?#.txt", io.BytesIO(b"40" * 300000))
        session.write_file("empty", "")
        assert session.run("python", "x = int(open('a/b %?#.txt').read(2))").fresh
        assert client.open_session(owner="门 x", key="k").run("python", "x + 2").value == "42"
        assert session.read_file("a/b %?#.txt") == b"40" * 300000
        assert [entry["name"] for entry in session.list_files()] == ["a", "empty"]
        session.remove("a")
        with pytest.raises(brig.NotFoundError):
            session.read_file("a/b %?#.txt")
        with pytest.raises(brig.InvalidRequestError):
            session.remove("..")
        with pytest.raises(brig.NotFoundError):
            client.session(session.id, "another")

        stream = session.stream("python", "import time; print(1, flush=True); time.sleep(600)")
        assert isinstance(next(stream), brig.Output)
        stream.close()
        assert client.session(session.id, "门 x").run("python", "x").value == "40"

        process = session.start(argv=["sleep", "600"])
        assert session.read_process(process["id"])["running"] and len(session.processes()) == 1
        session.signal(process["id"], 9)
    assert brig.Keys(client.info()["public_key"]).verify_chain(session.receipts())[-1]["reason"] == "closed"


def test_any_name_of_a_file(client: brig.Client) -> None:
    names = ["caf\udce8.txt", "caf\udce9.txt"]
    for collect in (["*.txt"], names):
        result = client.run("bash", r"cp $'caf\xe8.txt' $'caf\xe9.txt'", files={names[0]: "x"}, collect=collect)
        assert result.files == [brig.File(name, b"x") for name in names]
    with client.open_session() as session:
        for path in (names[1], "/box/a", "/box/./c"):
            session.write_file(path, "y")
            assert session.read_file(path) == b"y"
        assert [entry["name"] for entry in session.list_files("/box")] == ["a", "c", names[1]]
        session.remove("/box/a")
        session.remove(names[1])
        with pytest.raises(brig.NotFoundError):
            session.read_file("/boxes/a")


def test_the_async_client() -> None:
    async def use() -> None:
        async with brig.AsyncClient() as client, await client.open_session() as session:
            results = await asyncio.gather(*(client.run("bash", f"echo {i}") for i in range(4)))
            assert [result.stdout for result in results] == ["0\n", "1\n", "2\n", "3\n"]
            await session.write_file("f", io.BytesIO(b"data"))
            assert await session.read_file("f") == b"data"
            for events in (session.stream("bash", "echo 1"), client.stream("bash", "echo 1")):
                assert [type(event) async for event in events] == [brig.Output, brig.Result]
            problem = await client.put_problem("async", REPO / "examples/judge/sum")
            assert (await client.judge(problem, "python", SUM)).verdict == "AC"
            await client.delete_problem("async")
            with pytest.raises(brig.InsufficientIsolationError):
                await client.run("bash", "true", min_tier="vm")

    asyncio.run(use())


def test_judging(client: brig.Client) -> None:
    problem = client.put_problem("sum", REPO / "examples/judge/sum")
    assert client.problems() == ["sum"]
    assert [test.verdict for test in client.judge(problem, "python", SUM, limits={"cpu_ms": 2000}).tests] == ["AC"] * 3
    assert client.judge("sum", "python", "print(0)", fail_fast=True).verdict == "WA"
    assert client.judge("sum", "python", "(").verdict == "CE"
    with pytest.raises(brig.VerificationError, match="problem"):
        client.judge(brig.Problem("sum", "0" * 64, 3), "python", SUM)


def test_scores_and_several_files(client: brig.Client) -> None:
    problem = client.put_problem("scored", REPO / "examples/judge/subtasks")
    sources = {"go.py": "import lib", "lib.py": b"print(sum(map(int, input().split())) % 1000)"}
    judged = client.judge(problem, "python", sources=sources, main="go.py")
    assert (judged.verdict, judged.score, judged.max_score) == ("WA", 65, 100)
    assert judged.groups[-1] == brig.JudgedGroup("secret/2-large", "WA", 35, 70) and judged.tests[-1].score == 0
    answers = client.put_problem("scored", REPO / "examples/judge/answers")
    assert client.judge(answers, outputs={"1.out": "3"}).score == 50
    client.delete_problem("scored")


def test_judging_in_place(client: brig.Client) -> None:
    assert client.judge({"cases": [{"input": "1 2", "answer": "3"}]}, "python", SUM).verdict == "AC"
    tests: brig.InlineTests = {"test_code": "assert f(1) == 1\nassert f(2) == 4", "functions": ["f"]}
    judged = client.judge(tests, "python", "f = abs")
    assert [test.verdict for test in judged.tests] == ["AC", "WA"] and judged.total_tests == 2
    with client.open_session() as agent:
        agent.run("bash", "echo 42 > answer")
        work: brig.WorkTests = {"command": ["cmp", "answer", "want"], "paths": ["answer"], "files": {"want": "42\n"}}
        assert client.grade(work, agent.snapshot()).verdict == "AC"


def test_an_exam(client: brig.Client) -> None:
    result = client.exam("cartpole", "python", "import sys\nfor _ in sys.stdin: print(0, flush=True)", seed="a:7")
    assert not result.passed and result.failed_at_s and result.trajectory and result.tier == "container"
    with pytest.raises(brig.NotFoundError):
        client.exam("none", "python", "pass")


def test_refusals_are_typed(client: brig.Client) -> None:
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        cases: list[tuple[type[brig.BrigError], Callable[[], object]]] = [
            (brig.UnreachableError, lambda: brig.Client(down, retries=1).run("bash", "true")),
            (brig.UnauthenticatedError, lambda: brig.Client(token="wrong").run("bash", "true")),
            (brig.InsufficientIsolationError, lambda: brig.Client(min_tier="vm").run("bash", "", min_tier="process")),
            (brig.InsufficientIsolationError, lambda: brig.Client(min_tier="vm").open_session()),
            (brig.InvalidRequestError, lambda: brig.Client(min_tier="strong")),  # type: ignore[arg-type]
            (brig.InvalidRequestError, lambda: brig.Client("localhost:7477")),
            (brig.InvalidRequestError, lambda: client.run("bash", "\ud800")),
            (brig.InvalidRequestError, lambda: client.run("bash", "true", minTier="vm")),  # type: ignore[call-arg]
            (brig.UnreachableError, lambda: brig.Client(provider="no-such")),
        ]
        for kind, call in cases:
            with pytest.raises(kind) as caught:
                call()
            assert caught.value.nothing_ran


@pytest.mark.parametrize(
    ("status", "body", "length", "kind", "tries"),
    [
        (429, {"code": "at_capacity", "detail": "", "ran": False, "retry_after_ms": 9e7}, 0, brig.AtCapacityError, 1),
        (429, {"code": "at_capacity", "detail": "", "retry_after_ms": 1}, None, brig.AtCapacityError, 1),
        (503, {"code": "disabled", "detail": "", "ran": False, "retry_after_ms": 1}, None, brig.DisabledError, 4),
        (503, {"code": "disabled", "detail": "", "retry_after_ms": 1}, None, brig.DisabledError, 1),
        (418, {"code": "later", "detail": "", "ran": False}, None, brig.BrigError, 1),
        (502, "Bad gateway", None, brig.BadReplyError, 1),
        (200, {}, None, brig.BadReplyError, 1),
        (200, {}, 99, brig.ConnectionLostError, 1),
    ],
)
def test_only_what_did_not_run_is_repeated(
    serve: Serve, status: int, body: object, length: int | None, kind: type[brig.BrigError], tries: int
) -> None:
    seen = []

    def answer(request: BaseHTTPRequestHandler, sent: bytes) -> None:
        seen.append(sent)
        reply(request, json.dumps(body).encode(), status, length)

    url = serve(answer)
    with pytest.raises(kind):
        brig.Client(url).run("bash", "true")
    with pytest.raises(kind):
        asyncio.run(brig.AsyncClient(url).run("bash", "true"))
    assert len(seen) == 2 * tries


SHOWN = "class Page:\n    def _repr_html_(self): return 'a'\ndisplay(Page())"


def test_altered_requests_and_replies_are_caught(serve: Serve, daemon: str, client: brig.Client) -> None:
    change: dict[str, Any] = {}

    def relay(request: BaseHTTPRequestHandler, sent: bytes) -> None:
        headers = {name: request.headers[name] for name in ("Authorization", "Accept")}
        sent = sent.replace(*change.get("sent", (b"", b"")))
        got = httpx.request(request.command, daemon + request.path, content=sent, headers=headers, timeout=60).content
        change["last"] = change["last"] if "replay" in change else got.replace(*change.get("got", (b"", b"")))
        reply(request, change["last"])

    relayed = brig.Client(serve(relay), min_tier="container")
    session, problem = relayed.open_session(), client.put_problem("altered", REPO / "examples/judge/sum")
    cases: list[tuple[Callable[[], object], dict[str, Any]]] = [
        (lambda: relayed.run("bash", "echo 41"), {"sent": (b"41", b"42")}),
        (lambda: relayed.run("bash", "echo 41"), {"got": (b'"41', b'"42')}),
        (lambda: list(relayed.stream("bash", "echo 41")), {"got": (b'"text":"41', b'"text":"42')}),
        (lambda: list(session.stream("python", SHOWN)), {"got": (b"event: display", b"event: unheard")}),
        (lambda: session.run("bash", "echo 41"), {"replay": True}),
        (lambda: relayed.judge(problem, "python", "print(0)"), {"got": (b'"WA"', b'"AC"')}),
        (lambda: relayed.judge(problem, "python", "print(0)"), {"sent": (b"(0)", b"(1)")}),
        (lambda: relayed.exam("cartpole", "bash", "true"), {"got": (b'"passed":false', b'"passed":true')}),
        (lambda: relayed.exam("cartpole", "bash", "true", seed="41"), {"sent": (b"41", b"42")}),
        (lambda: relayed.exam("cartpole", argv=["sleep", "0.041"]), {"sent": (b"41", b"42")}),
    ]
    for call, alteration in cases:
        change.clear()
        call()
        change.update(alteration)
        with pytest.raises(brig.VerificationError):
            call()
    change.clear()
    change["got"] = (b'"tier":"container"', b'"tier":"process"')
    with pytest.raises(brig.InsufficientIsolationError, check=lambda error: not error.nothing_ran):
        brig.Client(serve(relay), min_tier="container", verify=False).run("bash", "true")
    client.delete_problem("altered")


def test_an_unpinned_key(monkeypatch: pytest.MonkeyPatch, client: brig.Client) -> None:
    monkeypatch.delenv("BRIG_PUBLIC_KEY")
    assert client.pinned and not brig.Client().pinned and brig.Client().run("bash", "true").status == "ok"


def test_a_gateway_with_no_worker_is_disabled(monkeypatch: pytest.MonkeyPatch, serve: Serve) -> None:
    monkeypatch.delenv("BRIG_PUBLIC_KEY")
    client = brig.Client(serve(lambda request, _: reply(request, b'{"providers": [], "public_key": ""}')))
    assert client.info()["providers"] == []
    with pytest.raises(brig.DisabledError, check=lambda error: error.nothing_ran):
        client.run("bash", "true")


def test_a_private_daemon_ends_with_its_client() -> None:
    with brig.Client(provider="quickjs") as client:
        assert client.run("javascript", "console.log(6 * 7)").stdout == "42\n" and client.pinned
    assert client._daemon.private and client._daemon.private.process.returncode == 0
