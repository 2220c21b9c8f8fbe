import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Duplex } from "./duplex.ts";
import { AtCapacityError, BadReplyError, BrigError, ConnectionLostError, DisabledError, UnreachableError } from "./errors.ts";
import { defaultWaitMs, makeRoom, Turn } from "./line.ts";
import { allowed, PrivateDaemon, type Address } from "./private.ts";
import { Keys } from "./receipts.ts";
import type { CallOptions, Json } from "./types.ts";
import { fromProblem, having, names, reading, refuse } from "./wire.ts";

export interface ConnectionOptions {
  /** The default is BRIG_URL. */
  url?: string;
  /** The default is BRIG_TOKEN. */
  token?: string;
  /** PEM, or a file's name. The default is BRIG_PUBLIC_KEY; without that, the daemon's own word is taken. */
  publicKey?: string;
  /** In place of a URL: start a private daemon with this provider. */
  provider?: string;
  /** The private daemon's configuration file. */
  config?: string;
  /** Hosts that all of the private daemon's runs and sessions may reach, each as HOST[:PORT]. */
  allow?: string[];
  /** False turns off the checking of receipts. The tier is still compared with the floor. */
  verify?: boolean;
  /** How often to try again a daemon that is out of reach. The default is 3. With 0, nothing is ever sent twice. */
  retries?: number;
  /** How long a call waits its turn while the daemon is busy. The default is 30 minutes. */
  capacityWaitMs?: number;
  fetch?: typeof fetch;
}

export const connectionOptions = ["url", "token", "publicKey", "provider", "config", "allow", "verify", "retries", "capacityWaitMs", "fetch"];

const eventStream = "text/event-stream";
const sessions = "/v1/sessions";

export interface Call extends CallOptions {
  method: string;
  path: string;
  owner?: string;
  json?: Json;
  /** A call whose body is a stream is never repeated. A function makes a new stream for each attempt. */
  body?: Uint8Array | AsyncIterable<Uint8Array> | (() => AsyncIterable<Uint8Array>);
  /** Live stdin is left untouched until the daemon asks for it, so its call can be repeated. */
  stdin?: Duplex;
  accept?: string;
}

function pinned(key: string): Keys {
  try {
    return new Keys(key.includes("-----BEGIN") ? key : readFileSync(key, "utf8"));
  } catch (error) {
    throw error instanceof BrigError ? error : refuse("the public key is neither PEM nor a file that can be read");
  }
}

/** fetch has no word for "never sent", so this lists the failures that come before a connection. */
function unsent(cause: Json | undefined): boolean {
  if (cause instanceof AggregateError) return cause.errors.every(unsent);
  const beforeHttp = /^UND_ERR_CONNECT_TIMEOUT$|^ERR_SSL_WRONG_VERSION_NUMBER$|CERT|^UNABLE_TO_VERIFY/;
  return ["connect", "getaddrinfo"].includes(cause?.syscall) || beforeHttp.test(cause?.code) || cause?.message === "bad port";
}

export const cut = (cause?: unknown) =>
  new ConnectionLostError("the daemon's reply was cut short, so the call may have run", { cause });

async function* chunksOf({ body }: Response, signal?: AbortSignal): AsyncGenerator<Uint8Array> {
  try {
    yield* body ?? [];
  } catch (cause) {
    signal?.throwIfAborted();
    throw cut(cause);
  }
}

/** Waits for a stream's first event. Heartbeats begin a stream while its call still waits, so a refusal can come in it. */
async function opened(chunks: AsyncGenerator<Uint8Array>): Promise<AsyncGenerator<Uint8Array>> {
  let start = "";
  for (let next; !start.includes("\n") && !(next = await chunks.next()).done; ) {
    start = (start + Buffer.from(next.value).toString("latin1")).replace(/^(:.*\r?\n|\r?\n)+/, "");
  }
  const whole = (async function* () {
    try {
      yield Buffer.from(start, "latin1");
      yield* chunks;
    } finally {
      await chunks.return(undefined);
    }
  })();
  if (start.startsWith("event: error")) await parseEvents(whole).next(); // which throws it
  return whole;
}

/** The connection to one daemon. */
export class Link {
  readonly pinned: boolean;
  /** A private daemon sees this machine's directories. */
  readonly isPrivate: boolean;
  readonly #start?: () => Promise<Address>;
  readonly #options: ConnectionOptions;
  readonly #address?: Address;
  #private?: PrivateDaemon;
  #keys?: Keys;
  #closed = false;

  /** `start` stands in for a private daemon of the link's own. */
  constructor(options: ConnectionOptions, start?: () => Promise<Address>) {
    this.#options = options;
    this.#start = start;
    this.isPrivate = !!options.provider;
    if (names("allow", options.allow).length && !options.provider) {
      throw refuse("allow needs a provider: a running daemon has its operator's networks, which a request names");
    }
    if (options.provider ? options.url : options.config) {
      throw refuse("give either a url, or a provider with its config: a running daemon has its own");
    }
    if (options.capacityWaitMs !== undefined && !(typeof options.capacityWaitMs === "number" && options.capacityWaitMs >= 0)) {
      throw refuse("capacityWaitMs must be a number: 0 for no waiting, or Infinity for no deadline");
    }
    if (!options.provider) {
      const url = (options.url || process.env.BRIG_URL || "").trim().replace(/\/+$/, "");
      const token = (options.token ?? process.env.BRIG_TOKEN ?? "").trim();
      const key = options.publicKey || process.env.BRIG_PUBLIC_KEY;
      if (!/^https?:\/\/[^@]+$/i.test(url) || !URL.canParse(url)) {
        throw refuse('give a url such as "http://127.0.0.1:7477", set BRIG_URL, or name a provider to run here');
      }
      if (/[^!-~]/.test(token)) throw refuse('the token has a character that no token has: use what "brig token add" printed');
      this.#address = { url, token };
      if (key) this.#keys = pinned(key);
    }
    this.pinned = !!(options.provider || this.#keys);
  }

  async #where(): Promise<Address> {
    if (this.#closed) throw refuse("the client is closed");
    const { provider, config, allow } = this.#options;
    return this.#address ?? this.#start?.() ?? (this.#private ??= new PrivateDaemon(provider!, config, allow)).address;
  }

  /** It is the same for links that are known to be one caller of one daemon. */
  get scope(): unknown {
    return this.#address ? `${this.#address.url} ${this.#address.token}` : this;
  }

  /** Those that a request names, and the one that holds the allowed hosts. */
  networks(named?: string[]): string[] {
    return [...new Set([...names("networks", named), ...(this.#options.allow?.length ? [allowed] : [])])];
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#private?.stop();
  }

  async info({ signal }: CallOptions): Promise<Json> {
    const info = having(await this.json({ method: "GET", path: "/v1/info", signal }), "providers", "public_key");
    if (this.#options.verify !== false && info.public_key) this.#keys ??= new Keys(info.public_key);
    return info;
  }

  /** Undefined where receipts are not to be checked. */
  async keys(options: CallOptions): Promise<Keys | undefined> {
    if (this.#options.verify === false) return undefined;
    const { publicKey } = await this.#where();
    if (publicKey) this.#keys ??= new Keys(publicKey);
    if (!this.#keys) await this.info(options);
    // As on a gateway that has no worker.
    if (!this.#keys) throw new DisabledError("the daemon has no provider that is ready, and no key", { nothingRan: true });
    return this.#keys;
  }

  async #attempt(call: Call, { url, token }: Address): Promise<AsyncGenerator<Uint8Array>> {
    const headers: Record<string, string> = { accept: call.accept ?? "application/json" };
    if (token) headers.authorization = `Bearer ${token}`;
    if (call.json) headers["content-type"] = call.stdin ? "application/vnd.brig.duplex" : "application/json";
    if (call.owner) headers["brig-owner"] = /[^!-~]|^UTF-8''/.test(call.owner) ? `UTF-8''${encodeURIComponent(call.owner)}` : call.owner;
    const { method } = call;
    const { signal, body: given = JSON.stringify(call.json) } = call.stdin?.attempt(JSON.stringify(call.json), call.signal) ?? call;
    const body = typeof given === "function" ? given() : given;
    let reply;
    try {
      // With any other redirect mode, fetch keeps a copy of a streamed body in memory.
      reply = await (this.#options.fetch ?? fetch)(url + call.path, { method, headers, body, signal, duplex: "half", redirect: "error" });
    } catch (error) {
      signal?.throwIfAborted();
      const cause = (error as Json).cause ?? error;
      if (cause instanceof BrigError) throw cause; // the body could not be made
      const why = cause.message || cause.code;
      if ([cause, ...(cause.errors ?? [])].some((each) => ["EMFILE", "ENFILE"].includes(each.code))) {
        throw new AtCapacityError("this process has no descriptor left for a connection", { nothingRan: true, cause });
      }
      if (!unsent(cause)) throw new ConnectionLostError(`the link to ${url} broke, so the call may have run: ${why}`, { cause });
      const hint = 'check the URL, and that "brig serve" is running';
      throw new UnreachableError(`the daemon at ${url} cannot be reached: ${why}`, { hint, nothingRan: true, cause });
    }
    if (reply.status === 200) return call.accept === eventStream ? opened(chunksOf(reply, signal)) : chunksOf(reply, signal);
    const problem = (await reply.json().catch(() => undefined)) as Json | undefined;
    if (problem?.code && problem.detail !== undefined) throw fromProblem(problem);
    throw new BadReplyError(`${url} answered with status ${reply.status}, and not as a brig daemon does`, {
      hint: "check the URL, its scheme, and any proxy on the way",
    });
  }

  /** Tries again only where nothing ran, and waiting may help. */
  async #send(call: Call): Promise<AsyncGenerator<Uint8Array>> {
    const address = await this.#where();
    const { retries = 3, capacityWaitMs = defaultWaitMs } = this.#options;
    const scope = `${address.url} ${address.token}`;
    const turn = new Turn(scope, call.method, call.path, retries > 0 ? capacityWaitMs : 0);
    const isStreamed = typeof call.body === "object" && !(call.body instanceof Uint8Array);
    if (call.path === sessions && call.json?.key) turn.skipAhead();
    try {
      for (let attempt = 0; ; ) {
        await turn.come(call.signal);
        if (this.#closed) throw refuse("the client is closed");
        try {
          const chunks = await this.#attempt(call, address);
          if (call.method === "DELETE" && call.path.replace(/\/[^/]*$/, "") === sessions) makeRoom(scope, sessions);
          return chunks;
        } catch (error) {
          if (!(error instanceof BrigError) || !error.nothingRan || isStreamed) throw error;
          if (error instanceof AtCapacityError) {
            turn.refused(error);
            continue;
          }
          const pause = error instanceof UnreachableError ? 100 * 2 ** Math.min(attempt, 8) : error.retryAfterMs;
          if (attempt++ >= retries || !(pause > 0 && pause < 30_000)) throw error;
          await sleep(pause * (1 + Math.random() / 4), null, { signal: call.signal }).catch(() => call.signal?.throwIfAborted());
        }
      }
    } finally {
      turn.leave();
    }
  }

  /** Leaving the loop early closes the connection. */
  async *chunks(call: Call): AsyncGenerator<Uint8Array> {
    yield* await this.#send(call);
  }

  async bytes(call: Call): Promise<Buffer> {
    const chunks = [];
    for await (const chunk of this.chunks(call)) chunks.push(chunk);
    return Buffer.concat(chunks);
  }

  async json(call: Call): Promise<Json> {
    const data = await this.bytes(call);
    return reading(() => ({ ...JSON.parse(data.toString()) }));
  }

  async *events(call: Call): AsyncGenerator<[string, Json]> {
    try {
      for await (const event of parseEvents(this.chunks({ ...call, accept: eventStream }))) {
        if (event[0] === "ready") call.stdin?.begin();
        else yield event;
      }
    } finally {
      call.stdin?.end();
    }
  }

  /** Asks for events and keeps only the result: their heartbeat stops fetch and proxies from giving up on a long call. */
  async patiently(call: Call): Promise<Json> {
    for await (const [name, data] of this.events(call)) if (name === "result") return data;
    throw cut();
  }
}

/** The result is the last event that it yields. An error event, and an end with neither, are thrown. */
export async function* parseEvents(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<[string, Json]> {
  const decoder = new TextDecoder();
  let [partial, name, data] = ["", "", ""];
  for await (const chunk of chunks) {
    const lines = decoder.decode(chunk, { stream: true }).split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop()!;
    for (const line of lines) {
      if (line.startsWith("event:")) name = line.slice(6).trim();
      else if (line.startsWith("data:")) data += line.slice(5) + "\n";
      else if (line === "" || line === "\r") {
        if (data && ["ready", "stdout", "stderr", "display", "change", "result", "error"].includes(name)) {
          const parsed = reading(() => ({ ...JSON.parse(data) }));
          if (name === "error") throw fromProblem(parsed);
          yield [name, parsed];
          if (name === "result") return;
        }
        name = data = "";
      }
    }
  }
  throw cut();
}
