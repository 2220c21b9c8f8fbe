"use strict";
const EventEmitter = require("events");
const { StringDecoder } = require("buffer");

class Interface extends EventEmitter {
  closed = false;
  #decoder = new StringDecoder();
  #partial = "";
  #lines = [];
  #next = 0;
  #ended = false;
  #questions = [];
  #prompt;
  #delivering = false;
  #onData = (piece) => this.#take(typeof piece === "string" ? piece : this.#decoder.write(piece));

  constructor(options, output) {
    super();
    this.input = options.input ?? options;
    this.output = options.input ? options.output : output;
    this.#prompt = options.prompt ?? "> ";
    this.input.on("data", this.#onData).on("end", () => {
      this.#ended = true;
      const rest = this.#decoder.end();
      this.#take(this.#partial || rest ? rest + "\n" : "");
    });
    this.input.resume();
  }

  #take(text) {
    const lines = text.split("\n");
    lines[0] = this.#partial + lines[0];
    this.#partial = lines.pop();
    this.#lines = this.#lines.slice(this.#next).concat(lines);
    this.#next = 0;
    if (!this.#delivering) this.#deliver();
  }

  #deliver() {
    this.#delivering = false;
    while (this.#next < this.#lines.length && !this.closed) {
      let line = this.#lines[this.#next++];
      if (line.endsWith("\r")) line = line.slice(0, -1);
      if (this.#questions.length === 0) {
        this.emit("line", line);
        continue;
      }
      // Code that awaits an answer gets a turn to ask its next question.
      this.#delivering = true;
      require("timers").api.setImmediate(() => this.#deliver());
      return this.#questions.shift()(line);
    }
    if (this.#ended) this.close();
  }

  question(query, options, callback = options) {
    this.output?.write(query);
    if (typeof callback === "function") return void this.#questions.push(callback);
    return new Promise((resolve) => this.#questions.push(resolve));
  }

  setPrompt(prompt) { this.#prompt = prompt; }
  prompt() { this.output?.write(this.#prompt); }
  pause() { return this.input.pause(), this; }
  resume() { return this.input.resume(), this; }

  close() {
    if (this.closed) return;
    this.closed = true;
    this.input.off("data", this.#onData).pause();
    this.emit("close");
  }

  [Symbol.asyncIterator]() {
    let lines = [];
    let taken = 0;
    const waiting = [];
    const end = { done: true, value: undefined };
    this.on("line", (value) => (waiting.length > 0 ? waiting.shift()({ done: false, value }) : lines.push(value)));
    this.on("close", () => waiting.splice(0).forEach((resolve) => resolve(end)));
    return {
      next: () => {
        if (taken < lines.length) return Promise.resolve({ done: false, value: lines[taken++] });
        (lines = []), (taken = 0);
        return this.closed ? Promise.resolve(end) : new Promise((resolve) => waiting.push(resolve));
      },
      return: async () => (this.close(), end),
      [Symbol.asyncIterator]() { return this; },
    };
  }
}

module.exports = { Interface, createInterface: (options, output) => new Interface(options, output) };
module.exports.promises = { ...module.exports };
