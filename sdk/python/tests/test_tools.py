import asyncio
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import brig
import pytest
from brig.tool import CodeTool
from conftest import BRIG, REPO, Answer, reply

CHART = "class P:\n def _repr_png_(self): return b'\\x89PNG\\r\\n\\x1a\\n'\nP()"


def python(code: str) -> dict[str, str]:
    return {"language": "python", "code": code}


@pytest.mark.parametrize(
    ("example", "agents"), [("adk", 2), ("crewai", 1), ("langchain", 1), ("openai", 1), ("pydantic", 1)]
)
def test_an_agent_keeps_a_variable_and_two_users_share_nothing(
    example: str, agents: int, serve: Callable[[Answer], str], tmp_path: Path
) -> None:
    phoned = []

    def note(request: BaseHTTPRequestHandler, _: bytes) -> None:
        phoned.append(request.path)
        reply(request, b"", 403)

    addresses = "http_proxy https_proxy OPENAI_BASE_URL LANGSMITH_ENDPOINT CREWAI_PLUS_URL GOOGLE_GEMINI_BASE_URL"
    env = os.environ | dict.fromkeys(addresses.split(), serve(note))
    env |= {"no_proxy": "127.0.0.1", "OTEL_SDK_DISABLED": "true", "LANGSMITH_TRACING": "false"}
    env |= {"HOME": str(tmp_path), "PYTHONPATH": str(REPO / "sdk/python/src")}
    script = REPO / f"examples/frameworks/{example}_agent.py"
    said = subprocess.check_output([sys.executable, script], env=env, text=True, cwd=tmp_path, stdin=subprocess.DEVNULL)
    chats = re.findall(r"(?s)== ann\n(.*?)== bob\n(.*?)(?=== ann|\Z)", said)
    assert len(chats) == agents and not phoned
    for ann, bob in chats:
        assert re.search(r"Languages: .*python", ann)
        assert re.search(r"(?s)status: ok\nfresh: false\ntier: container\nrecord_sha256: \w{64}.*\[value\]\n42\n", ann)
        assert re.search(r"(?s)status: error.*fresh: true.*NameError", bob)


def test_the_application_sets_the_floor_the_grants_and_the_identity() -> None:
    results: list[brig.Result] = []
    tool = CodeTool(owner="ann", conversation="core", grants=["crm"], on_result=results.append)
    assert "GET /of/{owner}" in tool.description and "crm" not in CodeTool().description
    call = python("import host; print(host.get('crm', '/of/ann').text, host.get('crm', '/of/bob').status)")
    assert tool.call({**call, "owner": "bob", "min_tier": "vm"}).text.endswith("[stdout]\n/of/ann 403")
    assert len(results[0].calls) == 2
    assert "status: error" in CodeTool(owner="ann").call({**call, "grants": ["crm"]}).text
    with pytest.raises(brig.ForbiddenError):
        CodeTool(grants=["pay"])
    with pytest.raises(brig.InvalidRequestError, match="owner"):
        CodeTool(owner=lambda context: context.get("user"), conversation="core").call(python("1"), {})
    with pytest.raises(TypeError, match="minTier"):
        CodeTool(minTier="vm")  # type: ignore[call-arg]

    js = {"language": "javascript", "code": "globalThis.n = (globalThis.n ?? 40) + 1"}
    with pytest.raises(brig.InsufficientIsolationError):
        CodeTool(provider="quickjs").call(js)
    for want in ("41", "42"):
        assert CodeTool(provider="quickjs", min_tier="process", conversation="c").call(js).text.endswith(want)


def test_a_conversation_keeps_its_shell() -> None:
    for tool, want in ((CodeTool(conversation="shell"), "/tmp"), (CodeTool(), "/box")):
        tool.call({"language": "Bash", "code": "cd /tmp"})
        assert tool.call({"language": "sh", "code": "pwd"}).text.endswith(want)


def test_a_conversation_is_found_from_another_process_and_replaced_when_it_ends(client: brig.Client) -> None:
    tool = CodeTool(owner="ann", conversation="far")
    code = f"from brig.tool import CodeTool; CodeTool(owner='ann', conversation='far').call({python('x = 42')})"
    subprocess.check_call([sys.executable, "-c", code], cwd=REPO / "sdk/python/src")
    assert asyncio.run(tool.acall(python("x"))).text.endswith("42")
    assert "NameError" in CodeTool(owner="ann", conversation="near").call(python("x")).text
    client.open_session(owner="ann", key="far").close()
    assert "fresh: true" in tool.call(python("1")).text


def test_what_the_model_can_mend_is_text_and_the_rest_is_raised() -> None:
    tool = CodeTool(conversation="errors")
    assert re.search(r"(?s)^error: .*cobol.*python.*Nothing ran", tool.call({"language": "cobol", "code": "x"}).text)
    assert "give language and code" in tool.call({"code": 7}).text
    assert [image.mime for image in tool.call(python(CHART)).images] == ["image/png"]
    with pytest.raises(brig.UnauthenticatedError):
        CodeTool(token="wrong")


def test_the_adapters_pass_on_images_and_files(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    from brig import adk, langchain, openai_agents
    from google.adk.code_executors.code_execution_utils import CodeExecutionInput, File

    tool = langchain.execute_code(conversation=lambda config: config["configurable"]["thread_id"])
    blocks = asyncio.run(tool.ainvoke(python(CHART), {"configurable": {"thread_id": "images"}}))
    assert blocks[1] == {"type": "image", "mime_type": "image/png", "base64": "iVBORw0KGgo="}

    context: Any = SimpleNamespace(context=None, artifact_service=True)
    call: Any = openai_agents.execute_code(conversation="images").on_invoke_tool(context, json.dumps(python(CHART)))
    assert asyncio.run(call)[1].image_url == "data:image/png;base64,iVBORw0KGgo="

    given = CodeExecutionInput(f"print(open('a.csv').read())\n{CHART}", [File("a.csv", "YSxi")])
    result = adk.BrigCodeExecutor(owner="ann", conversation="images").execute_code(context, given)
    assert "[stdout]\na,b" in result.stdout and [file.mime_type for file in result.output_files] == ["image/png"]


def test_the_official_python_client_drives_brig_mcp() -> None:
    from mcp import ClientSession, StdioServerParameters
    from mcp.client.stdio import stdio_client

    async def use() -> None:
        server = StdioServerParameters(command=BRIG, args=["mcp", "--provider", "native"], env=dict(os.environ))
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()
            await session.call_tool("execute_code", python("x = 40"))
            result = await session.call_tool("execute_code", python("x + 2"))
            assert result.content[0].type == "text" and result.content[0].text.endswith("[value]\n42")

    asyncio.run(use())
