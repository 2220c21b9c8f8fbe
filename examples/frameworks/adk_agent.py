"""A Google ADK agent with brig as its code executor, and one with brig as a tool. ADK's session picks the sandbox."""

import asyncio
from collections.abc import AsyncGenerator

from brig.adk import BrigCodeExecutor, execute_code
from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, Part


def with_executor(model: BaseLlm) -> LlmAgent:
    executor = BrigCodeExecutor()
    instruction = f"To run Python, write it in a ```python block.\n{executor.description}"
    # ADK fills in the braces of a string, and a grant's description has some. It leaves a function's text alone.
    return LlmAgent(name="coder", model=model, code_executor=executor, instruction=lambda _: instruction)


def with_tool(model: BaseLlm) -> LlmAgent:
    return LlmAgent(name="analyst", model=model, tools=[execute_code()])


async def chat(agent: LlmAgent, user: str, session: str, prompt: str) -> str:
    runner = InMemoryRunner(agent, app_name=agent.name)
    await runner.session_service.create_session(app_name=agent.name, user_id=user, session_id=session)
    message = Content(role="user", parts=[Part(text=prompt)])
    events = [event async for event in runner.run_async(user_id=user, session_id=session, new_message=message)]
    return "".join(part.text or "" for part in (events[-1].content or Content()).parts or [])


class Scripted(BaseLlm):
    """Stands in for your model: runs each cell, then repeats the description and the last result."""

    model: str = "scripted"
    cells: list[str]

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        tool, last = llm_request.tools_dict.get("execute_code"), (llm_request.contents[-1].parts or [])[-1]
        if self.cells and tool:
            part = Part.from_function_call(name=tool.name, args={"language": "python", "code": self.cells.pop(0)})
        elif self.cells:
            part = Part(text=f"```python\n{self.cells.pop(0)}\n```")
        elif tool and last.function_response and last.function_response.response:
            part = Part(text=f"{tool.description}\n{last.function_response.response['output']}")
        else:
            part = Part(text=f"{llm_request.config.system_instruction}\n{last.text}".replace("```", ""))
        yield LlmResponse(content=Content(role="model", parts=[part]))


async def main() -> None:
    for make in (with_executor, with_tool):
        cells = ["x = 40", "import sys; print('a warning', file=sys.stderr); x + 2"]
        print("== ann", await chat(make(Scripted(cells=cells)), "ann", "1", "Add 2 to 40."), sep="\n")
        print("== bob", await chat(make(Scripted(cells=["x + 2"])), "bob", "1", "Add 2 to x."), sep="\n")


if __name__ == "__main__":
    asyncio.run(main())
