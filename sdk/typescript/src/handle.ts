import { bodyOf } from "./content.ts";
import type { Call, Link } from "./link.ts";
import type { CallOptions, Json, Output, Process } from "./types.ts";
import * as wire from "./wire.ts";

const keptBytes = 1 << 20;

/** The end of a stream. */
class Tail {
  #chunks: Uint8Array[] = [];
  #size = 0;
  #untrimmed = 0;

  get dropped(): number {
    return Math.max(0, this.#size - keptBytes);
  }

  add(chunk: Uint8Array): void {
    this.#chunks.push(chunk);
    this.#size += chunk.length;
    if ((this.#untrimmed += chunk.length) > keptBytes) [this.#chunks, this.#untrimmed] = [[this.bytes()], 0];
  }

  bytes(): Buffer {
    return Buffer.concat(this.#chunks).subarray(-keptBytes);
  }
}

/** Both ends of a background command. As with a pipe, it waits while its output is unread, so read while you write. */
export class Handle {
  readonly id: number;
  /** Sends a signal, by its Linux number. */
  readonly signal: (signal: number, options?: CallOptions) => Promise<void>;
  readonly #link: Link;
  readonly #call: (verb: string) => Call;
  #written: Promise<unknown> = Promise.resolve();
  #following?: { events: AsyncGenerator<[string, Json]>; abort: AbortController };
  #ended?: Process;

  /** @internal */
  constructor(link: Link, id: number, call: (verb: string) => Call, signal: Handle["signal"]) {
    this.id = id;
    this.signal = signal;
    this.#link = link;
    this.#call = call;
  }

  async #input(verb: string, data: string | Uint8Array): Promise<void> {
    const sent = this.#written.then(() => this.#link.json({ ...this.#call(verb), body: bodyOf(data) }));
    this.#written = sent.catch(() => {});
    await sent;
  }

  /** Sends input to an interactive command. Writes arrive in the order in which they were made. */
  write(data: string | Uint8Array): Promise<void> {
    return this.#input("input", data);
  }

  closeStdin(): Promise<void> {
    return this.#input("input?end=true", "");
  }

  /** Changes the size of the command's terminal. */
  async resize(cols: number, rows: number): Promise<void> {
    await this.#link.json({ ...this.#call("resize"), json: { cols, rows } });
  }

  #follow() {
    const [call, abort] = [this.#call("wait"), new AbortController()];
    call.signal = call.signal ? AbortSignal.any([call.signal, abort.signal]) : abort.signal;
    return { events: this.#link.events(call), abort };
  }

  /** The next piece of output, or undefined once the command has ended. */
  async receive(): Promise<Output | undefined> {
    if (this.#ended) return undefined;
    const following = (this.#following ??= this.#follow());
    try {
      const { done, value } = await following.events.next();
      if (done) return await this.receive(); // another caller met the end
      const [type, raw] = value;
      if (type === "stdout" || type === "stderr") return wire.output(type, raw);
      this.#ended = wire.camel(wire.having(raw, "exit_code"));
      await following.events.return(undefined);
    } catch (error) {
      if (this.#following === following) this.detach();
      throw error;
    }
  }

  /** Leaving the loop loses nothing: the next one goes on from there. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Output> {
    for (let output; (output = await this.receive()); ) yield output;
  }

  /** Waits for the end. The state holds the last MiB of each stream that was not received. */
  async wait(): Promise<Process> {
    const kept = { stdout: new Tail(), stderr: new Tail() };
    for await (const { type, data } of this) kept[type].add(data);
    const { stdout, stderr, droppedBytes = 0, ...state } = this.#ended!;
    const dropped = droppedBytes + kept.stdout.dropped + kept.stderr.dropped;
    this.#ended = { ...state, stdout: stdout + kept.stdout.bytes(), stderr: stderr + kept.stderr.bytes(), droppedBytes: dropped };
    return this.#ended;
  }

  /** Lets go of the command, which runs on. Output that was on its way is lost. */
  detach(): void {
    this.#following?.abort.abort();
    this.#following = undefined;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.detach();
  }
}
