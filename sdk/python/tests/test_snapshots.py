import asyncio
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import brig
import pytest
from brig.tool import CodeTool
from conftest import REPO, Answer, reply

LONG = "门" * 60
EDIT = f"echo new > a; rm gone; ln -s a made; echo x > {LONG}/b; mkdir -p .git/hooks; echo x > .git/hooks/pre-commit"


def sh(script: str) -> Any:
    return {"argv": ["sh", "-ec", script]}


def bash(code: str) -> dict[str, str]:
    return {"language": "bash", "code": code}


@pytest.fixture
def project(tmp_path: Path) -> Path:
    (tmp_path / "project" / LONG).mkdir(parents=True)
    (tmp_path / "canary").write_text("secret")
    top = tmp_path / "project"
    for name in ("a", "gone", f"{LONG}/b", "caf\udce9"):
        (top / name).write_text("old\n")
    (top / "big").write_bytes(bytes(700_001))
    (top / "big").chmod(0o755)
    (top / "out").symlink_to(tmp_path / "canary")
    os.mkfifo(top / "pipe")
    return top


@pytest.fixture(params=["remote", "private"])
def either(request: pytest.FixtureRequest) -> Iterator[brig.Client]:
    with brig.Client(provider="native" if request.param == "private" else None) as made:
        yield made


def test_a_workspace_is_the_same_on_either_daemon(either: brig.Client, project: Path) -> None:
    look = "test -x big; test -L out; test ! -e out; wc -c < big; cat caf*; "
    result = either.run(**sh(look + EDIT), workspace=os.path.relpath(project), owner="ws")
    assert result.stdout == "700001\nold\n"
    listed = [(c.kind, c.file.path, c.link) for c in result.changes if not c.file.path.startswith(".git")]
    kinds = [("modified", "a"), ("deleted", "gone"), ("added", "made"), ("modified", f"{LONG}/b")]
    assert listed == [(kind, path, path == "made") for kind, path in kinds]
    with either.open_session(workspace=project, owner="ws", key="k") as session:
        session.run(**sh(EDIT))
        assert session.pause()["state"] == "paused"
        assert either.open_session(workspace=project, owner="ws", key="k").id == session.id
        assert session.changes() == result.changes
    assert either.snapshots("ws") == [] and (project / "a").read_text() == "old\n"

    patch = brig.make_patch(project, result.changes)
    assert b"-old\n+new\n" in patch and b"pre-commit" not in patch
    subprocess.run(["git", "apply", "--check"], input=patch, cwd=project, check=True)
    (project / "a").write_text("mine")
    with pytest.raises(brig.ConflictError, match='"a"'):
        brig.apply_changes(project, result.changes)
    assert (project / "gone").exists()
    (project / "a").write_text("old\n")
    brig.apply_changes(project, result.changes)
    assert (project / "made").read_text() == "new\n" and not {"gone", ".git"} & set(os.listdir(project))
    with pytest.raises(brig.InvalidRequestError, match="plain path"):
        brig.apply_changes(project, [brig.FileChange("added", brig.File("../x", b""))])
    with pytest.raises(brig.InvalidRequestError, match="no directory"):
        either.run(**sh("true"), workspace=project / "a")


def test_an_upload_is_removed_however_its_use_ends(client: brig.Client, project: Path) -> None:
    with pytest.raises(brig.BrigError, match="cobol"):
        client.run("cobol", "x", workspace=project, owner="ends")
    with pytest.raises(brig.BrigError, match="nowhere"):
        client.open_session(workspace=project, owner="ends", networks=["nowhere"])
    events = client.stream(**sh("echo hi; sleep 60"), workspace=project, owner="ends")
    next(events)
    assert len(client.snapshots("ends")) == 1
    events.close()

    async def cancelled() -> None:
        started = asyncio.Event()

        async def stdin() -> Any:
            started.set()
            yield "x"

        async with brig.AsyncClient() as other:
            run = asyncio.create_task(other.run(**sh("sleep 60"), stdin=stdin(), workspace=project, owner="ends"))
            await started.wait()
            run.cancel()
            with pytest.raises(asyncio.CancelledError):
                await run
            session = await other.open_session(workspace=project, owner="ends")
            await session.set_lifetime(1)
            while (await session.info())["state"] != "ended":
                await asyncio.sleep(0.01)

    asyncio.run(cancelled())
    assert client.snapshots("ends") == []


def test_forks_are_apart_and_leave_no_snapshot(client: brig.Client) -> None:
    with client.open_session(owner="forks", grants=["crm"], networks=["packages"], writable=True) as session:
        assert session.run(**sh("id -u; echo 1 > /usr/local/n; chmod 666 /usr/local/n"), user="root").stdout == "0\n"
        first, second = session.forks(2)
        with first, second:
            first.run(**sh("echo 2 >> /usr/local/n; touch mine"))
            assert [s.run(**sh("cat /usr/local/n")).stdout for s in (first, second, session)] == [
                "1\n2\n",
                "1\n",
                "1\n",
            ]
            assert [change.file.path for change in first.changes()] == ["mine"]
            info = second.info()
            assert (info["grants"], info["networks"], info["writable"]) == (["crm"], ["packages"], True)
            assert info["restored"] == "files" and client.snapshots("forks") == []
        with pytest.raises(brig.UnsupportedError):
            session.fork(min_kept="memory")
        with pytest.raises(brig.InvalidRequestError, match="ceiling"):
            session.fork(lifetime_ms=1e12)
        kept = session.fork(persist=True)
        assert kept.pause()["persist"] and kept.changes() == []
        kept.close()
    assert client.snapshots("forks") == []


def test_snapshots_and_their_lineage(project: Path) -> None:
    async def use() -> None:
        async with brig.AsyncClient() as client:
            root = await client.upload(project, "门")
            async with await client.open_session(snapshot=root, owner="门") as session:
                await session.write_file("a", "mine")
                made = await session.snapshot(name="first")
                async with await session.fork() as fork:
                    assert await fork.read_file("a") == b"mine"
            assert (made.name, made.kept) == ("first", "files")
            assert {s.id for s in await client.snapshots("门")} == {root.id, made.id}
            result = await client.run(**sh("cat a"), snapshot=made.id, owner="门")
            keys = brig.Keys(os.environ["BRIG_PUBLIC_KEY"])
            records = keys.verify_lineage([*await client.snapshot_receipts(made), result.receipt])
            assert [record["kind"] for record in records] == ["snapshot", "fork", "write", "snapshot", "run"]
            await client.remove_snapshot(made)
            with pytest.raises(brig.NotFoundError):
                await client.snapshot_receipts(made.id, "门")

    asyncio.run(use())


def test_a_private_daemon_saves_only_sessions_with_persist(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("BRIG_HOME", str(tmp_path))
    with brig.Client(provider="native") as client:
        with client.open_session(key="kept", persist=True) as session:
            session.write_file("a", "kept")
        client.open_session(key="lost").write_file("a", "lost")
    call = f"CodeTool(provider='native', conversation='c', persist=True).call({bash('echo 42 > n')})"
    script = f"from brig.tool import CodeTool; {call}"
    subprocess.check_call([sys.executable, "-c", script], cwd=REPO / "sdk/python/src")
    with brig.Client(provider="native") as client:
        assert client.open_session(key="kept", persist=True).read_file("a") == b"kept"
        assert client.open_session(key="lost").list_files() == []
        assert client.open_session(key="c", persist=True).read_file("n") == b"42\n"


def test_a_private_daemon_reaches_only_allowed_hosts(serve: Callable[[Answer], str]) -> None:
    listed, other = (serve(lambda request, _: reply(request, b"hello")).rpartition(":")[2] for _ in range(2))
    allow = [f"docs.test:{listed}=127.0.0.1"]
    with brig.Client(provider="native", allow=allow) as client, client.open_session() as session:
        result = session.run(**sh(f"curl -s docs.test:{listed}; curl -sf docs.test:{other}"))
    assert result.stdout == "hello" and f"docs.test:{listed}" in result.hint
    assert {c.port: c.refused for c in result.connections} == {int(listed): "", int(other): "port"}
    with pytest.raises(brig.InvalidRequestError, match="provider"):
        brig.Client(allow=allow)


def test_a_tool_installs_only_where_the_application_lets_it(client: brig.Client, project: Path) -> None:
    tool = CodeTool(owner="tool", conversation="c", networks=["packages"], workspace=project)
    assert "pip" in tool.description and "user's project" in tool.description
    assert "\npackages: answer 1.0\n" in tool.call(bash("pip install answer && echo new > a")).text
    assert tool.call({"language": "python", "code": "import answer; answer.answer"}).text.endswith("42")
    assert [change.file.path for change in tool.changes()] == ["a"] and len(client.snapshots("tool")) == 1
    with client.open_session(owner="tool", key="c", networks=["packages"]) as session:
        assert session.info()["limits"]["memory_bytes"] == 1 << 30
    assert client.snapshots("tool") == []
    refused = CodeTool().call({**bash("pip install answer"), "networks": ["packages"]})
    assert "\nhint: Network: this sandbox has none" in refused.text
    with pytest.raises(brig.ForbiddenError, match="yours are packages"):
        CodeTool(networks=["docs"])
    with pytest.raises(brig.InvalidRequestError, match="conversation"):
        CodeTool(persist=True)
