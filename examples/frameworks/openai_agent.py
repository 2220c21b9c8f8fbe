"""One agent of the OpenAI Agents SDK serves all users. Each gets a sandbox of their own for each chat."""

import json
from dataclasses import dataclass
from typing import Any

from agents import Agent, Model, ModelResponse, Runner, Usage, set_tracing_disabled
from brig.openai_agents import execute_code
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

set_tracing_disabled(True)


@dataclass
class Visit:
    user: str
    chat: str


tool = execute_code(owner=lambda visit: visit.user, conversation=lambda visit: visit.chat)


def chat(model: Model, visit: Visit, prompt: str) -> str:
    agent: Agent[Visit] = Agent(name="analyst", model=model, tools=[tool])
    return str(Runner.run_sync(agent, prompt, context=visit).final_output)


class Scripted(Model):
    """Stands in for your model: runs each cell, then repeats the tool's description and its last result."""

    def __init__(self, *cells: str) -> None:
        self.cells = list(cells)

    async def get_response(self, *_: Any, **request: Any) -> ModelResponse:
        item: ResponseFunctionToolCall | ResponseOutputMessage
        if self.cells:
            arguments = json.dumps({"language": "python", "code": self.cells.pop(0)})
            item = ResponseFunctionToolCall(
                type="function_call", name="execute_code", arguments=arguments, call_id=f"call-{len(self.cells)}"
            )
        else:
            said = f"{request['tools'][0].description}\n{request['input'][-1]['output']}"
            text = ResponseOutputText(type="output_text", text=said, annotations=[])
            item = ResponseOutputMessage(type="message", id="end", role="assistant", status="completed", content=[text])
        return ModelResponse(output=[item], usage=Usage(), response_id=None)

    def stream_response(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError


if __name__ == "__main__":
    print("== ann", chat(Scripted("x = 40", "x + 2"), Visit("ann", "openai-1"), "Add 2 to 40."), sep="\n")
    print("== bob", chat(Scripted("x + 2"), Visit("bob", "openai-1"), "Add 2 to x."), sep="\n")
