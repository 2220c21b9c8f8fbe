"""A reward function for TRL: `GRPOTrainer(reward_funcs=CodeReward(provider="native"), ...)`. It needs no torch."""

from __future__ import annotations

import re
import textwrap
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, cast

from ._client import Client
from ._protocol import ClientOptions
from ._wire import refuse
from .errors import BrigError, InvalidRequestError
from .types import InlineTests, Judgement, Limits

if TYPE_CHECKING:
    from typing_extensions import Unpack

Completion = str | Sequence[Mapping[str, Any]]

_COLUMNS = ("test_code", "functions", "test_setup", "cases")
_PASSING = ("at_capacity", "connection_lost", "disabled", "internal", "unreachable")
_PAUSES = (0.5, 2.0, 8.0)
_FENCE = re.compile(r"([ \t]*)(```+)[ \t]*([^\s`]*)[^`]*")
_NOT_CODE = ("console", "output", "plaintext", "text", "txt")


def last_block(text: str) -> str:
    """The last fenced block that names a language, or else the last one, or else the whole text."""
    blocks: list[tuple[str, list[str]]] = []
    opened = ""
    for line in text.replace("\r\n", "\n").split("\n"):
        fence = _FENCE.fullmatch(line)
        if fence and not opened:
            opened = fence[2]
            blocks.append((fence[3].lower(), []))
        elif fence and not fence[3] and len(fence[2]) >= len(opened):
            opened = ""
        elif opened:
            blocks[-1][1].append(line)
    named = [block for block in blocks if block[0] and block[0] not in _NOT_CODE]
    return textwrap.dedent("\n".join((named or blocks)[-1][1])) + "\n" if blocks else text


class CodeReward:
    """Gives 1 to a completion whose code passes its row's tests, and 0 to one that fails them.

    A row has `test_code`, `functions` and optionally `test_setup`; or it has `cases`. It may have a `language`.
    With `partial` the reward is the share of the tests that pass. `jobs` completions are judged at once.
    Where brig or the tests are at fault it raises BrigError, so that the model learns nothing from that.
    The other options are Client's.
    """

    __name__ = "brig"  # in the trainer's metrics

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        language: str = "python",
        limits: Limits | None = None,
        partial: bool = False,
        extract: Callable[[str], str] = last_block,
        jobs: int = 16,
        **options: Unpack[ClientOptions],
    ) -> None:
        self._language, self._limits, self._partial, self._extract = language, limits, partial, extract
        self._jobs, self._address, self._options = jobs, (url, token), options
        self._client: Client | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_client": None}

    def close(self) -> None:
        """Stops a private daemon. The next call starts another."""
        client, self._client = self._client, None
        if client:
            client.close()

    def __call__(self, completions: Sequence[Completion], **columns: Any) -> list[float]:
        client = self._client = self._client or Client(*self._address, **self._options)
        given = {name: columns[name] for name in (*_COLUMNS, "language") if name in columns}
        rows = [{name: values[i] for name, values in given.items() if values[i]} for i in range(len(completions))]
        if not all("test_code" in row or "cases" in row for row in rows):
            raise refuse("a row has no tests: give the data set the columns test_code and functions, or cases")
        with ThreadPoolExecutor(self._jobs) as pool:
            return list(pool.map(lambda completion, row: self._reward(client, completion, row), completions, rows))

    def _reward(self, client: Client, completion: Completion, row: dict[str, Any]) -> float:
        if not isinstance(completion, str):
            said = [message.get("content") or "" for message in completion if message.get("role") == "assistant"]
            completion = said[-1] if said else ""
        code = self._extract(completion).encode(errors="replace").decode()
        if not code.strip():
            return 0.0
        language = row.pop("language", self._language)
        judgement = self._judge(client, language, code, cast(InlineTests, row))
        if judgement.verdict == "JE" or any(test.verdict == "JE" for test in judgement.tests):
            why = judgement.message or next((t.message for t in judgement.tests if t.verdict == "JE"), "")
            raise InvalidRequestError(f"a row's tests are broken: {why}", hint="mend the row, or leave it out")
        if judgement.verdict == "AC" or not self._partial:
            return float(judgement.verdict == "AC")
        total = max(judgement.total_tests, len(judgement.tests), 1)
        return min(sum(test.verdict == "AC" for test in judgement.tests), total - 1) / total

    def _judge(self, client: Client, language: str, code: str, tests: InlineTests) -> Judgement:
        pauses = list(_PAUSES)
        while True:
            try:
                return client.judge(tests, language, code, limits=self._limits, fail_fast=not self._partial)
            except BrigError as error:
                if error.code not in _PASSING or not pauses:
                    raise
            time.sleep(pauses.pop(0))
