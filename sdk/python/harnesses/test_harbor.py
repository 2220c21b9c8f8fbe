from pathlib import Path

import pytest
from harbor.models.trial.config import TrialConfig
from harbor.trial.trial import Trial

TASK = {
    "instruction.md": "Write the sum of the numbers to sum.txt.",
    "task.toml": '[environment]\nmemory_mb = 512\nstorage_mb = 10240\nnetwork_mode = "no-network"\n',
    "environment/numbers": "40 2\n",
    "environment/Dockerfile": "FROM debian\nWORKDIR /app\nCOPY numbers .\nRUN useradd agent && chown agent .\n"
    "ENV RESULT=sum.txt\nUSER agent\n",
    "solution/solve.sh": '#!/bin/bash\nread -r a b <numbers\necho $((a + b)) >"$RESULT"\nwhoami\n',
    "tests/test.sh": '#!/bin/bash\n[ "$(cat /app/sum.txt)" = 42 ] && [ ! -w /tests/test.sh ]\n'
    "echo $((! $?)) >/logs/verifier/reward.txt\n",
}


@pytest.mark.anyio
@pytest.mark.parametrize(("agent", "reward"), [("oracle", 1), ("nop", 0)])
async def test_a_task_with_a_dockerfile_runs_with_no_docker(tmp_path: Path, agent: str, reward: int) -> None:
    for name, text in TASK.items():
        (path := tmp_path / "sum" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    environment = {"import_path": "brig.harbor:BrigEnvironment", "kwargs": {"provider": "native", "networks": []}}
    config = {"task": {"path": tmp_path / "sum"}, "agent": {"name": agent}, "environment": environment}
    trial = await Trial.create(TrialConfig.model_validate({**config, "trials_dir": tmp_path, "trial_name": "trial"}))
    result = await trial.run()
    assert result.exception_info is None
    assert result.verifier_result and result.verifier_result.rewards == {"reward": reward}
    if agent == "oracle":
        assert (tmp_path / "trial/agent/oracle.txt").read_text() == "agent\n"
