// The globals that Node shares with browsers.
"use strict";

class TextEncoder {
  encoding = "utf-8";
  encode(text = "") { return new Uint8Array(core.native("toBytes", String(text), "utf8")); }
}

class TextDecoder {
  #decoder;
  #keepsMark;
  #started = false;

  constructor(encoding = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    this.#decoder = new (require("buffer").StringDecoder)(encoding);
    this.#keepsMark = ignoreBOM;
    this.encoding = encoding;
    this.fatal = fatal;
  }

  decode(data = new Uint8Array(0), { stream = false } = {}) {
    const { toBytes, toText } = require("buffer");
    let text = this.#decoder[stream ? "write" : "end"](toBytes(data));
    if (this.fatal && text.includes("\uFFFD") && !toText(toBytes(data), "latin1").includes("\xef\xbf\xbd")) {
      throw new TypeError("The encoded data was not valid for encoding utf-8");
    }
    const first = !this.#started;
    this.#started = stream && (this.#started || text !== "");
    if (first && !this.#keepsMark) text = text.replace(/^\uFEFF/, "");
    return text;
  }
}

function btoa(text) {
  if (/[^\0-\xff]/.test(text)) throw new Error("Invalid character");
  return core.native("toText", core.native("toBytes", String(text), "latin1"), "base64");
}

function atob(text) {
  if (/[^A-Za-z0-9+/=\s]/.test(text)) throw new Error("Invalid character");
  return core.native("toText", core.native("toBytes", String(text), "base64"), "latin1");
}

function clone(value, seen) {
  if (typeof value === "function" || typeof value === "symbol") throw new TypeError(`${String(value)} could not be cloned`);
  if (typeof value !== "object" || value === null) return value;
  if (seen.has(value)) return seen.get(value);
  if (value instanceof Date || value instanceof RegExp) return new value.constructor(value);
  if (value instanceof ArrayBuffer) return value.slice(0);
  if (ArrayBuffer.isView(value)) return new value.constructor(value instanceof DataView ? value.buffer.slice(0) : value);
  const Kind = [Map, Set, Array, Error].find((kind) => value instanceof kind) ?? Object;
  const copy = Kind === Error ? new (globalThis[value.name] ?? Error)(value.message) : Kind === Array ? new Array(value.length) : new Kind();
  seen.set(value, copy);
  if (Kind === Map) value.forEach((item, key) => copy.set(clone(key, seen), clone(item, seen)));
  else if (Kind === Set) value.forEach((item) => copy.add(clone(item, seen)));
  else for (const key of Object.keys(value)) copy[key] = clone(value[key], seen);
  return copy;
}

module.exports = {
  TextEncoder, TextDecoder, atob, btoa,
  structuredClone: (value) => clone(value, new Map()),
  performance: { now: core.now, timeOrigin: Date.now() - core.now() },
};
