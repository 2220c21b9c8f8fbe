// Calls wait their turn here, in the order in which they were made, and hold no connection meanwhile.
import { readFileSync } from "node:fs";
import { AtCapacityError, type BrigError } from "./errors.ts";

export const defaultWaitMs = 30 * 60_000;
const firstSeats = 128;
const fewestAdded = 4;

/** A call needs a seat to be sent. A refusal removes the empty seats, and each quiet second adds some. */
class Line {
  readonly most: number;
  readonly waiting: Turn[] = [];
  seats: number;
  taken = 0;
  users = 0;
  grows = performance.now() + 1000;

  constructor(most: number, seats: number) {
    this.most = most;
    this.seats = Math.min(most, seats);
  }

  join(turn: Turn): void {
    this.waiting.splice(this.waiting.findLastIndex((other) => other.number < turn.number) + 1, 0, turn);
  }

  wake(): void {
    this.waiting[0]?.wake();
  }

  /** Returns zero with a seat, or how long to wait unless woken. Only the first in line watches the clock. */
  admit(turn: Turn, now: number): number {
    if (this.waiting[0] !== turn) return Infinity;
    if (this.taken >= this.seats && now >= this.grows) {
      this.seats = Math.min(this.most, this.seats + Math.max(fewestAdded, this.seats >> 1));
      this.grows = now + 1000;
    }
    if (this.taken >= this.seats) return this.grows - now;
    this.taken++;
    this.waiting.shift();
    this.wake();
    return 0;
  }
}

const lines = new Map<string, Line>();
let numbers = 0;
let descriptors: number | undefined;

/** How many calls that start code may be under way, so that the application keeps most of its descriptors. */
function connections(): number {
  try {
    descriptors ??= Number(/^Max open files +(\d+)/m.exec(readFileSync("/proc/self/limits", "latin1"))?.[1] ?? 4096);
  } catch {
    descriptors = 1024; // only Linux tells
  }
  return Math.max(4, Math.min(descriptors >> 2, 1024));
}

/** Lets one more call go at once, because this process has given something back. */
export function makeRoom(scope: string, path: string): void {
  const line = lines.get(`${scope} ${path}`);
  if (!line) return;
  line.seats = Math.min(line.most, line.seats + 1);
  line.wake();
}

/**
 * One call's way through its lines: that of its path if it starts code, and then that of its kind.
 *
 * Separate lines keep a call that would free something, such as closing a session, from waiting behind those that
 * need it. Clients share their lines within a scope, because tools are often made for each request.
 */
export class Turn {
  readonly number = numbers++;
  wake = (): void => {};
  readonly #waitMs: number;
  readonly #deadline: number;
  readonly #lines = new Map<string, Line>();
  readonly #seated: Line[] = [];
  #ahead: Line[];
  #in?: Line;
  #refusal?: BrigError;

  constructor(scope: string, method: string, path: string, waitMs: number) {
    this.#waitMs = waitMs;
    this.#deadline = performance.now() + waitMs;
    const most = connections();
    const use = (name: string, most: number, seats: number) => {
      const key = `${scope} ${name}`;
      const line = lines.get(key) ?? new Line(most, seats);
      line.users++;
      lines.set(key, line);
      this.#lines.set(key, line);
    };
    // These last as long as a command likes, and it may be waiting for one that comes later.
    const waits = waitMs > 0 && !/\/processes\/\d+\/(wait|input)/.test(path);
    if (waits && method === "POST" && /\/(runs|judgements|sessions|processes)$/.test(path)) {
      use(path, path.startsWith("/v1/sessions/") ? 8 : most, firstSeats); // a session's runs take turns anyway
      use("code", most, most);
    } else if (waits) use(method, Math.max(2, Math.min(64, most >> 2)), most);
    this.#ahead = [...this.#lines.values()];
  }

  /** The first try passes those who wait for the same path: this call may need nothing that they wait for. */
  skipAhead(): void {
    this.#ahead = this.#ahead.slice(-1);
  }

  /** Resolves when the call may be sent. */
  async come(signal?: AbortSignal): Promise<void> {
    while (this.#ahead.length > 0) {
      signal?.throwIfAborted();
      if (!this.#in) (this.#in = this.#ahead[0]).join(this);
      const now = performance.now();
      const delay = this.#in.admit(this, now);
      if (delay === 0) {
        this.#seated.push(this.#ahead.shift()!);
        this.#in = undefined;
      } else if (now >= this.#deadline) throw this.#late();
      else await this.#sleep(Math.min(delay, this.#deadline - now, 2 ** 31 - 1), signal);
    }
  }

  #sleep(ms: number, signal?: AbortSignal): Promise<void> {
    // Node warns of a leak where many calls listen to one signal, so each listens to one of its own.
    const own = signal && AbortSignal.any([signal]);
    return new Promise((resolve) => {
      const wake = () => {
        clearTimeout(timer);
        own?.removeEventListener("abort", wake);
        resolve();
      };
      const timer = setTimeout(wake, ms);
      own?.addEventListener("abort", wake);
      this.wake = wake;
    });
  }

  #late(): BrigError {
    const why = this.#refusal?.detail ?? "this process has earlier calls that are still waiting";
    return new AtCapacityError(`${why}, and the call's turn did not come in ${this.#waitMs} ms`, {
      hint: "capacityWaitMs sets how long a call waits",
      nothingRan: true,
      retryAfterMs: this.#refusal?.retryAfterMs ?? 1000,
    });
  }

  #stand(): void {
    for (const line of this.#seated.splice(0)) {
      line.taken--;
      line.wake();
    }
  }

  /** Goes back to its place in line, or throws the error if waiting cannot help. */
  refused(error: BrigError): void {
    if (this.#lines.size === 0 || error.retryAfterMs > this.#waitMs) throw error;
    this.#refusal = error;
    if (performance.now() >= this.#deadline) throw this.#late();
    this.#ahead = [...this.#lines.values()];
    const line = (this.#in = this.#ahead[0]);
    line.join(this);
    this.#stand();
    line.seats = line.taken;
    line.grows = performance.now() + (error.retryAfterMs || 1000) * (1 + Math.random() / 4);
  }

  leave(): void {
    this.#in?.waiting.splice(this.#in.waiting.indexOf(this), 1);
    this.#in?.wake();
    this.#stand();
    for (const [key, line] of this.#lines) if (--line.users === 0) lines.delete(key);
  }
}
