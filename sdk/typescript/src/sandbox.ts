// What the frameworks' sandbox interfaces share: commands within a session's limits, and the causes of file errors.
import { posix } from "node:path";
import { BrigError, NotFoundError } from "./errors.ts";
import type { Session } from "./session.ts";
import type { Limits, Result, SessionRequest } from "./types.ts";
import { checkOptions, refuse } from "./wire.ts";

/** The application's choices for each session. The default floor is "container". */
export type SandboxOptions = Omit<SessionRequest, "key">;

const known = "owner grants networks image writable snapshot workspace persist minTier limits strict idleMs lifetimeMs".split(" ");

export function terms(options: SandboxOptions): SandboxOptions {
  checkOptions(options, known);
  if ("owner" in options && !options.owner) throw refuse("owner must not be empty: that would give all users the same one");
  return { ...options, minTier: options.minTier || "container" };
}

/** Models write Bash, and an image may lack it. */
export const shell = (command: string, redirect = "") => ["sh", "-c", `exec "$(command -v bash || echo sh)" -c "$1" ${redirect}`, "sh", command];

/** A model may choose the timeout, so it can shorten the session's wall limit and cannot lengthen it. */
export const within = (limits: Limits, timeoutMs?: number): Limits => (timeoutMs ? { wallMs: Math.min(timeoutMs, limits.wallMs ?? Infinity) } : {});

/** As a shell gives it. A command that a limit stopped has failed, whatever it returned. */
export const exitCode = (result: Result) => (result.signal ? 128 + result.signal : result.exitCode || Number(result.status !== "ok"));

/** What a model cannot tell from the output and the exit code. */
export function notes({ status, droppedBytes, hint }: Result): string {
  const said = [status.endsWith("_limit") && `stopped: ${status}`, droppedBytes && `${droppedBytes} bytes of output were dropped`, hint];
  return said.map((note) => (note ? `\n[brig: ${note}]` : "")).join("");
}

export const absolute = (path: string) => posix.resolve("/box", path);

/** As mkdir -p: the daemon refuses to make /box itself. */
export async function makeDir(session: Session, path: string): Promise<void> {
  if (absolute(path) !== "/box") await session.makeDir(absolute(path));
}

export type Cause = "missing" | "denied" | "directory" | "not_directory";

// The daemon gives these one code, and tells them apart in words.
const causes: [string, Cause][] = [
  ["permission denied", "denied"],
  ["read-only file system", "denied"],
  ["is not a regular file", "directory"],
  ["is not a directory", "not_directory"],
];

/** What is wrong with a path. Any other error, such as that of a session that has ended, is thrown again. */
export function cause(error: unknown): Cause {
  if (error instanceof NotFoundError && error.detail.startsWith("the session has no file")) return "missing";
  const found = error instanceof BrigError && error.code === "invalid_request" && causes.find(([words]) => error.detail.endsWith(words));
  if (found) return found[1];
  throw error;
}

/** Follows links, which Session.stat does not. */
export async function test(session: Session, flag: "-e" | "-d", path: string): Promise<boolean> {
  return (await session.run({ argv: ["test", flag, path] })).status === "ok";
}

export function unlessEnded(error: unknown): undefined {
  if (!(error instanceof NotFoundError)) throw error;
}
