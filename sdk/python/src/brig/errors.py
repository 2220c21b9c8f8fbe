"""What the code did is a result. An error means that brig did not do its job."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


class BrigError(Exception):
    """The base of every error, and the class of a code that this release does not know.

    `nothing_ran` is true only where it is certain that no code started. `retry_after` is in seconds.
    """

    code = "unknown"

    def __init__(self, detail: str, *, hint: str = "", nothing_ran: bool = False, retry_after: float = 0) -> None:
        super().__init__(detail)
        self.detail, self.hint, self.nothing_ran, self.retry_after = detail, hint, nothing_ran, retry_after

    def __str__(self) -> str:
        return ("nothing ran: " if self.nothing_ran else "") + self.detail + (f" ({self.hint})" if self.hint else "")


class InvalidRequestError(BrigError):
    """The request is malformed, or above one of the operator's ceilings."""

    code = "invalid_request"


class UnauthenticatedError(BrigError):
    """The token is missing or unknown."""

    code = "unauthenticated"


class ForbiddenError(BrigError):
    """This caller may not use what it named."""

    code = "forbidden"


class NotFoundError(BrigError):
    """There is no such session, file, process, problem or exam."""

    code = "not_found"


class InsufficientIsolationError(BrigError):
    """The wall is weaker than the floor."""

    code = "insufficient_isolation"


class TooLargeError(BrigError):
    """The request, or something in it, is too large."""

    code = "too_large"


class UnsupportedError(BrigError):
    """No provider can carry the request."""

    code = "unsupported"


class AtCapacityError(BrigError):
    """The daemon's queue or sessions are full."""

    code = "at_capacity"


class OverQuotaError(BrigError):
    """This caller has reached a quota. The error says which, and when it is renewed."""

    code = "over_quota"


class InternalError(BrigError):
    """brig failed."""

    code = "internal"


class DisabledError(BrigError):
    """No provider is configured, or the daemon is shutting down."""

    code = "disabled"


class PortClosedError(BrigError):
    """Nothing in the session takes connections on that port."""

    code = "port_closed"


class UnreachableError(BrigError):
    """No connection was made, or a private daemon did not start."""

    code = "unreachable"


class ConnectionLostError(BrigError):
    """The connection broke or timed out before the reply was whole. The code may have run."""

    code = "connection_lost"


class BadReplyError(BrigError):
    """The reply is not what a brig daemon sends."""

    code = "bad_reply"


class VerificationError(BrigError):
    """A receipt does not bear out the reply."""

    code = "verification_failed"


class ConflictError(BrigError):
    """A file has changed in the workspace since the sandbox saw it, so nothing was applied."""

    code = "conflict"


_BY_CODE = {kind.code: kind for kind in BrigError.__subclasses__()}


def _from_problem(problem: Mapping[str, Any]) -> BrigError:
    error = _BY_CODE.get(problem["code"], BrigError)(
        str(problem["detail"]),
        hint=str(problem.get("hint", "")),
        nothing_ran=problem.get("ran") is False,
        retry_after=problem.get("retry_after_ms", 0) / 1000,
    )
    error.code = problem["code"]
    return error
