"""A tool for LangChain and LangGraph."""

from __future__ import annotations

import base64
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, StructuredTool

from .tool import PARAMETERS, CodeTool, ToolOptions, ToolOutput

if TYPE_CHECKING:
    from typing_extensions import Unpack


def execute_code(**options: Unpack[ToolOptions]) -> BaseTool:
    """A function given as `owner` or `conversation` receives the call's RunnableConfig."""
    tool = CodeTool(**options)

    def run(**arguments: Any) -> Any:
        return _content(tool.call(arguments, ensure_config()))

    async def arun(**arguments: Any) -> Any:
        return _content(await tool.acall(arguments, ensure_config()))

    return StructuredTool(
        name=tool.name, description=tool.description, args_schema=dict(PARAMETERS), func=run, coroutine=arun
    )


def _content(output: ToolOutput) -> Any:
    images = [
        {"type": "image", "mime_type": i.mime, "base64": base64.b64encode(i.data).decode()} for i in output.images
    ]
    return [{"type": "text", "text": output.text}, *images] if images else output.text
