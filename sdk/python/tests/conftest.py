import hashlib
import io
import json
import os
import subprocess
import threading
import zipfile
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import brig
import pytest

REPO = Path(__file__).parents[3]
BRIG = str(Path(os.environ.get("BRIG_TEST_BIN", REPO / "bin")) / "brig")
Answer = Callable[[BaseHTTPRequestHandler, bytes], None]

# Before any framework is imported.
os.environ.update(LANGSMITH_TRACING="false", OPENAI_AGENTS_DISABLE_TRACING="1", OTEL_SDK_DISABLED="true")
os.environ.update(CREWAI_DISABLE_TELEMETRY="true", CREWAI_TRACING_ENABLED="false", CREWAI_DISABLE_VERSION_CHECK="true")
os.environ.update(DO_NOT_TRACK="1", PYDANTIC_AI_NO_VERSION_CHECK="1")


def vectors(name: str, file: str = "v1.json") -> Any:
    return json.loads((REPO / "testdata" / name / file).read_text())


def reply(request: BaseHTTPRequestHandler, body: bytes, status: int = 200, length: int | None = None) -> None:
    request.send_response(status)
    request.send_header("Content-Length", str(length or len(body)))
    request.end_headers()
    request.wfile.write(body)


def index(request: BaseHTTPRequestHandler, _: bytes) -> None:
    """A package index that has one wheel, of a module whose answer is 42."""
    wheel, name = io.BytesIO(), "answer-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in {
            "answer.py": "answer = 42",
            "answer-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n",
            "answer-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "answer-1.0.dist-info/RECORD": "",
        }.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    page = f'<a href="/{name}#sha256={hashlib.sha256(wheel.getvalue()).hexdigest()}">{name}</a>'.encode()
    body = {"/simple/answer/": page, f"/{name}": wheel.getvalue()}.get(request.path, b"")
    reply(request, body, 200 if body else 404)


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
    (home / "daemon.toml").write_text(
        f"[grants.crm]\nbase_url='{api}'\nroutes=['GET /of/{{owner}}']\ncallers=['app']\n"
        f"[networks.packages]\npypi='{serve(index)}/simple'\ncallers=['app']"
    )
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
def anyio_backend() -> str:
    return "asyncio"


@pytest.fixture
def client() -> Iterator[brig.Client]:
    with brig.Client() as made:
        yield made
