import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import brig
import pytest
from conftest import BRIG


def admin_token(name: str) -> str:
    return subprocess.check_output([BRIG, "token", "add", "--admin", name], text=True).strip()


def test_an_admin_lists_and_ends_a_session_and_a_run(client: brig.Client) -> None:
    with brig.Client(token=admin_token("ops")) as admin, ThreadPoolExecutor() as pool:
        session = client.open_session(owner="ada")
        session.reset("python", env={"A": "1"}, secrets=["A"])
        session.write_file("a", "text")
        assert ":" in session.stat("a")["owner"]
        (listed,) = [s for s in admin.sessions() if s["id"] == session.id]
        assert (listed["caller"], listed["owner"]) == ("app", "ada")
        assert listed["usage"] and listed["usage"]["memory_bytes"] > 0
        admin.kill_session(session.id)
        assert session.info()["reason"] == "killed"

        running = pool.submit(client.run, argv=["sleep", "999"], owner="runaway", limits={"wall_ms": 300_000})
        while not (runs := [r for r in admin.activity()["runs"] if r.get("owner") == "runaway"]):
            assert not running.done(), running.result()
            time.sleep(0.02)
        admin.kill_run(runs[0]["id"])
        with pytest.raises(brig.ForbiddenError, match='the admin "ops"'):
            running.result()


@pytest.mark.anyio
async def test_a_caller_sees_and_ends_only_its_own() -> None:
    async with brig.AsyncClient() as client, brig.AsyncClient(token=admin_token("other")) as other:
        own, theirs = await client.open_session(owner="ada"), await other.open_session()
        ids = [s["id"] for s in await client.sessions()]
        assert own.id in ids and theirs.id not in ids
        assert [u["caller"] for u in (await client.activity())["callers"]] == ["app"]
        await client.kill_session(own.id, "ada")
        with pytest.raises(brig.NotFoundError):
            await client.kill_session(theirs.id)
        with pytest.raises(brig.NotFoundError):
            await client.kill_run("nothing")
        await theirs.close()
