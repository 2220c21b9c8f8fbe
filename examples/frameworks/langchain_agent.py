"""One LangChain agent serves all users. Each gets a sandbox of their own for each thread."""

from typing import Any

from brig.langchain import execute_code
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult

tool = execute_code(
    owner=lambda config: config["configurable"]["user_id"],
    conversation=lambda config: config["configurable"]["thread_id"],
)


def chat(model: BaseChatModel, user: str, thread: str, prompt: str) -> str:
    agent = create_agent(model, [tool])
    state = agent.invoke({"messages": [HumanMessage(prompt)]}, {"configurable": {"user_id": user, "thread_id": thread}})
    return str(state["messages"][-1].text)


class Scripted(BaseChatModel):
    """Stands in for your model: runs each cell, then repeats the tool's description and its last result."""

    cells: list[str]
    told: str = ""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **_: Any) -> Any:
        self.told = tools[0].description
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        reply = AIMessage(f"{self.told}\n{messages[-1].text}")
        if self.cells:
            arguments = {"language": "python", "code": self.cells.pop(0)}
            reply = AIMessage("", tool_calls=[{"name": "execute_code", "args": arguments, "id": str(len(messages))}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


if __name__ == "__main__":
    print("== ann", chat(Scripted(cells=["x = 40", "x + 2"]), "ann", "langchain-1", "Add 2 to 40."), sep="\n")
    print("== bob", chat(Scripted(cells=["x + 2"]), "bob", "langchain-1", "Add 2 to x."), sep="\n")
