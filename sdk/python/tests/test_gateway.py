import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import brig
import pytest
from conftest import BRIG


@pytest.fixture
def gateway(tmp_path: Path) -> Iterator[brig.Client]:
    nats = shutil.which("nats-server") or pytest.skip("nats-server is missing: apt install nats-server")
    with ExitStack() as stack:

        def start(*argv: str) -> subprocess.Popen[bytes]:
            process = stack.enter_context(subprocess.Popen(argv, stdout=subprocess.PIPE))
            stack.callback(process.terminate)
            return process

        start(nats, "-a", "127.0.0.1", "-p", "-1", "--ports_file_dir", str(tmp_path))
        deadline = time.monotonic() + 60
        while not (ports := "".join(path.read_text() for path in tmp_path.glob("*.ports"))):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        flag = "--nats=" + json.loads(ports)["nats"][0]
        start(BRIG, "worker", flag, "--provider=native")
        said = start(BRIG, "serve", flag, "--listen=127.0.0.1:0").stdout
        assert said
        client = stack.enter_context(brig.Client(json.loads(said.readline())["url"]))
        while not client.info()["providers"]:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        yield client


def test_through_a_gateway(gateway: brig.Client, tmp_path: Path) -> None:
    assert gateway.run(argv=["wc", "-c"], stdin=(b"x" * 100000 for _ in range(20))).stdout == "2000000\n"
    with gateway.open_session() as session:
        assert session.run(argv=["cat"], stdin=iter("live")).stdout == "live"
        session.make_dir("/tmp/d/empty")
        shell = session.spawn(argv=["sh"], cwd="/tmp/d")
        shell.write("echo 1 | tee f\n")
        assert shell.receive() == brig.Output("stdout", b"1\n")
        shell.close_stdin()
        assert shell.wait()["exit_code"] == 0
        session.move("/tmp/d", "/tmp/caf\udce9")
        session.reset("python")
        assert session.copy_out("/tmp/caf\udce9", tmp_path / "out") == brig.Copied(1, 1, 2)
        assert session.copy_in(tmp_path / "out", "in") == brig.Copied(1, 1, 2)
