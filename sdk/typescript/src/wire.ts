import { isUtf8 } from "node:buffer";
import * as errors from "./errors.ts";
import type { Display, FileChange, Info, InputFile, Json, Output, Request, Result, Submission, Tier } from "./types.ts";

const byCode = new Map([
  ["invalid_request", errors.InvalidRequestError],
  ["unauthenticated", errors.UnauthenticatedError],
  ["forbidden", errors.ForbiddenError],
  ["not_found", errors.NotFoundError],
  ["insufficient_isolation", errors.InsufficientIsolationError],
  ["too_large", errors.TooLargeError],
  ["unsupported", errors.UnsupportedError],
  ["at_capacity", errors.AtCapacityError],
  ["over_quota", errors.OverQuotaError],
  ["internal", errors.InternalError],
  ["disabled", errors.DisabledError],
  ["port_closed", errors.PortClosedError],
  ["conflict", errors.ConflictError],
]);

export function fromProblem(problem: Json): errors.BrigError {
  if (typeof problem?.code !== "string") throw new errors.BadReplyError("the error is not one that a brig daemon sends");
  const error = new (byCode.get(problem.code) ?? errors.BrigError)(String(problem.detail), {
    hint: problem.hint,
    nothingRan: problem.ran === false,
    retryAfterMs: problem.retry_after_ms,
  });
  error.code = problem.code;
  return error;
}

export const refuse = (detail: string) => new errors.InvalidRequestError(detail, { nothingRan: true });

/** Turns what a document of the wrong shape throws into one of brig's errors. */
export function reading<T>(read: () => T, Kind: typeof errors.BrigError = errors.BadReplyError): T {
  try {
    return read();
  } catch (cause) {
    if (cause instanceof errors.BrigError) throw cause;
    throw new Kind(`the reply is not what a brig daemon sends: ${String(cause).slice(0, 200)}`, { cause });
  }
}

/** Requires members of a reply, so that `{}` is never a success. */
export function having(reply: Json, ...names: string[]): Json {
  const missing = names.find((name) => reply?.[name] === undefined);
  if (missing) throw new errors.BadReplyError(`the reply is not what a brig daemon sends: it has no ${missing}`);
  return reply;
}

const tiers = ["none", "process", "container", "kernel", "vm"];

/** An unknown tier is below every floor. */
export const rank = (tier?: string) => Math.max(0, tiers.indexOf(tier ?? ""));

export function highest(...floors: (string | undefined)[]): Tier | undefined {
  const names = floors.flatMap((floor) => (floor ? [String(floor).toLowerCase()] : []));
  const unknown = names.find((name) => !tiers.includes(name));
  if (unknown) throw refuse(`unknown tier "${unknown}": use process, container, kernel or vm`);
  return names.sort((a, b) => rank(b) - rank(a))[0] as Tier | undefined;
}

/** Makes no claim that nothing ran: a daemon that ignored the floor may have run anything. */
export function checkTier(tier: string, floor?: string): void {
  if (rank(tier) < rank(floor)) {
    throw new errors.InsufficientIsolationError(`the daemon answered with the tier "${tier}", below the floor "${floor}"`);
  }
}

/** A misspelt option is an error, because it may have been a floor. */
export function checkOptions(options: object, known: string[]): void {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown) throw refuse(`unknown option "${unknown}": use ${known.join(", ")}`);
}

export const decode = (text?: string) => Buffer.from(text ?? "", "base64");
export const encode = (data: string | Uint8Array) => Buffer.from(data).toString("base64");
export const content = (item: Json, text = "text", exact = "base64") =>
  item[exact] ? decode(item[exact]) : Buffer.from(item[text] ?? "");

/** Each byte of a name that is not UTF-8 stands as one of these lone surrogates, so that the name can be used again. */
const stray = /([\udc80-\udcff])/gu;

export const exact = (name: string) =>
  Buffer.concat(name.split(stray).map((part, i) => (i % 2 ? Buffer.of(part.charCodeAt(0) - 0xdc00) : Buffer.from(part))));

export const name = (item: Json, key = "path"): string => (item[`${key}_base64`] ? inexact(decode(item[`${key}_base64`])) : item[key]);

export function inexact(bytes: Buffer): string {
  let text = "";
  for (let at = 0; at < bytes.length; ) {
    const size = [1, 2, 3, 4].find((size) => isUtf8(bytes.subarray(at, at + size)));
    text += size ? bytes.toString("utf8", at, at + size) : String.fromCharCode(0xdc00 + bytes[at]);
    at += size ?? 1;
  }
  return text;
}

const named = (path: string) => (typeof path === "string" && path.search(stray) >= 0 ? { path_base64: encode(exact(path)) } : { path });

/** One segment of a URL's path. fetch would resolve "." and "..", however they were escaped. */
export function segment(name: string): string {
  if (!name || name === "." || name === "..") throw refuse(`"${name}" is not a name, or a path inside /box`);
  return exact(name).toString("latin1").replace(/[^\w.~-]/g, (byte) => "%" + Buffer.from(byte, "latin1").toString("hex").toUpperCase());
}

const renamed = (from: object, rename: (name: string) => string): Json =>
  Object.fromEntries(Object.entries(from).map(([name, value]) => [rename(name), value]));
const snake = (from: object) => renamed(from, (name) => name.replace(/[A-Z]/g, (c) => "_" + c.toLowerCase()));
export const camel = <T = Json>(from?: object) =>
  renamed(from ?? {}, (name) => name.replace(/_([a-z])/g, (_, c: string) => c.toUpperCase())) as T;

export const isWhole = (content: unknown) => typeof content === "string" || content instanceof Uint8Array;

export function names(option: string, given?: string[]): string[] {
  if (!Array.isArray(given ?? []) || given?.some((name) => typeof name !== "string")) throw refuse(`${option} must be a list of names`);
  return given ?? [];
}

const sentFile = ({ path, content, ...file }: InputFile) => ({ ...named(path), ...snake(file), base64: encode(content) });
export const sentChange = ({ file, ...change }: FileChange): Json => ({ ...snake(change), file: sentFile(file) });

/** Returns a copy, so that what is verified is what was sent. The daemon refuses a field that it does not know. */
export function request(options: Partial<Request> & Pick<Submission, "sources" | "outputs">, floor?: Tier): Json {
  const { files, sources, outputs, stdin, limits, snapshot, ...rest } = options;
  const body = snake(rest);
  body.snapshot = (snapshot as Json | undefined)?.id ?? snapshot;
  body.min_tier = highest(body.min_tier, options.minTier, floor);
  body.limits = limits && snake(limits);
  if (stdin != null && !isWhole(stdin)) throw refuse("only a run takes live stdin: give text or bytes, or write to a command from spawn");
  if (stdin instanceof Uint8Array) body.stdin_base64 = encode(stdin);
  else body.stdin = stdin;
  for (const [name, given] of Object.entries({ files, sources, outputs })) {
    const list = Array.isArray(given) ? given : Object.entries(given ?? {}).map(([path, content]) => ({ path, content }));
    if (list.length) body[name] = list.map(sentFile);
  }
  if (Array.isArray(body.collect)) body.collect = body.collect.map((glob) => glob.replace(stray, (byte: string) => "\\x" + exact(byte).toString("hex")));
  return JSON.parse(JSON.stringify(body));
}

export function output(type: Output["type"], item: Json): Output {
  const data = reading(() => content(item));
  return { type, data, text: data.toString() };
}

export const display = (item: Json): Display => ({ mime: item.mime, text: item.text ?? "", data: decode(item.base64) });

const file = (f: Json) => ({ path: name(f), content: content(f), executable: f.executable ?? false });

export function info(raw: Json): Info {
  const all = camel<Info>(raw);
  return {
    ...all,
    providers: (all.providers ?? []).map((p) => ({ ...p, images: !!p.images, writable: !!p.writable })),
    grants: all.grants ?? [],
    networks: all.networks ?? [],
    images: (all.images ?? []).map((image) => ({ ...image, packages: image.packages ?? {} })),
    packages: all.packages ?? {},
    checkpoints: all.checkpoints ?? [],
    defaultLimits: camel(all.defaultLimits),
    maxLimits: camel(all.maxLimits),
  };
}

export function result(raw: Json): Result {
  having(raw, "status", "exit_code", "stdout", "stderr", "tier", "fresh", "record_sha256");
  return reading(() => ({
    status: raw.status,
    exitCode: raw.exit_code,
    signal: raw.signal ?? 0,
    stdout: raw.stdout,
    stderr: raw.stderr,
    stdoutBytes: content(raw, "stdout", "stdout_base64"),
    stderrBytes: content(raw, "stderr", "stderr_base64"),
    droppedBytes: raw.dropped_bytes ?? 0,
    compileOutput: raw.compile_output ?? "",
    value: raw.value ?? "",
    error: raw.error ?? undefined,
    displays: (raw.displays ?? []).map(display),
    tier: raw.tier,
    provider: raw.provider,
    fresh: raw.fresh,
    warm: raw.warm ?? false,
    usage: camel<Result["usage"]>(raw.usage),
    enforced: raw.enforced ?? {},
    limitsHit: raw.limits_hit ?? [],
    files: (raw.files ?? []).map(file),
    filesOmitted: raw.files_omitted ?? false,
    calls: raw.calls ?? [],
    connections: (raw.connections ?? []).map(camel),
    packages: raw.packages ?? [],
    hint: raw.hint ?? "",
    changes: (raw.changes ?? []).map((c: Json) => ({ link: false, beforeSha256: "", conflict: false, ...camel(c), file: file(c.file) })),
    recordSha256: raw.record_sha256,
    receipt: raw.receipt,
    raw,
  }));
}
