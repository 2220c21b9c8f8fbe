import { setImmediate as nextTurn } from "node:timers/promises";

/** Live stdin, which goes up while the reply comes down: the body is the request's JSON on one line, and then the input. */
export class Duplex {
  readonly #stdin: AsyncIterable<Uint8Array>;
  #abort = new AbortController();
  #decide?: (wanted: boolean) => void;
  #failure?: { error: unknown };

  constructor(stdin: AsyncIterable<Uint8Array>) {
    this.#stdin = stdin;
  }

  /** Ends the attempt before it, which was refused. */
  attempt(json: string, signal?: AbortSignal): { body: AsyncIterable<Uint8Array>; signal: AbortSignal } {
    this.end();
    const { signal: own } = (this.#abort = new AbortController());
    const wanted = new Promise<boolean>((resolve) => (this.#decide = resolve));
    return { body: this.#body(json, wanted, own), signal: signal ? AbortSignal.any([signal, own]) : own };
  }

  async *#body(json: string, wanted: Promise<boolean>, signal: AbortSignal): AsyncGenerator<Uint8Array> {
    yield Buffer.from(json + "\n");
    if (!(await wanted)) return;
    try {
      for await (const chunk of this.#stdin) {
        if (signal.aborted) return;
        yield chunk;
        await nextTurn(); // otherwise input that never waits, to a daemon that keeps up, leaves no turn to read the reply
      }
    } catch (error) {
      // This stops the run, so that input which broke off does not pass for whole.
      this.#failure = { error };
      this.#abort.abort(error);
    }
  }

  /** The daemon has sent the ready event. */
  begin(): void {
    this.#decide?.(true);
  }

  end(): void {
    this.#abort.abort();
    this.#decide?.(false);
    if (this.#failure) throw this.#failure.error;
  }
}
