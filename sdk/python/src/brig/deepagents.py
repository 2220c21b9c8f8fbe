"""A sandbox backend for LangChain's Deep Agents."""

from __future__ import annotations

import errno

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from . import _sandbox
from ._client import Session

# Models write Bash, and an image may lack it.
_SHELL = ["sh", "-c", 'exec "$(command -v bash || echo sh)" -c "$1" 2>&1', "sh"]
_NAMES: dict[int | None, str] = {
    errno.ENOENT: "file_not_found",
    errno.EACCES: "permission_denied",
    errno.EISDIR: "is_directory",
    errno.ENOTDIR: "invalid_path",
}


class BrigSandbox(BaseSandbox):
    """A deep agent's commands and files, in a session that the application opens and closes. It needs python3."""

    def __init__(self, session: Session) -> None:
        self.session, self._limits = session, session.info()["limits"]

    @property
    def id(self) -> str:
        return self.session.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        result = self.session.run(argv=[*_SHELL, command], limits=_sandbox.within(self._limits, timeout))
        output = result.stdout + result.stderr + _sandbox.notes(result)
        return ExecuteResponse(output, _sandbox.exit_code(result), truncated=result.dropped_bytes > 0)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not path.startswith("/"):
            return FileUploadResponse(path, error="invalid_path")
        try:
            with _sandbox.os_errors(path):
                self.session.write_file(_sandbox.absolute(path), content)
        except OSError as error:
            return FileUploadResponse(path, error=_NAMES.get(error.errno, error.strerror))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not path.startswith("/"):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            with _sandbox.os_errors(path):
                return FileDownloadResponse(path, self.session.read_file(_sandbox.absolute(path)))
        except OSError as error:
            return FileDownloadResponse(path, error=_NAMES.get(error.errno, error.strerror))
