from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

import brig
import pytest
from brig.pydantic_ai import BrigWorkspace, BrigWorkspaceBackend, execute_code
from pydantic_ai import Agent, BinaryContent, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.workspaces import WorkspaceUnavailableError
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite
from test_tools import CHART, python

pytestmark = pytest.mark.anyio
Make = Callable[..., BrigWorkspaceBackend]


async def destroy(backend: Any) -> None:
    await (await backend.session()).close()


@pytest.fixture
async def make() -> AsyncIterator[Make]:
    made: list[BrigWorkspaceBackend] = []
    async with brig.AsyncClient() as client:

        def one(*ref: Any, **options: Any) -> BrigWorkspaceBackend:
            made.append(BrigWorkspaceBackend(client, *ref, **options))
            return made[-1]

        yield one
        for backend in made:
            with suppress(WorkspaceUnavailableError, brig.BrigError):
                await destroy(backend)


class TestPydanticAIsOwnSuite(WorkspaceBackendSuite):
    # It is for backends with a realpath of their own. PydanticAI gives this one its own, through commands.
    test_native_realpath_keeps_the_working_dir_and_missing_names = None

    @pytest.fixture
    def backend(self, make: Make) -> Any:
        return make()

    @pytest.fixture
    def fresh_backend(self, make: Make) -> Any:
        return make

    @pytest.fixture
    def attach_backend(self, make: Make) -> Any:
        return make

    @pytest.fixture
    def destroy_environment(self) -> Any:
        return destroy


def scripted(name: str, arguments: dict[str, str]) -> FunctionModel:
    turns = [ModelResponse([ToolCallPart(name, arguments)]), ModelResponse([TextPart("done")])]
    return FunctionModel(lambda *_: turns.pop(0))


async def test_a_ref_gives_nothing_to_another_owner_or_on_other_terms(make: Make) -> None:
    first = make(owner="ann", grants=["crm"])
    await first.write_bytes("/box/a", b"42")
    assert await make(first.ref, owner="ann", grants=["crm"]).read_bytes("/box/a") == b"42"
    with pytest.raises(WorkspaceUnavailableError):
        await make(first.ref, owner="bob", grants=["crm"]).read_bytes("/box/a")
    with pytest.raises(brig.InvalidRequestError):
        await make(first.ref, owner="ann").read_bytes("/box/a")


async def test_a_history_continues_in_its_workspace() -> None:
    said = []

    async def shell(context: RunContext[None], command: str) -> str:
        said.append((await context.workspace.run(command, shell=True)).stdout)
        return said[-1]

    async with brig.AsyncClient() as client:
        agent = Agent(tools=[shell], capabilities=[BrigWorkspace(client, owner="ann")])
        first = await agent.run("Go.", model=scripted("shell", {"command": "echo 42 >a"}))
        await agent.run("On.", model=scripted("shell", {"command": "cat a"}), message_history=first.all_messages())
        await agent.run("Anew.", model=scripted("shell", {"command": "ls"}))
    assert said == ["", "42\n", ""]


async def test_the_tool_returns_images() -> None:
    run = await Agent(scripted("execute_code", python(CHART)), tools=[execute_code(conversation="pyd")]).run("Draw.")
    items = [item for part in run.all_messages()[2].parts for item in getattr(part, "content", [])]
    assert [item.data for item in items if isinstance(item, BinaryContent)] == [b"\x89PNG\r\n\x1a\n"]
