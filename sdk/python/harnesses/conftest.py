"""Inspect and Harbor need Python 3.12, and so have an environment and a daemon apart from the other tests."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

BRIG = str(Path(os.environ.get("BRIG_TEST_BIN", Path(__file__).parents[3] / "bin")) / "brig")
os.environ.update(HARBOR_TELEMETRY="0", LITELLM_LOCAL_MODEL_COST_MAP="True", HF_HUB_OFFLINE="1", INSPECT_DISPLAY="none")


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """A store that has the image "debian"."""
    root = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("BRIG_HOME", "HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"):
            patch.setenv(name, str(root))
        patch.setenv("BRIG_BINARY", BRIG)
        base = os.environ.get("BRIG_TEST_DEBIAN", "/var/cache/brig-test/debian.tar")
        subprocess.run([BRIG, "image", "import", base, "--name=debian"], check=True)
        yield


@pytest.fixture(scope="session")
def anyio_backend() -> str:
    return "asyncio"
