"""A tool for CrewAI."""

from __future__ import annotations

from typing import TYPE_CHECKING

from crewai.tools import BaseTool
from pydantic import BaseModel, Field, PrivateAttr

from .tool import PARAMETERS, CodeTool, ToolOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack


class _Arguments(BaseModel):
    language: str = Field(description=PARAMETERS["properties"]["language"]["description"])
    code: str = Field(description=PARAMETERS["properties"]["code"]["description"])


class _Tool(BaseTool):
    _tool: CodeTool = PrivateAttr()

    def _run(self, language: str, code: str) -> str:
        return self._tool.call({"language": language, "code": code}).text

    async def _arun(self, language: str, code: str) -> str:
        return (await self._tool.acall({"language": language, "code": code})).text


def _never(*_: object, **__: object) -> bool:
    """The same code can give another answer, and a crew's cache does not know one user from the next."""
    return False


def execute_code(**options: Unpack[ToolOptions]) -> BaseTool:
    """CrewAI gives a tool no context, so a function given as `owner` or `conversation` receives None."""
    core = CodeTool(**options)
    tool = _Tool(name=core.name, description=core.description, args_schema=_Arguments, cache_function=_never)
    tool._tool = core
    return tool
