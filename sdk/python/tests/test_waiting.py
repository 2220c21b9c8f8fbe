import asyncio
import json
import os
import resource
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import brig
import httpx
import pytest
from brig.tool import CodeTool
from conftest import Answer, reply

Serve = Callable[[Answer], str]
BUSY = json.dumps({"code": "at_capacity", "detail": "full", "ran": False, "retry_after_ms": 1}).encode()

SAMPLES = """
import asyncio, collections, brig

async def main():
    async with brig.AsyncClient() as client:
        def sample(i):
            return client.run(argv=["sleep", "600" if i % 10 == 0 else "0"], limits={} if i % 10 else {"wall_ms": 500})
        results = await asyncio.gather(*map(sample, range(500)))
    print(sorted(collections.Counter(result.status for result in results).items()))

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def small(tmp_path_factory: pytest.TempPathFactory) -> Path:
    config = tmp_path_factory.mktemp("small") / "config.toml"
    config.write_text("server.max_runs = 2\nserver.max_queue = 2\nsessions.per_caller = 2")
    return config


def test_500_samples_with_few_descriptors() -> None:
    done = subprocess.run(
        [sys.executable, "-c", SAMPLES],
        env={**os.environ, "PYTHONPATH": str(Path(brig.__file__).parents[1])},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
        capture_output=True,
        text=True,
    )
    assert done.stdout == "[('ok', 450), ('wall_limit', 50)]\n", done.stderr


def test_threads_and_sessions_wait(small: Path) -> None:
    with brig.Client(provider="native", config=small) as client, ThreadPoolExecutor(40) as threads:

        def sample(i: int) -> str:
            if i % 4:
                return client.run(argv=["printf", str(i)]).stdout
            with client.open_session() as session:
                return session.run(argv=["printf", str(i)]).stdout

        assert list(threads.map(sample, range(40))) == [str(i) for i in range(40)]


def test_tools_wait(small: Path) -> None:
    async def use() -> None:
        tool = CodeTool(provider="native", config=small)
        outputs = await asyncio.gather(*(tool.acall({"language": "bash", "code": "sleep 0.01"}) for _ in range(40)))
        assert {output.text.splitlines()[0] for output in outputs} == {"status: ok"}

    asyncio.run(use())


def test_a_wait_holds_up_no_other_kind_of_call(small: Path) -> None:
    async def use() -> None:
        async with brig.AsyncClient(provider="native", config=small) as client:
            held = [await client.open_session(key=key) for key in "ab"]
            cancelled, waiting = (asyncio.create_task(client.open_session()) for _ in range(2))
            await held[0].run(argv=["true"])
            assert (await client.open_session(key="a")).id == held[0].id and not waiting.done()
            cancelled.cancel()
            await held[0].close()
            await waiting

    asyncio.run(use())


def test_a_wait_has_a_deadline(serve: Serve) -> None:
    seen = []

    def answer(request: BaseHTTPRequestHandler, sent: bytes) -> None:
        seen.append(sent)
        reply(request, BUSY, 429)

    url = serve(answer)
    for client in (brig.Client(url, capacity_wait=0), brig.Client(url, retries=0)):
        with pytest.raises(brig.AtCapacityError):
            client.run("bash", "true")
    assert len(seen) == 2
    with pytest.raises(brig.AtCapacityError, match="full, and .* in 0.1 s", check=lambda error: error.nothing_ran):
        brig.Client(url, capacity_wait=0.1).run("bash", "true")
    with pytest.raises(brig.InvalidRequestError):
        brig.Client(url, capacity_wait=float("nan"))


def test_every_kind_of_refusal_is_waited_out(serve: Serve, daemon: str) -> None:
    """Each call is refused five times, and a stream only after a heartbeat."""
    tries = []

    def relay(request: BaseHTTPRequestHandler, sent: bytes) -> None:
        while request.headers["Transfer-Encoding"] and (size := int(request.rfile.readline(), 16)):
            sent += request.rfile.read(size + 2)[:-2]
        tries.append(sent)
        headers = {name: request.headers[name] for name in ("Authorization", "Accept")}
        if len(tries) % 6 == 0:
            url = daemon + request.path
            reply(request, httpx.request(request.command, url, content=sent, headers=headers, timeout=60).content)
        elif headers["Accept"] == "text/event-stream":
            reply(request, b": waiting\n\nevent: error\ndata: " + BUSY + b"\n\n")
        else:
            reply(request, BUSY, 429)

    async def streamed() -> list[type]:
        return [type(event) async for event in brig.AsyncClient(url).stream("bash", "echo")]

    url = serve(relay)
    assert asyncio.run(streamed()) == [brig.Output, brig.Result]
    with brig.Client(url).open_session() as session:
        session.write_file("a", "text")
        *_, result = session.stream("bash", "cat a")
        assert isinstance(result, brig.Result) and result.stdout == "text"


def test_live_stdin_outlasts_a_refusal(small: Path) -> None:
    with brig.Client(provider="native", config=small) as client, ThreadPoolExecutor(20) as threads:

        def sample(i: int) -> str:
            return client.run("bash", "sleep 0.05; cat", stdin=iter([str(i), "!"])).stdout

        assert list(threads.map(sample, range(20))) == [f"{i}!" for i in range(20)]
