"""A CrewAI crew whose tool is made for one user and one job."""

# ruff: noqa: E402
import json
import os
from typing import Any

os.environ.update(CREWAI_DISABLE_TELEMETRY="true", CREWAI_TRACING_ENABLED="false", CREWAI_DISABLE_VERSION_CHECK="true")

from brig.crewai import execute_code
from crewai import Agent, BaseLLM, Crew, Task


def work(llm: BaseLLM, user: str, job: str, prompt: str) -> str:
    tool = execute_code(owner=user, conversation=job)
    agent = Agent(role="Analyst", goal="Compute exact answers", backstory="You use code.", llm=llm, tools=[tool])
    task = Task(description=prompt, expected_output="The answer", agent=agent)
    return str(Crew(agents=[agent], tasks=[task], tracing=False).kickoff())


class Scripted(BaseLLM):
    """Stands in for your model: runs each cell, then repeats the tool's languages and its last result."""

    cells: list[str]

    def call(self, messages: Any, *_: Any, **__: Any) -> str:
        if self.cells:
            arguments = json.dumps({"language": "python", "code": self.cells.pop(0)})
            return f"Thought: I will run it.\nAction: execute_code\nAction Input: {arguments}"
        languages = next(line for line in messages[0]["content"].splitlines() if line.startswith("Languages:"))
        seen = [message["content"] for message in messages[1:] if "Observation:" in message["content"]]
        return f"Thought: I know.\nFinal Answer: {languages}\n{seen[-1].partition('Observation:')[2].strip()}"


if __name__ == "__main__":
    # The same code runs twice: an answer from CrewAI's cache would be 41.
    cells = ["x = 40", "x += 1; x", "x", "x += 1; x"]
    print("== ann", work(Scripted(model="scripted", cells=cells), "ann", "crewai-1", "Add 2 to 40."), sep="\n")
    print("== bob", work(Scripted(model="scripted", cells=["x + 2"]), "bob", "crewai-1", "Add 2 to x."), sep="\n")
