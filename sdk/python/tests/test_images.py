"""The two frameworks whose tools cannot simply return an image."""

import json
from pathlib import Path
from typing import Any

import pytest
from test_tools import CHART, python

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.mark.parametrize("sees", [True, False])
def test_crewai_shows_an_image_once_to_a_model_that_takes_them(
    sees: bool, monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    monkeypatch.setenv("HOME", str(tmp_path))
    from brig.crewai import execute_code
    from crewai import Agent, BaseLLM, Crew, Task

    cells, seen = [CHART, "1"], []

    class Scripted(BaseLLM):
        def supports_multimodal(self) -> bool:
            return sees

        def call(self, messages: Any, *_: Any, **__: Any) -> str:
            seen.append(json.dumps(messages).count('{"url": "data:image/png;base64,iVBORw0KGgo="}'))
            if cells:
                return f"Thought: Run.\nAction: execute_code\nAction Input: {json.dumps(python(cells.pop(0)))}"
            return "Thought: I know.\nFinal Answer: done"

    tools = [execute_code(conversation="crew-images")]
    agent = Agent(role="Analyst", goal="Draw", backstory="You use code.", llm=Scripted(model="scripted"), tools=tools)
    task = Task(description="Draw.", expected_output="A chart", agent=agent)
    Crew(agents=[agent], tasks=[task], tracing=False).kickoff()
    assert seen == [0, sees, sees]


@pytest.mark.anyio
async def test_adk_has_an_image_in_the_tools_response() -> None:
    from brig.adk import execute_code
    from google.adk.agents import LlmAgent
    from google.adk.models import BaseLlm
    from google.adk.models.llm_response import LlmResponse
    from google.adk.runners import InMemoryRunner
    from google.genai.types import Content, Part

    seen = []

    class Scripted(BaseLlm):
        async def generate_content_async(self, llm_request: Any, stream: bool = False) -> Any:
            seen.append(llm_request.contents[-1].parts[-1].function_response)
            part = Part(text="done") if seen[-1] else Part.from_function_call(name="execute_code", args=python(CHART))
            yield LlmResponse(content=Content(role="model", parts=[part]))

    await InMemoryRunner(LlmAgent(name="a", model=Scripted(model="s"), tools=[execute_code()])).run_debug("Draw.")
    assert list(seen[-1].response) == ["output"]
    assert [part.inline_data.data for part in seen[-1].parts] == [b"\x89PNG\r\n\x1a\n"]
