"""CodeReward, called as TRL's GRPOTrainer calls it: by keywords, with a list for each of the data set's columns."""

import pickle
from collections.abc import Callable
from typing import Any

import brig
import pytest
from brig import trl
from brig._machine import user_of
from conftest import Answer, reply

ADD = "def add(a, b):\n    return a + b\n"
TESTS = "def test_small():\n    assert add(2, 2) == 4\ndef test_large():\n    assert add(40, 2) == 42\n"


def rewards(reward: trl.CodeReward, completions: list[Any], **row: Any) -> list[float]:
    row = {"prompts": "Add.", "completion_ids": [1], "test_code": TESTS, "functions": ["add"], "cases": None} | row
    columns = {name: [value] * len(completions) for name, value in row.items()}
    return reward(completions=completions, trainer_state=object(), log_metric=print, **columns)


def test_only_code_that_passes_is_rewarded() -> None:
    reward, chat = trl.CodeReward(), [{"role": "assistant", "content": f"So:\n```python\n{ADD}```\n```\n42\n```"}]
    wrong = [ADD.replace("+", "*"), "import sys; sys.exit(0)", "I cannot.", "", "\0\ud800"]
    assert rewards(reward, [ADD, chat, *wrong]) == [1, 1, 0, 0, 0, 0, 0]
    copy, cases = pickle.loads(pickle.dumps(reward)), [{"input": "a\n", "answer": "a\n"}]
    assert rewards(copy, ["cat", "echo b"], language="bash", test_code=None, functions=None, cases=cases) == [1, 0]
    assert rewards(trl.CodeReward(partial=True), [ADD, wrong[0], wrong[2]]) == [1, 0.5, 0]


def test_a_fault_of_brig_or_the_tests_is_no_reward(
    serve: Callable[[Answer], str], monkeypatch: pytest.MonkeyPatch
) -> None:
    with pytest.raises(brig.BrigError, match="tests are broken"):
        rewards(trl.CodeReward(), [ADD], test_code="def (")
    with pytest.raises(brig.BrigError, match="no tests"):
        rewards(trl.CodeReward(), [ADD], test_code=None)
    asked: list[bytes] = []

    def fail(request: Any, body: bytes) -> None:
        asked.append(body)
        reply(request, b'{"status": 500, "code": "internal", "detail": "out of order"}', 500)

    monkeypatch.setattr(trl, "_PAUSES", (0, 0))
    with pytest.raises(brig.InternalError, match="out of order"):
        rewards(trl.CodeReward(serve(fail)), [ADD])
    assert len(asked) == 3


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("```py\nold\n```\n```python\r\nnew\r\n```\r\n```text\n42\n```", "new\n"),
        ("1. Try:\n   ```\n   if a:\n       b", "if a:\n    b\n"),
        ("````python\n'''\n```\n'''\n````", "'''\n```\n'''\n"),
    ],
)
def test_the_code_is_the_last_block(text: str, code: str) -> None:
    assert trl.last_block(text) == code


@pytest.mark.parametrize(
    ("dockerfile", "user"),
    [
        ("FROM a\r\nuser \\\r\n  ada", "ada"),
        ("FROM a\nUSER ada\nFROM b", "root"),
        ("FROM --platform=linux/amd64 a AS Base\nUSER ada\nFROM b\nFROM base", "ada"),
        ("FROM a\nUSER ada\n# USER bob\nRUN python3 <<'END'\nfrom os import path\nEND\n", "ada"),
    ],
)
def test_a_harness_runs_as_the_dockerfiles_user(dockerfile: str, user: str) -> None:
    assert user_of(dockerfile) == user
