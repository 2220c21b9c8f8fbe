"""Puts brig's programs into the wheel, where BRIG_WHEEL_BIN names their directory."""

import os
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Binaries(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if directory := os.environ.get("BRIG_WHEEL_BIN"):
            build_data["pure_python"] = False
            build_data["tag"] = "py3-none-" + os.environ["BRIG_WHEEL_PLATFORM"]
            build_data["force_include"][str(Path(directory, "NOTICES"))] = "brig/NOTICES"
            for program in Path(directory).glob("brig*"):
                build_data["shared_scripts"][str(program)] = program.name
