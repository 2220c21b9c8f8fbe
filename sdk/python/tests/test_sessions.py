import asyncio
import json
import os
import queue
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler
from itertools import repeat
from pathlib import Path

import brig
import httpx
import pytest
from conftest import Answer, reply

Serve = Callable[[Answer], str]


@pytest.fixture
def session(client: brig.Client) -> Iterator[brig.Session]:
    with client.open_session() as opened:
        yield opened


def test_a_handle(session: brig.Session) -> None:
    session.make_dir("d")
    shell = session.spawn(argv=["sh"], cwd="d")
    shell.write("pwd\n")
    assert shell.receive() == brig.Output("stdout", b"/box/d\n")
    session.attach(shell.id).write(b"printf '\\377' >&2\n")
    assert next(iter(shell)) == brig.Output("stderr", b"\xff")
    shell.write("echo rest; exit 3\n")
    ended = shell.wait()
    assert (ended["exit_code"], ended["stdout"], shell.receive(), shell.wait()) == (3, "rest\n", None, ended)

    sleeper = session.attach(session.start(argv=["sleep", "600"])["id"])
    with pytest.raises(brig.InvalidRequestError, match="interactive"):
        sleeper.write("x")
    sleeper.signal(15)
    assert sleeper.wait()["signal"] == 15
    for _ in range(2):
        with pytest.raises(brig.NotFoundError):
            session.attach(99).wait()
    assert session.spawn(argv=["head", "-c", "3M", "/dev/zero"]).wait()["dropped_bytes"] == 2 << 20


def test_a_handle_carries_more_than_its_buffers(session: brig.Session) -> None:
    data, cat = os.urandom(5 << 20), session.spawn(argv=["cat"])
    with ThreadPoolExecutor() as threads:
        echo = threads.submit(lambda: b"".join(output.data for output in cat))
        cat.write(data)
        cat.close_stdin()
        assert echo.result() == data


def test_live_stdin(client: brig.Client, session: brig.Session) -> None:
    for runner in (client, session):
        lines: queue.Queue[str] = queue.Queue()
        lines.put("1\n")
        for event in runner.stream("bash", "while read n; do echo $((n * 2)); done", stdin=iter(lines.get, "")):
            if isinstance(event, brig.Output):
                lines.put(event.text if int(event.text) < 8 else "")
        assert isinstance(event, brig.Result) and event.stdout == "2\n4\n8\n"
    assert client.run(argv=["head", "-c", "1"], stdin=repeat(b"y" * 9999)).stdout == "y"
    assert session.run("python", "print(input())", stdin=["a", b"", b"b"], cold=True).stdout == "ab\n"

    def broken() -> Iterator[str]:
        yield "a"
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        client.run(argv=["cat"], stdin=broken())
    with pytest.raises(brig.InvalidRequestError, match="spawn"):
        session.start(argv=["cat"], stdin=["a"])


@pytest.mark.parametrize("call", ["brig.Client().run(**o)", "asyncio.run(brig.AsyncClient().run(**o))"])
def test_a_pipe_that_stays_open_holds_nothing_up(call: str) -> None:
    code = "import asyncio, brig, sys; i = sys.stdin.buffer; i.readline(); o = dict(argv=['head', '-1'], stdin=i)"
    command = [sys.executable, "-c", f"{code}; sys.exit(int({call}.stdout))"]
    env = {**os.environ, "PYTHONPATH": str(Path(brig.__file__).parents[1])}
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, env=env) as child:
        assert child.stdin
        child.stdin.write(b"1\n42\n")
        assert child.wait(60) == 42


def test_the_async_session(tmp_path: Path) -> None:
    async def use() -> None:
        async with brig.AsyncClient() as client, await client.open_session() as session:
            heard = asyncio.Event()

            async def lines() -> AsyncIterator[str]:
                yield "a\n"
                await heard.wait()
                yield "b\n"

            events = client.stream(argv=["cat"], stdin=lines())
            assert await anext(events) == brig.Output("stdout", b"a\n")
            heard.set()
            assert [event.stdout async for event in events if isinstance(event, brig.Result)] == ["a\nb\n"]
            assert (await session.run(argv=["head", "-c", "1"], stdin=repeat(b"y" * 9999))).stdout == "y"
            with pytest.raises(ZeroDivisionError):
                await client.run(argv=["cat"], stdin=(str(1 / n) for n in (1, 0)))

            # More than the calls that a session may have under way.
            cats = [await session.spawn(argv=["cat"]) for _ in range(10)]
            for cat in cats:
                with pytest.raises(asyncio.TimeoutError):
                    await asyncio.wait_for(cat.receive(), 0.01)
            for cat in cats:
                await cat.write("x")
                assert await cat.receive() == brig.Output("stdout", b"x")
                await cat.close_stdin()
                assert (await cat.wait())["exit_code"] == 0

            await session.write_file("d/f", lines())
            assert (await session.copy_out("d", tmp_path)).bytes == 4
            assert (await session.copy_in(tmp_path, "e")).files == 1
            assert await session.read_file("e/f") == b"a\nb\n"

    asyncio.run(use())


def test_files_and_interpreters(session: brig.Session) -> None:
    session.write_file("//tmp/a", "absolute")
    assert session.run(argv=["cat", "a"], cwd="/tmp").stdout == "absolute"
    session.write_file("/tmp/a b", "#!/bin/sh\npwd", executable=True)
    session.make_dir("x/y")
    session.move("/tmp/a b", "x/caf\udce9 &+")
    assert session.stat("x/caf\udce9 &+")["name"] == "caf\udce9 &+"
    assert session.run("bash", "ln -s y link; ./caf*", cwd="x").stdout == "/box/x\n"
    assert [session.stat(path)["type"] for path in ("/", ".", "x/link")] == ["directory", "directory", "symlink"]

    session.run("python", "n = 1")
    session.reset("second", cwd="x/y", env={"A": "b"})
    cell = "import os; 'n' in dir(), os.getcwd(), os.environ.get('A')"
    assert session.run("python", cell, interpreter="second").value == "(False, '/box/x/y', 'b')"
    assert session.run("python", cell).value == "(True, '/box', None)"
    session.reset("python")
    assert session.run("python", cell).value == "(False, '/box', None)"
    before = session.info()
    assert before["state"] == "running" and session.set_lifetime(60000)["deadline"] < before["deadline"]
    assert len(session.receipts()) == 12


def test_altered_changes_are_caught(serve: Serve, daemon: str) -> None:
    old = new = ""

    def relay(request: BaseHTTPRequestHandler, sent: bytes) -> None:
        if "chunked" in request.headers.get("Transfer-Encoding", ""):
            request.rfile.read(len(b"0\r\n\r\n"))
        url, body = daemon + request.path.replace(old, new), sent.decode().replace(old, new)
        headers = {"Authorization": request.headers["Authorization"]}
        reply(request, httpx.request(request.command, url, content=body, headers=headers, timeout=60).content)

    with brig.Client(serve(relay)).open_session() as session:
        cases: list[tuple[Callable[[], object], str, str]] = [
            (lambda: session.make_dir("d-1"), "d-1", "d-2"),
            (lambda: session.write_file("f", "", executable=True), "=true", "=false"),
            (lambda: session.run("bash", "true", cwd="d-1"), "d-1", "d-2"),
            (lambda: session.run("python", "1", interpreter="i-1"), "i-1", "i-2"),
            (lambda: session.reset("i-1"), "i-1", "i-2"),
            (lambda: session.reset("i", env={"A": "v-1"}), "v-1", "v-2"),
            (lambda: session.spawn(argv=["cat"]), "true", "false"),
            (lambda: session.move(session.list_files()[0]["name"], "t-1"), "t-1", "t-2"),
        ]
        for call, *alteration in cases:
            old = new = ""
            call()
            old, new = alteration
            with pytest.raises(brig.VerificationError):
                call()


def tree(top: Path) -> dict[str, object]:
    return {
        str(path.relative_to(top)): path.is_dir() or (path.read_bytes(), path.stat().st_mode & 0o100)
        for path in top.rglob("*")
        if not path.is_symlink() and not path.is_fifo()
    }


def test_a_directory_goes_in_and_comes_back(session: brig.Session, tmp_path: Path) -> None:
    source = tmp_path / "source"
    (source / "empty/inner").mkdir(parents=True)
    for name in ("caf\udce9", "门 %2F?#", "a\nb\\c", "...", "-rf", "x" * 255):
        (source / name).write_bytes(os.fsencode(name))
    (source / "large").write_bytes(os.urandom(1 << 20))
    (source / "run").touch(0o755)
    (source / "link").symlink_to("large")
    os.mkfifo(source / "pipe")
    sent = session.copy_in(source, "in")
    assert [skipped.path for skipped in sent.skipped] == ["link", "pipe"]
    assert session.copy_out("in", tmp_path / "back") == brig.Copied(8, 2, sent.bytes)
    assert tree(tmp_path / "back") == tree(source)
    assert session.copy_in(source, exclude=lambda path: path != "run") == brig.Copied(1, 0, 0)


def test_a_download_stays_in_its_target(session: brig.Session, tmp_path: Path) -> None:
    outside, target = tmp_path / "outside", tmp_path / "target"
    outside.mkdir()
    target.mkdir()
    (outside / "canary").write_text("safe")
    (target / "d").symlink_to(outside)
    (target / "soft").symlink_to(outside / "canary")
    os.link(outside / "canary", target / "hard")
    code = "mkdir d; echo x | tee d/canary soft hard setuid; chmod 4777 setuid; ln -s . loop; mkfifo pipe"
    assert session.run("bash", code).status == "ok"
    copied = session.copy_out(".", target)
    assert sorted(skipped.path for skipped in copied.skipped) == ["d", "loop", "pipe", "soft"]
    assert tree(outside) == {"canary": (b"safe", 0)} and (target / "hard").read_text() == "x\n"
    assert (target / "setuid").stat().st_mode & 0o7100 == 0o100
    with pytest.raises(brig.InvalidRequestError, match="symlink"):
        session.copy_out("loop", target)

    assert session.run("bash", "mkdir big; truncate -s 8M big/sparse").status == "ok"
    with pytest.raises(brig.TooLargeError, match="max_bytes"):
        session.copy_out("big", tmp_path / "bounded", max_bytes=1 << 20)
    with pytest.raises(brig.TooLargeError, match="max_entries"):
        session.copy_out(".", tmp_path / "bounded", max_entries=3)
    assert tree(tmp_path / "bounded") == {}

    def end_the_session(_: str) -> bool:
        return not session.close()

    with pytest.raises(brig.NotFoundError):
        session.copy_out(".", tmp_path / "cut", exclude=end_the_session)


def test_a_listing_may_lie(serve: Serve, tmp_path: Path) -> None:
    names = ["../out", str(tmp_path / "out"), "..", ".", "", "a/b", "a\0", "twice", "twice"]
    listing = [{"name": name, "type": "file", "mode": 0} for name in names]
    answer = json.dumps({"tier": "vm", "name": "", "type": "directory", "entries": listing}).encode()
    session = brig.Client(serve(lambda request, _: reply(request, answer)), verify=False).session("s")
    assert len(session.copy_out(".", tmp_path / "target").skipped) == 8
    assert sorted(tree(tmp_path)) == ["target", "target/twice"]


def test_a_terminal_and_a_kept_shell(session: brig.Session) -> None:
    code = r"stty -echo size; read -r; stty size; printf '\377'"
    terminal = session.spawn("bash", code, terminal={"cols": 100, "rows": 30})
    screen = b""
    while not screen.endswith(b"\n"):
        screen += next(terminal).data
    terminal.resize(120, 40)
    terminal.write(b"\r")
    screen += b"".join(output.data for output in terminal)
    assert screen.startswith(b"30 100\r\n")
    assert screen.endswith(b"40 120\r\n\xff")

    assert session.run("bash", "cd /tmp; x=1; exit 3", shell=True).exit_code == 3
    assert session.run("bash", "echo $PWD $x", shell=True).stdout == "/tmp 1\n"
    assert session.run("bash", "echo $PWD $x").stdout == "/box\n"
