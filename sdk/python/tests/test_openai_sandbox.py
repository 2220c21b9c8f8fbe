import io
import json
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import brig
import pytest
from agents import Model, ModelResponse, RunConfig, Runner, Usage
from agents.run_config import SandboxRunConfig
from agents.sandbox import Manifest, SandboxAgent
from agents.sandbox.entries import File
from agents.sandbox.errors import ExecTimeoutError, WorkspaceReadNotFoundError
from agents.sandbox.manifest import Environment
from agents.sandbox.snapshot import LocalSnapshotSpec
from brig.openai_sandbox import BrigSandboxClient
from openai.types import responses

pytestmark = pytest.mark.anyio


@pytest.fixture
async def daemon_client() -> AsyncIterator[brig.AsyncClient]:
    async with brig.AsyncClient() as client:
        yield client


class Scripted(Model):
    def __init__(self, *calls: tuple[str, Any]) -> None:
        self.calls, self.seen = list(calls), ""

    async def get_response(self, *_: Any, **request: Any) -> ModelResponse:
        self.seen = json.dumps([item["output"] for item in request["input"] if "output" in item])
        item: Any = responses.ResponseOutputMessage(
            type="message", id="end", role="assistant", status="completed", content=[]
        )
        if self.calls:
            name, given = self.calls.pop(0)
            if isinstance(given, str):
                item = responses.ResponseCustomToolCall(type="custom_tool_call", name=name, input=given, call_id=name)
            else:
                text = json.dumps(given)
                item = responses.ResponseFunctionToolCall(type="function_call", name=name, arguments=text, call_id=name)
        return ModelResponse(output=[item], usage=Usage(), response_id=None)

    def stream_response(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError


async def test_a_sandbox_agent_patches_runs_and_sees_an_image(daemon_client: brig.AsyncClient, tmp_path: Path) -> None:
    patch = "*** Begin Patch\n*** Update File: a.sh\n@@\n-echo $((N + 1))\n+echo $((N + 2))\n*** End Patch"
    model = Scripted(
        ("apply_patch", patch),
        ("exec_command", {"cmd": "sh a.sh; pwd; printf '\\211PNG\\r\\n\\032\\n' >a.png", "yield_time_ms": 30000}),
        ("view_image", {"path": "a.png"}),
    )
    entries: Any = {"a.sh": File(content=b"echo $((N + 1))\n")}
    manifest = Manifest(entries=entries, environment=Environment(value={"N": "40"}))
    sandbox = SandboxRunConfig(client=BrigSandboxClient(daemon_client), snapshot=LocalSnapshotSpec(base_path=tmp_path))
    agent: Any = SandboxAgent(name="coder", model=model, default_manifest=manifest)
    await Runner.run(agent, "Go.", run_config=RunConfig(sandbox=sandbox, tracing_disabled=True))
    assert "42\\n/box" in model.seen and "data:image/png;base64,iVBORw0KGgo=" in model.seen


@pytest.mark.parametrize("persist", [False, True])
async def test_a_state_resumes_from_a_snapshot_or_a_pause(
    daemon_client: brig.AsyncClient, tmp_path: Path, persist: bool
) -> None:
    client = BrigSandboxClient(daemon_client, owner="ann", persist=persist)
    async with await client.create(snapshot=None if persist else LocalSnapshotSpec(base_path=tmp_path)) as first:
        await first.write(Path("d/a.bin"), io.BytesIO(b"\xff42"))
        with pytest.raises(ExecTimeoutError):
            await first.exec("sleep 20", timeout=0.1)
        with pytest.raises(brig.InvalidRequestError, match="one user"):
            await first.exec("id", user="root")
    saved = json.dumps(client.serialize_session_state(first.state))

    async with await client.resume(client.deserialize_session_state(json.loads(saved))) as second:
        assert (await second.read(Path("d/a.bin"))).read() == b"\xff42"
    resumed = client.serialize_session_state(second.state)["brig_session"]
    assert (resumed == json.loads(saved)["brig_session"]) == persist
    if persist:
        bob = BrigSandboxClient(daemon_client, owner="bob")
        async with await bob.resume(bob.deserialize_session_state(json.loads(saved))) as other:
            with pytest.raises(WorkspaceReadNotFoundError):
                await other.read(Path("d/a.bin"))
    await client.delete(second)
    assert not await second.running()


async def test_a_command_on_a_terminal_takes_input(daemon_client: brig.AsyncClient) -> None:
    async with await BrigSandboxClient(daemon_client).create() as session:
        asked = await session.pty_exec_start("test -t 0 && read n && echo $((n + 2))", tty=True, yield_time_s=0)
        assert asked.process_id and asked.exit_code is None
        told = await session.pty_write_stdin(session_id=asked.process_id, chars="40\n", yield_time_s=30)
        assert (told.output, told.exit_code, told.process_id) == (b"40\r\n42\r\n", 0, None)
