from collections.abc import Iterator
from typing import Any

import brig
import pytest
from brig.deepagents import BrigSandbox
from deepagents import create_deep_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_tests.integration_tests import SandboxIntegrationTests

pytestmark = pytest.mark.anyio

# These expect what deepagents' own BaseSandbox no longer does: relative paths and directories from glob, and a write
# that refuses to replace a file.
OUTDATED = """test_glob test_glob_basic_pattern test_glob_with_directories test_glob_hidden_files_explicitly
test_glob_with_character_class test_glob_with_question_mark test_write_existing_file_fails""".split()


class TestLangChainsOwnSuite(SandboxIntegrationTests):
    @pytest.fixture(autouse=True)
    def outdated(self, request: pytest.FixtureRequest) -> None:
        if request.node.name in OUTDATED:
            request.applymarker(pytest.mark.xfail(raises=AssertionError, strict=True))

    @pytest.fixture(scope="class")
    def sandbox(self) -> Iterator[BrigSandbox]:
        with brig.Client() as client, client.open_session() as session:
            yield BrigSandbox(session)


class Scripted(GenericFakeChatModel):
    def bind_tools(self, *_: Any, **__: Any) -> Any:
        return self


def test_a_deep_agent_edits_runs_and_sees_an_image(client: brig.Client) -> None:
    calls: list[tuple[str, dict[str, str]]] = [
        ("write_file", {"file_path": "/box/a.py", "content": "print(40 + 1)"}),
        ("edit_file", {"file_path": "/box/a.py", "old_string": "1", "new_string": "2"}),
        ("execute", {"command": "[[ -f a.py ]] && python3 a.py && printf '\\x89PNG\\r\\n\\x1a\\n' >a.png"}),
        ("read_file", {"file_path": "/box/a.png"}),
    ]
    turns = [AIMessage("", tool_calls=[{"name": name, "args": args, "id": name}]) for name, args in calls]
    with client.open_session() as session:
        agent = create_deep_agent(Scripted(messages=iter([*turns, AIMessage("done")])), backend=BrigSandbox(session))
        said = {m.name: m.content for m in agent.invoke({"messages": [HumanMessage("Go.")]})["messages"]}
        assert "42" in said["execute"] and "iVBORw0KGgo=" in str(said["read_file"])
        assert session.read_file("a.py") == b"print(40 + 2)"


def test_a_models_timeout_cannot_lengthen_the_sessions_limit(client: brig.Client) -> None:
    with client.open_session(limits={"wall_ms": 300}) as session:
        sandbox = BrigSandbox(session)
        stopped = sandbox.execute("trap 'exit 0' INT; sleep 20", timeout=60)
        assert stopped.exit_code and "wall_limit" in stopped.output
    with pytest.raises(brig.NotFoundError):
        sandbox.download_files(["/box/a"])
