// Standard input, read only as the code asks for it, so that a program can answer one line at a time.
"use strict";
const EventEmitter = require("events");

let held = []; // pieces that were read and not yet taken
let ended = false;
let reading = null;

function keep(buffer) {
  if (buffer.byteLength === 0) ended = true;
  else held.push(new Uint8Array(buffer));
}

/** Blocks for up to `most` bytes, and returns none at the end. */
function readSync(most = Infinity) {
  if (held.length === 0 && !ended) keep(core.native("wait", "read", 0));
  const piece = held.shift() ?? new Uint8Array(0);
  if (piece.length > most) held.unshift(piece.subarray(most));
  return piece.subarray(0, most);
}

class Stdin extends EventEmitter {
  fd = 0;
  isTTY = false;
  #decoder = null;
  #flowing = null;
  #polled = false;
  #finished = false;

  setEncoding(encoding) {
    this.#decoder = new (require("buffer").StringDecoder)(encoding);
    return this;
  }

  on(name, listener) {
    if (name === "data" && this.#flowing !== false) this.resume();
    if (name === "readable") (this.#polled = true), this.resume();
    return super.on(name, listener);
  }

  once(name, listener) {
    if (name === "data" && this.#flowing !== false) this.resume();
    return super.once(name, listener);
  }

  resume() {
    this.#flowing = true;
    queueMicrotask(() => this.#flow());
    return this;
  }

  pause() {
    this.#flowing = false;
    if (reading) reading.wanted = false;
    return this;
  }

  destroy() { return this.pause(); }
  unref() { return this.pause(); }

  read() {
    if (held.length === 0) return null;
    const piece = core.join(held.splice(0));
    return this.#decoder ? this.#decoder.write(piece) : require("buffer").wrap(piece);
  }

  pipe(to) {
    this.on("data", (piece) => to.write(piece));
    return to;
  }

  #flow() {
    if (!this.#flowing || this.#finished || this !== module.exports.stream) return;
    if (this.#polled) this.emit("readable");
    else if (held.length > 0) this.emit("data", this.read());
    if (!this.#flowing) return;
    if (ended) return this.#finish();
    reading ??= core.start(
      (buffer) => ((reading = null), keep(buffer), this.#flow()),
      (error) => ((reading = null), this.emit("error", error)),
      "read", 0,
    );
    reading.wanted = true;
  }

  #finish() {
    this.#finished = true;
    const rest = this.#decoder?.end();
    if (rest) this.emit("data", rest);
    this.emit("end");
    this.emit("close");
  }

  async *[Symbol.asyncIterator]() {
    const pieces = [];
    let wake;
    this.on("data", (piece) => (pieces.push(piece), this.pause(), wake())).on("end", () => wake());
    while (pieces.length > 0 || !this.#finished) {
      if (pieces.length > 0) yield pieces.shift();
      else await new Promise((resolve) => ((wake = resolve), this.resume()));
    }
  }
}

module.exports = {
  stream: new Stdin(),
  readSync,
  /** Gives a cell its own input. */
  replace(bytes) {
    held = bytes.length > 0 ? [bytes] : [];
    ended = true;
    module.exports.stream = new Stdin();
  },
};
