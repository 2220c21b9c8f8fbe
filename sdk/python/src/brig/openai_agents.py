"""A tool for the OpenAI Agents SDK."""

from __future__ import annotations

import base64
import json
from typing import TYPE_CHECKING, Any

from agents import FunctionTool, RunContextWrapper, ToolOutputImage, ToolOutputText

from .tool import PARAMETERS, CodeTool, ToolOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


def execute_code(**options: Unpack[ToolOptions]) -> FunctionTool:
    """A function given as `owner` or `conversation` receives the `context` that was passed to Runner.run."""
    tool = CodeTool(**options)

    async def invoke(run: RunContextWrapper[Any], text: str) -> Any:
        try:
            arguments = json.loads(text)
        except ValueError:
            arguments = None  # the tool tells the model what it takes
        output = await tool.acall(arguments, run.context)
        urls = [f"data:{image.mime};base64,{base64.b64encode(image.data).decode()}" for image in output.images]
        if not urls:
            return output.text
        return [ToolOutputText(text=output.text), *(ToolOutputImage(image_url=url) for url in urls)]

    return FunctionTool(
        name=tool.name, description=tool.description, params_json_schema=dict(PARAMETERS), on_invoke_tool=invoke
    )
