export interface ErrorDetails {
  hint?: string;
  nothingRan?: boolean;
  retryAfterMs?: number;
  cause?: unknown;
}

/**
 * What the code did is a result. An error means that brig did not do its job.
 * This is the base of every error, and the class of a code that this release does not know.
 */
export class BrigError extends Error {
  code = "unknown";
  readonly detail: string;
  readonly hint: string;
  /** True only where it is certain that no code started. */
  readonly nothingRan: boolean;
  readonly retryAfterMs: number;

  constructor(detail: string, { hint = "", nothingRan = false, retryAfterMs = 0, cause }: ErrorDetails = {}) {
    super((nothingRan ? "nothing ran: " : "") + detail + (hint && ` (${hint})`), cause ? { cause } : {});
    this.name = new.target.name;
    this.detail = detail;
    this.hint = hint;
    this.nothingRan = nothingRan;
    this.retryAfterMs = retryAfterMs;
  }
}

/** The request is malformed, or above one of the operator's ceilings. */
export class InvalidRequestError extends BrigError {
  override code = "invalid_request";
}

/** The token is missing or unknown. */
export class UnauthenticatedError extends BrigError {
  override code = "unauthenticated";
}

/** This caller may not use what it named. */
export class ForbiddenError extends BrigError {
  override code = "forbidden";
}

/** There is no such session, file, process, problem or exam. */
export class NotFoundError extends BrigError {
  override code = "not_found";
}

/** The wall is weaker than the floor. */
export class InsufficientIsolationError extends BrigError {
  override code = "insufficient_isolation";
}

/** The request, or something in it, is too large. */
export class TooLargeError extends BrigError {
  override code = "too_large";
}

/** No provider can carry the request. */
export class UnsupportedError extends BrigError {
  override code = "unsupported";
}

/** The daemon's queue or sessions are full. */
export class AtCapacityError extends BrigError {
  override code = "at_capacity";
}

/** This caller has reached a quota. The error says which, and when it is renewed. */
export class OverQuotaError extends BrigError {
  override code = "over_quota";
}

/** brig failed. */
export class InternalError extends BrigError {
  override code = "internal";
}

/** No provider is configured, or the daemon is shutting down. */
export class DisabledError extends BrigError {
  override code = "disabled";
}

/** Nothing in the session takes connections on that port. */
export class PortClosedError extends BrigError {
  override code = "port_closed";
}

/** No connection was made, or a private daemon did not start. */
export class UnreachableError extends BrigError {
  override code = "unreachable";
}

/** The connection broke before the reply was whole. The code may have run. */
export class ConnectionLostError extends BrigError {
  override code = "connection_lost";
}

/** The reply is not what a brig daemon sends. */
export class BadReplyError extends BrigError {
  override code = "bad_reply";
}

/** A file has changed in the workspace since the sandbox saw it, so nothing was applied. */
export class ConflictError extends BrigError {
  override code = "conflict";
}

/** A receipt does not bear out the reply. */
export class VerificationError extends BrigError {
  override code = "verification_failed";
}
