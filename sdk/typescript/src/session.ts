import { createHash } from "node:crypto";
import { posix } from "node:path";
import type { Duplex } from "node:stream";
import { bodyOf } from "./content.ts";
import { copyIn, copyOut } from "./copy.ts";
import { UnsupportedError, VerificationError } from "./errors.ts";
import { Handle } from "./handle.ts";
import type { Call, Link } from "./link.ts";
import { sessionInfo } from "./oversight.ts";
import { dial, forward } from "./ports.ts";
import { checkRequest, compare, env, type Fields } from "./receipts.ts";
import { run, sending, stream, type Run } from "./run.ts";
import { checkSnapshot, type Snapshots } from "./snapshots.ts";
import type * as t from "./types.ts";
import { watch } from "./watch.ts";
import * as wire from "./wire.ts";

const plain = (path: string) => posix.resolve("/box", path);
const file = (path: string, kind = "files") => `/${kind}/${path === "." ? "" : wire.segment(path)}`;
const fileInfo = (entry: t.Json) => ({ ...entry, name: wire.name(entry, "name") }) as t.FileInfo;

/** @internal */
export interface Daemon {
  link: Link;
  snapshots: Snapshots;
}

/** @internal */
export async function open(daemon: Daemon, json: t.Json, { signal }: t.CallOptions): Promise<Session> {
  await daemon.link.keys({ signal });
  return new Session(daemon, await daemon.link.json({ method: "POST", path: "/v1/sessions", json, signal }), json);
}

/** @internal Opens all of the sessions or none, from a snapshot that is removed then, or if lent when they end. */
export async function openFrom(daemon: Daemon, snapshot: t.Snapshot, json: t.Json, how: t.CallOptions & { count: number; lend: boolean }): Promise<Session[]> {
  const opened: Session[] = [];
  try {
    while (opened.length < how.count) {
      opened.push(await open(daemon, { ...json, snapshot: snapshot.id }, how));
      if (how.lend) daemon.snapshots.lend(snapshot, opened.at(-1)!.id);
    }
    return opened;
  } catch (error) {
    await Promise.allSettled(opened.map((session) => session.close()));
    throw error;
  } finally {
    await daemon.snapshots.discard(snapshot);
  }
}

/** A sandbox that keeps its files and variables. Earlier code can affect later code. A path is relative to /box, or absolute. */
export class Session {
  readonly id: string;
  readonly tier: t.Tier;
  readonly #link: Link;
  readonly #daemon: Daemon;
  /** The session as it was found. */
  readonly #found: t.Json;
  readonly #strict?: boolean;
  readonly #owner?: string;
  readonly #floor?: t.Tier;
  /** How long the chain is known to be. A receipt from before that is a replay. */
  #length = 0;

  /** @internal */
  constructor(daemon: Daemon, info: t.Json, { owner, min_tier: floor, strict }: t.Json) {
    wire.checkTier(wire.having(info, "id", "tier").tier, floor);
    this.id = info.id;
    this.tier = info.tier;
    this.#link = daemon.link;
    this.#daemon = daemon;
    this.#found = info;
    this.#strict = strict;
    this.#owner = owner;
    this.#floor = floor;
  }

  #call(method: string, tail: string, { signal }: t.CallOptions): Call {
    return { method, path: `/v1/sessions/${wire.segment(this.id)}${tail}`, owner: this.#owner, signal };
  }

  #place(record: t.Json, earliest: number): void {
    compare("session", { id: [this.id, record.session?.id], owner: [this.#owner, record.owner] });
    if (record.session.sequence < earliest) throw new VerificationError("the receipt is of an earlier call");
    if (record.sandbox) wire.checkTier(record.sandbox.tier, this.tier);
    // Closing again returns the same receipt.
    this.#length = Math.max(this.#length, record.session.sequence + (record.kind === "close" ? 0 : 1));
  }

  async #signed(call: Call, kind: string, check?: (record: t.Json, reply: t.Json) => void): Promise<t.Json> {
    const earliest = this.#length;
    const keys = await this.#link.keys(call);
    const reply = wire.having(await this.#link.json(call), "receipt");
    const record = keys?.open(reply.receipt);
    if (record) {
      compare("call", { kind: [kind, record.kind], error: [undefined, record.error] });
      check?.(record, reply);
      this.#place(record, earliest);
    }
    return reply;
  }

  #run(request: t.Request, options: t.CallOptions): Run {
    if (request.workspace != null) throw wire.refuse("a session's workspace is fixed when it is opened: give it to openSession");
    const earliest = this.#length;
    const call = { ...this.#call("POST", "/runs", options), ...sending(request) };
    return { call, floor: this.#floor, place: (record) => this.#place(record, earliest) };
  }

  /** Runs a cell in a kept interpreter, or a program beside it. */
  async run(request: t.CellRequest, options: t.CallOptions = {}): Promise<t.Result> {
    return run(this.#link, this.#run(request, options));
  }

  /** Yields output and displays as they come, and the result last. Leaving the loop interrupts the cell. */
  async *stream(request: t.CellRequest, options: t.CallOptions = {}): AsyncGenerator<t.Event> {
    yield* stream(this.#link, this.#run(request, options));
  }

  async info(options: t.CallOptions = {}): Promise<t.SessionInfo> {
    return sessionInfo(await this.#link.json(this.#call("GET", "", options)));
  }

  /** How /box differs from the workspace or snapshot that the session started with. */
  async changes(options: t.CallOptions = {}): Promise<t.FileChange[]> {
    return (await this.run({ changes: true }, options)).changes;
  }

  /** Saves as much as the provider can, and nothing if that is less than `minKept`. The session goes on. */
  async snapshot(request: t.SnapshotRequest = {}, options: t.CallOptions = {}): Promise<t.Snapshot> {
    wire.checkOptions(request, ["minKept", "name"]);
    const json = { min_kept: request.minKept, name: request.name };
    const made = await this.#signed({ ...this.#call("POST", "/snapshots", options), json }, "snapshot", checkSnapshot);
    if (json.min_kept === "memory" && made.kept !== "memory") throw new VerificationError("the snapshot keeps less than minKept");
    return made as t.Snapshot;
  }

  /** A new session in this one's state, with its owner, grants, networks and limits, and at least its tier. */
  async fork(request: t.ForkRequest = {}, options: t.CallOptions = {}): Promise<Session> {
    return (await this.forks(1, request, options))[0];
  }

  /** So many forks of one snapshot, or after an error none. */
  async forks(count: number, request: t.ForkRequest = {}, options: t.CallOptions = {}): Promise<Session[]> {
    wire.checkOptions(request, ["minKept", "persist", "idleMs", "lifetimeMs"]);
    if (!(Number.isInteger(count) && count >= 1)) throw wire.refuse("the number of forks must be at least 1");
    const { minKept, ...tenure } = request;
    const { grants, networks } = await this.info(options);
    const json = wire.request({ ...tenure, grants, networks, owner: this.#owner, strict: this.#strict, minTier: this.tier }, this.#floor);
    const forks = await openFrom(this.#daemon, await this.snapshot({ minKept }, options), json, { ...options, count, lend: !!json.persist });
    if (minKept !== "memory" || forks.every((fork) => fork.#found.restored === "memory")) return forks;
    await Promise.all(forks.map((fork) => fork.close()));
    throw new UnsupportedError("the fork got the files and not the memory", { hint: "leave out minKept to accept that" });
  }

  /** Saves the session and destroys its sandbox. Its next call resumes it. */
  async pause(options: t.CallOptions = {}): Promise<t.SessionInfo> {
    return sessionInfo(await this.#link.json(this.#call("POST", "/pause", options)));
  }

  /** Makes the session end so long from now, within the operator's ceiling. */
  async setLifetime(lifetimeMs: number, options: t.CallOptions = {}): Promise<t.SessionInfo> {
    if (!(Number.isFinite(lifetimeMs) && lifetimeMs > 0)) throw wire.refuse("lifetimeMs must be a number above zero");
    return sessionInfo(await this.#link.json({ ...this.#call("PUT", "/lifetime", options), json: { lifetime_ms: Math.ceil(lifetimeMs) } }));
  }

  /** Ends an interpreter, even in the middle of a cell, and says how the next of its name starts. */
  async reset(next: string | t.Interpreter, options: t.CallOptions = {}): Promise<void> {
    const json: t.Interpreter = typeof next === "string" ? { name: next } : structuredClone(next);
    await this.#signed({ ...this.#call("POST", "/interpreters", options), json }, "reset", ({ request = {} }) =>
      compare("interpreter", { name: [json.name, request.interpreter], cwd: [json.cwd, request.cwd], env: [env(json.env), request.env_sha256] }),
    );
  }

  async #change(call: Call, kind: string, path: string, more?: (record: t.Json) => Fields): Promise<void> {
    await this.#signed(call, kind, (record) =>
      wire.reading(() => compare("file", { path: [plain(path), plain(wire.name(record.file))], ...more?.(record) }), VerificationError),
    );
  }

  /** Creates or replaces a file, and makes its directories. */
  async writeFile(path: string, content: t.Content, options: t.CallOptions & { executable?: boolean } = {}): Promise<void> {
    const [sent, executable] = [createHash("sha256"), !!options.executable];
    const call = { ...this.#call("PUT", file(path) + (executable ? "?executable=true" : ""), options), body: bodyOf(content, sent) };
    await this.#change(call, "write", path, ({ file }) => ({ content: [sent.digest("hex"), file.sha256], executable: [executable, file.executable] }));
  }

  async readFile(path: string, options: t.CallOptions = {}): Promise<Buffer> {
    return this.#link.bytes(this.#call("GET", `${file(path)}?type=file`, options));
  }

  async *streamFile(path: string, options: t.CallOptions = {}): AsyncGenerator<Uint8Array> {
    yield* this.#link.chunks(this.#call("GET", `${file(path)}?type=file`, options));
  }

  async listFiles(path = ".", options: t.CallOptions = {}): Promise<t.FileInfo[]> {
    const { entries } = wire.having(await this.#link.json(this.#call("GET", `${file(path)}?type=directory`, options)), "entries");
    return (entries ?? []).map(fileInfo);
  }

  /** Describes a file, a directory, or a link itself. */
  async stat(path: string, options: t.CallOptions = {}): Promise<t.FileInfo> {
    return fileInfo(wire.having(await this.#link.json(this.#call("GET", file(path, "stat"), options)), "type"));
  }

  /** Makes a directory, and its parents. */
  async makeDir(path: string, options: t.CallOptions = {}): Promise<void> {
    await this.#change(this.#call("PUT", file(path, "directories"), options), "mkdir", path);
  }

  /** Renames a file or a directory, and makes the new name's parents. */
  async move(path: string, to: string, options: t.CallOptions = {}): Promise<void> {
    const call = this.#call("POST", `${file(path, "moves")}?to=${wire.segment(to)}`, options);
    await this.#change(call, "move", path, ({ detail }) => ({ "new path": [plain(to), plain(wire.name(detail, "to"))] }));
  }

  /** Deletes a file, or a directory with all that it holds. */
  async remove(path: string, options: t.CallOptions = {}): Promise<void> {
    await this.#change(this.#call("DELETE", file(path), options), "remove", path);
  }

  /** Copies what a local directory holds into `path`. Links are not followed: see the result's `skipped`. */
  copyIn(source: string, path = ".", options: t.CopyOptions = {}): Promise<t.Copied> {
    return copyIn(this, source, path, options);
  }

  /** Copies what `path` holds into a local directory, replacing files. See the result's `skipped`. */
  copyOut(path: string, target: string, options: t.CopyOutOptions = {}): Promise<t.Copied> {
    return copyOut(this, path, target, options);
  }

  /** Starts a program in the background. */
  async start(request: t.StartRequest, options: t.CallOptions = {}): Promise<t.Process> {
    const json = wire.request(request);
    const reply = await this.#signed({ ...this.#call("POST", "/processes", options), json }, "start", (record, { id }) => {
      checkRequest(record, json);
      compare("process", { id: [id, record.process] });
    });
    return wire.camel(reply);
  }

  /** Starts an interactive program in the background, and attaches to it. */
  async spawn(request: t.Request, options: t.CallOptions = {}): Promise<Handle> {
    return this.attach((await this.start({ ...request, interactive: true }, options)).id, options);
  }

  /** Both ends of a background program. Aborting lets go of the program, which runs on. */
  attach(id: number, options: t.CallOptions = {}): Handle {
    const call = (verb: string) => this.#call("POST", `/processes/${Number(id)}/${verb}`, options);
    return new Handle(this.#link, id, call, (signal, more) => this.signal(id, signal, more));
  }

  async processes(options: t.CallOptions = {}): Promise<t.Process[]> {
    return (wire.having(await this.#link.json(this.#call("GET", "/processes", options)), "processes").processes ?? []).map(wire.camel);
  }

  /** A background program's state, and its output since the last read. */
  async readProcess(id: number, options: t.CallOptions = {}): Promise<t.Process> {
    return wire.camel(wire.having(await this.#link.json(this.#call("POST", `/processes/${Number(id)}/read`, options)), "running"));
  }

  /** Sends a signal, by its Linux number. */
  async signal(id: number, signal: number, options: t.CallOptions = {}): Promise<void> {
    await this.#signed({ ...this.#call("POST", `/processes/${Number(id)}/signal`, options), json: { signal } }, "signal", (record) =>
      compare("signal", { process: [id, record.process], number: [signal, record.signal] }),
    );
  }

  /** Follows a directory from now on, and if `recursive`, all beneath it. */
  async watch(path = ".", options: t.CallOptions & { recursive?: boolean } = {}): Promise<t.Watcher> {
    return watch(this.#link, this.#call("GET", `${file(path, "watch")}?recursive=${!!options.recursive}`, options));
  }

  /** Connects to a TCP port on the sandbox's loopback. end() closes one direction, and destroy() both. */
  async dial(port: number, options: t.CallOptions = {}): Promise<Duplex> {
    return dial(this.#link, { ...this.#call("POST", "/connections", options), json: { port } });
  }

  /** Listens here for connections to a port, until it is closed. By default that is a free port on 127.0.0.1. */
  async forward(port: number, local: { port?: number; host?: string } = {}): Promise<t.Forwarder> {
    wire.checkOptions(local, ["port", "host"]);
    return forward(() => this.dial(port), local.port ?? 0, local.host || "127.0.0.1");
  }

  /** A URL by which a browser reaches the HTTP server on a port, by default for an hour. */
  async link(port: number, request: { lifetimeMs?: number } = {}, options: t.CallOptions = {}): Promise<t.PortLink> {
    wire.checkOptions(request, ["lifetimeMs"]);
    const json = { port, lifetime_ms: Math.ceil(request.lifetimeMs ?? 0) };
    return wire.having(await this.#link.json({ ...this.#call("POST", "/links", options), json }), "url", "expires", "origin") as t.PortLink;
  }

  /** The chain so far. */
  async receipts(options: t.CallOptions = {}): Promise<t.Receipt[]> {
    const earliest = this.#length;
    const receipts = wire.having(await this.#link.json(this.#call("GET", "/receipts", options)), "receipts").receipts ?? [];
    const records = (await this.#link.keys(options))?.verifyChain(receipts, { closed: false });
    if (records && records.length < earliest) throw new VerificationError("the chain lacks calls that this client made");
    if (records?.length) this.#place(records.at(-1)!, 0);
    return receipts;
  }

  /** Destroys the sandbox, and returns the receipt that ends the chain. */
  async close(options: t.CallOptions = {}): Promise<t.Receipt> {
    const { receipt } = await this.#signed(this.#call("DELETE", "", options), "close");
    await this.#daemon.snapshots.takeBack(this.id);
    return receipt;
  }

  /** A session with `persist` outlasts the block. Only close() ends it. */
  async [Symbol.asyncDispose](): Promise<void> {
    if (!this.#found.persist) await this.close();
  }
}
