"""One PydanticAI tool serves all users. The run's dependencies pick the sandbox."""

import os
from dataclasses import dataclass

from brig.pydantic_ai import execute_code
from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models import Model
from pydantic_ai.models.function import AgentInfo, FunctionModel

os.environ.update(PYDANTIC_AI_NO_VERSION_CHECK="1", PYDANTIC_AI_NO_BANNER="1")


@dataclass
class Visit:
    user: str
    chat: str


tool = execute_code(owner=lambda run: run.deps.user, conversation=lambda run: run.deps.chat)


def chat(model: Model, visit: Visit, prompt: str) -> str:
    return Agent(model, deps_type=Visit, tools=[tool]).run_sync(prompt, deps=visit).output


def scripted(*cells: str) -> Model:
    """Stands in for your model: runs each cell, then repeats the tool's description and its last result."""
    left = list(cells)

    def answer(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        if left:
            return ModelResponse([ToolCallPart("execute_code", {"language": "python", "code": left.pop(0)})])
        result = next(part for part in messages[-1].parts if isinstance(part, ToolReturnPart))
        return ModelResponse([TextPart(f"{info.function_tools[0].description}\n{result.content}")])

    return FunctionModel(answer)


if __name__ == "__main__":
    print("== ann", chat(scripted("x = 40", "x + 2"), Visit("ann", "pydantic-1"), "Add 2 to 40."), sep="\n")
    print("== bob", chat(scripted("x + 2"), Visit("bob", "pydantic-1"), "Add 2 to x."), sep="\n")
