import asyncio
from collections.abc import AsyncIterator
from pathlib import Path

import inspect_ai
import pytest
from brig.inspect_ai import BrigConfig, BrigSandbox
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageTool, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import SandboxEnvironment
from inspect_ai.util._sandbox import self_check

# The base has no ps, and without one the checks that a timeout kills would pass whatever happened.
DOCKERFILE = r"""FROM debian
COPY --chmod=755 <<'END' /usr/bin/ps
#!/bin/sh
for p in /proc/[0-9]*; do tr '\0' ' ' <$p/cmdline; echo; done 2>/dev/null
END
RUN useradd --create-home agent
USER agent
WORKDIR /home/agent
"""


@pytest.fixture(scope="module")
def config(tmp_path_factory: pytest.TempPathFactory) -> BrigConfig:
    path = tmp_path_factory.mktemp("task") / "Dockerfile"
    path.write_text(DOCKERFILE)
    return BrigConfig(provider="native", dockerfile=str(path), build_networks=(), memory_bytes=512 << 20)


@pytest.fixture(scope="module")
async def box(config: BrigConfig) -> AsyncIterator[SandboxEnvironment]:
    boxes = await BrigSandbox.sample_init("checks", config, {})
    yield boxes["default"]
    await BrigSandbox.sample_cleanup("checks", config, boxes, False)


@pytest.mark.anyio
@pytest.mark.parametrize("name", self_check.__all__)
async def test_inspects_own_checks(box: SandboxEnvironment, name: str) -> None:
    await getattr(self_check, name)(box)


@pytest.mark.anyio
async def test_commands_overlap_and_leave_servers_running(box: SandboxEnvironment) -> None:
    started = await box.exec(["sh", "-c", "mkfifo /tmp/pipe; sleep 771 & sleep 772 >/dev/null 2>&1 & echo started"])
    assert started.stdout == "started\n"
    read, _ = await asyncio.gather(box.exec(["cat", "/tmp/pipe"]), box.exec(["sh", "-c", "echo met >/tmp/pipe"]))
    assert read.stdout == "met\n"
    await box.exec(["sh", "-c", "nohup sleep 773 >/dev/null 2>&1 &"])
    await box.exec(["sleep", "0.5"])
    running = (await box.exec(["ps"])).stdout
    assert [f"sleep {n}" in running for n in (771, 772, 773)] == [True] * 3


@pytest.mark.anyio
async def test_long_arguments_and_unread_input(box: SandboxEnvironment) -> None:
    word = "a'b\n\"$x\" \\" * 4000
    assert (await box.exec(["sh", "-c", 'printf %s "$0"; cat', word], input="end")).stdout == word + "end"
    assert (await box.exec(["true"], input=bytes(9 << 20))).success


@pytest.mark.anyio
async def test_an_eval_with_a_scripted_model(config: BrigConfig, tmp_path: Path) -> None:
    script = [
        ModelOutput.for_tool_call("mockllm", "bash", {"command": "whoami; pwd; cat note.txt; echo $((6 * 7)) >kept"}),
        ModelOutput.for_tool_call("mockllm", "bash", {"command": "cat kept"}),
        ModelOutput.from_content("mockllm", "42"),
    ]
    for output in script:
        output.usage = ModelUsage()  # or the model fetches a tokenizer to count them
    task = inspect_ai.Task(
        dataset=[Sample("Multiply.", target="42", files={"note.txt": "six by seven\n"})],
        solver=[use_tools(bash()), generate()],
        scorer=includes(),
        sandbox=("brig", config),
    )
    model = get_model("mockllm/model", custom_outputs=script)
    (log,) = await inspect_ai.eval_async(task, model=model, log_dir=str(tmp_path))
    assert log.status == "success" and log.samples, log.error
    said = [message.text for message in log.samples[0].messages if isinstance(message, ChatMessageTool)]
    assert said == ["agent\n/home/agent\nsix by seven\n", "42\n"]
