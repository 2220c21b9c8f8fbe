"""A code executor and a function tool for Google's Agent Development Kit.

By default the owner is ADK's user, and the conversation is its app and session.
"""

from __future__ import annotations

import base64
import json
from typing import TYPE_CHECKING, Any

from google.adk.agents.invocation_context import InvocationContext
from google.adk.code_executors import BaseCodeExecutor
from google.adk.code_executors.code_execution_utils import CodeExecutionInput, CodeExecutionResult, File
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types
from pydantic import PrivateAttr

from .tool import PARAMETERS, CodeTool, ToolOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _core(options: ToolOptions) -> CodeTool:
    options.setdefault("owner", lambda context: context.session.user_id)
    options.setdefault("conversation", lambda context: json.dumps([context.session.app_name, context.session.id]))
    return CodeTool(**options)


class BrigCodeExecutor(BaseCodeExecutor):
    """Runs the Python blocks in a model's replies. A function given as an identity receives the InvocationContext."""

    _tool: CodeTool = PrivateAttr()

    def __init__(self, **options: Unpack[ToolOptions]) -> None:
        super().__init__(stateful=True)
        self._tool = _core(options)

    @property
    def description(self) -> str:
        """ADK does not describe an executor to the model: put this in the agent's instruction."""
        return self._tool.description

    def execute_code(
        self, invocation_context: InvocationContext, code_execution_input: CodeExecutionInput
    ) -> CodeExecutionResult:
        files = {
            file.name: file.content if isinstance(file.content, bytes) else base64.b64decode(file.content)
            for file in code_execution_input.input_files
        }
        output = self._tool.call({"language": "python", "code": code_execution_input.code}, invocation_context, files)
        result = output.result
        # ADK takes any stderr for a failure and then hides stdout, so all of the text goes to one of them.
        if result is None or result.status != "ok":
            return CodeExecutionResult(stderr=output.text, exit_code=result.exit_code if result else None)
        images = [
            File(f"{result.record_sha256[:12]}-{i}.{image.mime.removeprefix('image/')}", image.data, image.mime)
            for i, image in enumerate(output.images if invocation_context.artifact_service else [])
        ]
        return CodeExecutionResult(stdout=output.text, output_files=images, exit_code=0)


class _Tool(BaseTool):
    def __init__(self, tool: CodeTool) -> None:
        super().__init__(name=tool.name, description=tool.description)
        self._tool = tool

    def _get_declaration(self) -> types.FunctionDeclaration:
        return types.FunctionDeclaration(
            name=self.name, description=self.description, parameters_json_schema=PARAMETERS
        )

    async def run_async(self, *, args: dict[str, Any], tool_context: ToolContext) -> Any:
        output = await self._tool.acall(args, tool_context)
        # ADK moves the parts out of the result, and into the response's own.
        images = [types.Part.from_bytes(data=image.data, mime_type=image.mime) for image in output.images]
        return {"output": output.text, **{f"image_{i}": image for i, image in enumerate(images)}}


def execute_code(**options: Unpack[ToolOptions]) -> BaseTool:
    """A function given as `owner` or `conversation` receives the ToolContext."""
    return _Tool(_core(options))
