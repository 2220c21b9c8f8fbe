import { createHash, type Hash } from "node:crypto";
import { posix } from "node:path";
import { VerificationError } from "./errors.ts";
import type { Call, Link } from "./link.ts";
import { checkRequest, compare } from "./receipts.ts";
import { run, stream, type Run } from "./run.ts";
import type { CallOptions, Event, FileInfo, Json, Process, Receipt, Request, Result, Tier } from "./types.ts";
import * as wire from "./wire.ts";

/** Text, bytes, a Blob, or a stream such as `createReadStream(name)`. */
export type Content = string | Uint8Array | Blob | AsyncIterable<Uint8Array | string>;

export async function* chunksOf(content: Content, hash?: Hash): AsyncGenerator<Uint8Array> {
  const whole = typeof content === "string" || content instanceof Uint8Array;
  for await (const piece of whole ? [content] : content instanceof Blob ? content.stream() : content) {
    const chunk = typeof piece === "string" ? Buffer.from(piece) : piece;
    hash?.update(chunk);
    if (chunk.length) yield chunk;
  }
}

const plain = (path: string) => posix.resolve("/box", path);
const file = (path: string) => `/files/${path === "." ? "" : wire.segment(path)}`;

/** A sandbox that keeps its files and variables. Earlier code can affect later code. Paths are relative to /box. */
export class Session {
  readonly id: string;
  readonly tier: Tier;
  readonly #link: Link;
  readonly #owner?: string;
  readonly #floor?: Tier;
  /** How long the chain is known to be. A receipt from before that is a replay. */
  #length = 0;

  /** @internal */
  constructor(link: Link, info: Json, owner?: string, floor?: Tier) {
    wire.checkTier(wire.having(info, "id", "tier").tier, floor);
    this.id = info.id;
    this.tier = info.tier;
    this.#link = link;
    this.#owner = owner;
    this.#floor = floor;
  }

  #call(method: string, tail: string, { signal }: CallOptions): Call {
    return { method, path: `/v1/sessions/${wire.segment(this.id)}${tail}`, owner: this.#owner, signal };
  }

  #place(record: Json, earliest: number): void {
    compare("session", { id: [this.id, record.session?.id], owner: [this.#owner, record.owner] });
    if (record.session.sequence < earliest) throw new VerificationError("the receipt is of an earlier call");
    if (record.sandbox) wire.checkTier(record.sandbox.tier, this.tier);
    // Closing again returns the same receipt.
    this.#length = Math.max(this.#length, record.session.sequence + (record.kind === "close" ? 0 : 1));
  }

  async #signed(call: Call, kind: string, check?: (record: Json, reply: Json) => void): Promise<Json> {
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

  #run(request: Request, options: CallOptions): Run {
    const earliest = this.#length;
    const call = { ...this.#call("POST", "/runs", options), json: wire.request(request) };
    return { call, floor: this.#floor, place: (record) => this.#place(record, earliest) };
  }

  /** Runs a cell in a kept interpreter, or a program beside it. */
  async run(request: Request, options: CallOptions = {}): Promise<Result> {
    return run(this.#link, this.#run(request, options));
  }

  /** Yields output and displays as they come, and the result last. Leaving the loop interrupts the cell. */
  async *stream(request: Request, options: CallOptions = {}): AsyncGenerator<Event> {
    yield* stream(this.#link, this.#run(request, options));
  }

  async writeFile(path: string, content: Content, options: CallOptions = {}): Promise<void> {
    const sent = createHash("sha256");
    await this.#signed({ ...this.#call("PUT", file(path), options), body: chunksOf(content, sent) }, "write", (record) =>
      compare("file", { path: [plain(path), plain(record.file.path)], content: [sent.digest("hex"), record.file.sha256] }),
    );
  }

  async readFile(path: string, options: CallOptions = {}): Promise<Buffer> {
    return this.#link.bytes(this.#call("GET", `${file(path)}?type=file`, options));
  }

  async *streamFile(path: string, options: CallOptions = {}): AsyncGenerator<Uint8Array> {
    yield* this.#link.chunks(this.#call("GET", `${file(path)}?type=file`, options));
  }

  async listFiles(path = ".", options: CallOptions = {}): Promise<FileInfo[]> {
    return wire.having(await this.#link.json(this.#call("GET", `${file(path)}?type=directory`, options)), "entries").entries ?? [];
  }

  /** Deletes a file, or a directory with all that it holds. */
  async remove(path: string, options: CallOptions = {}): Promise<void> {
    await this.#signed(this.#call("DELETE", file(path), options), "remove", (record) =>
      compare("file", { path: [plain(path), plain(record.file.path)] }),
    );
  }

  /** Starts a program in the background. */
  async start(request: Request, options: CallOptions = {}): Promise<Process> {
    const json = wire.request(request);
    const reply = await this.#signed({ ...this.#call("POST", "/processes", options), json }, "start", (record, { id }) => {
      checkRequest(record, json);
      compare("process", { id: [id, record.process] });
    });
    return wire.camel(reply);
  }

  async processes(options: CallOptions = {}): Promise<Process[]> {
    return (wire.having(await this.#link.json(this.#call("GET", "/processes", options)), "processes").processes ?? []).map(wire.camel);
  }

  /** A background program's state, and its output since the last read. */
  async readProcess(id: number, options: CallOptions = {}): Promise<Process> {
    return wire.camel(wire.having(await this.#link.json(this.#call("POST", `/processes/${Number(id)}/read`, options)), "running"));
  }

  /** Sends a signal, by its Linux number. */
  async signal(id: number, signal: number, options: CallOptions = {}): Promise<void> {
    await this.#signed({ ...this.#call("POST", `/processes/${Number(id)}/signal`, options), json: { signal } }, "signal", (record) =>
      compare("signal", { process: [id, record.process], number: [signal, record.signal] }),
    );
  }

  /** The chain so far. */
  async receipts(options: CallOptions = {}): Promise<Receipt[]> {
    const earliest = this.#length;
    const receipts = wire.having(await this.#link.json(this.#call("GET", "/receipts", options)), "receipts").receipts ?? [];
    const records = (await this.#link.keys(options))?.verifyChain(receipts, { closed: false });
    if (records && records.length < earliest) throw new VerificationError("the chain lacks calls that this client made");
    if (records?.length) this.#place(records.at(-1)!, 0);
    return receipts;
  }

  /** Destroys the sandbox, and returns the receipt that ends the chain. */
  async close(options: CallOptions = {}): Promise<Receipt> {
    return (await this.#signed(this.#call("DELETE", "", options), "close")).receipt;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }
}
