import json
import os
import subprocess
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import brig
import pytest

REPO = Path(__file__).parents[3]
BRIG = str(Path(os.environ.get("BRIG_TEST_BIN", REPO / "bin")) / "brig")
Answer = Callable[[BaseHTTPRequestHandler, bytes], None]


def vectors(name: str) -> Any:
    return json.loads((REPO / "testdata" / name / "v1.json").read_text())


def reply(request: BaseHTTPRequestHandler, body: bytes, status: int = 200, length: int | None = None) -> None:
    request.send_response(status)
    request.send_header("Content-Length", str(length or len(body)))
    request.end_headers()
    request.wfile.write(body)


@pytest.fixture(scope="session")
def serve() -> Iterator[Callable[[Answer], str]]:
    """Starts loopback servers."""
    servers = []

    def start(answer: Answer) -> str:
        def handle(request: BaseHTTPRequestHandler) -> None:
            answer(request, request.rfile.read(int(request.headers.get("Content-Length", 0))))

        methods = {f"do_{method}": handle for method in ("GET", "POST", "PUT", "DELETE", "CONNECT")}
        server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (BaseHTTPRequestHandler,), methods))
        servers.append(server)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()


@pytest.fixture(scope="session", autouse=True)
def daemon(tmp_path_factory: pytest.TempPathFactory, serve: Callable[[Answer], str]) -> Iterator[str]:
    """A real daemon, which the environment points at."""
    home = tmp_path_factory.mktemp("home")
    api = serve(lambda request, _: reply(request, request.path.encode()))
    (home / "daemon.toml").write_text(f"[grants.crm]\nbase_url='{api}'\nroutes=['GET /of/{{owner}}']\ncallers=['app']")
    os.environ.update(BRIG_HOME=str(home), BRIG_BINARY=BRIG)
    token = subprocess.check_output([BRIG, "token", "add", "app"], text=True).strip()
    flags = ["--provider=native", "--listen=127.0.0.1:0", "--exit-with-stdin", f"--config={home}/daemon.toml"]
    with subprocess.Popen(
        [BRIG, "serve", "--log-level=warn", *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        assert process.stdout
        line = json.loads(process.stdout.readline())
        os.environ.update(BRIG_URL=line["url"], BRIG_TOKEN=token, BRIG_PUBLIC_KEY=line["public_key"])
        yield line["url"]


@pytest.fixture
def client() -> Iterator[brig.Client]:
    with brig.Client() as made:
        yield made
