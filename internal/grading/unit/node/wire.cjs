// What the tests' driver and the solution's share: frames, and values as JSON.
//
// A message has a table of nodes. A value is a JSON scalar, or [N] for node N, and a node is [KIND, ...]. A reply's
// table continues its request's, so that it can return an argument or say what became of one. The tests' side reads
// what a hostile solution wrote: nothing here may build an object whose behaviour the writer chooses.
"use strict";
const fs = require("node:fs");
const { types } = require("node:util");

const exit = process.reallyExit.bind(process);
const ERRORS = { __proto__: null, Error, TypeError, RangeError, SyntaxError, ReferenceError, EvalError, URIError };
const ARRAYS = {
  __proto__: null, Int8Array, Uint8Array, Uint8ClampedArray, Int16Array, Uint16Array, Int32Array, Uint32Array,
  Float32Array, Float64Array, BigInt64Array, BigUint64Array,
};
const CONSTANTS = {
  __proto__: null, undefined, NaN, Infinity, "-Infinity": -Infinity, "-0": -0,
  iterator: Symbol.iterator, asyncIterator: Symbol.asyncIterator,
};
const FILLED = ["array", "object", "map", "set", "bytes", "date"];
const HOLE = Symbol("a missing element");
const UNBUILT = Symbol("not yet built");

// patiently repeats a call on a descriptor that does not block.
function patiently(call) {
  for (;;) {
    try {
      return call();
    } catch (error) {
      if (error.code !== "EAGAIN") exit(0);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    }
  }
}

function read(size) {
  const data = Buffer.allocUnsafe(size);
  for (let at = 0; at < size; ) at += patiently(() => fs.readSync(0, data, at, size - at)) || exit(0);
  return data;
}

function receive() {
  const head = read(5);
  return [String.fromCharCode(head[0]), read(head.readUInt32BE(1))];
}

function send(kind, text = "") {
  const data = Buffer.from(kind + "    " + text);
  data.writeUInt32BE(data.length - 5, 1);
  for (let at = 0; at < data.length; ) at += patiently(() => fs.writeSync(1, data, at));
}

// takeStreams leaves the code stderr to print to, and nothing to read.
function takeStreams() {
  Object.defineProperty(process, "stdout", { get: () => process.stderr });
  Object.defineProperty(process, "stdin", { get: () => require("node:stream").Readable.from([]) });
  const { readFileSync } = fs;
  fs.readFileSync = (file, ...rest) => readFileSync(file === 0 || file === "/dev/stdin" ? "/dev/null" : file, ...rest);
  send("H");
}

const define = (object, key, value) =>
  Object.defineProperty(object, String(key), { value, writable: true, enumerable: true, configurable: true });
const bytesOf = (view) => Buffer.from(view.buffer, view.byteOffset, view.byteLength);

// content returns what a mutable value holds, whatever methods its class overrides.
function content(value, kind) {
  if (kind === "array") return Array.from({ length: value.length }, (_, i) => (i in value ? value[i] : HOLE));
  if (kind === "object") return Object.entries(value).flat();
  if (kind === "map") return [...Map.prototype.entries.call(value)].flat();
  if (kind === "set") return [...Set.prototype.values.call(value)];
  return [kind === "date" ? Date.prototype.getTime.call(value) : bytesOf(value).toString("base64")];
}

// hasOwnMethods tells a collection with a class of its own, which stays a handle, from one that is only data.
function hasOwnMethods(value, base) {
  for (let p = Object.getPrototypeOf(value); p && p !== base.prototype; p = Object.getPrototypeOf(p)) {
    if (Object.getOwnPropertyNames(p).some((name) => !(name in base.prototype))) return true;
  }
  return false;
}

// A Table has the values of one request and its reply, on one side. A subclass adds foreign(value), which returns the
// node for what is not plain data; adopt(node), the reverse; isRemote(value); and isRecord(value).
class Table {
  values = [];
  nodes = [];
  numbers = new Map();
  unwritten = [];

  put(value) {
    const type = typeof value;
    if (value === null || type === "string" || type === "boolean") return value;
    if (type === "number" && Number.isFinite(value) && !Object.is(value, -0)) return value;
    if (!this.numbers.has(value)) {
      this.numbers.set(value, this.values.length);
      this.unwritten.push(this.values.length);
      this.values.push(value);
      this.nodes.push(null);
    }
    return [this.numbers.get(value)];
  }

  putAll(items) {
    return items.map((item) => this.put(item));
  }

  // written returns the nodes from this one on. It needs no stack, however long a linked list is.
  written(first) {
    while (this.unwritten.length > 0) {
      const number = this.unwritten.pop();
      this.nodes[number] = this.describe(this.values[number]);
    }
    return this.nodes.slice(first);
  }

  describe(value) {
    const filled = (kind, ...more) => [kind, this.putAll(content(value, kind)), ...more];
    if (value === HOLE) return ["hole"];
    if (typeof value === "bigint") return ["bigint", value.toString()];
    if (Object(value) !== value) {
      const name = Object.keys(CONSTANTS).find((name) => Object.is(CONSTANTS[name], value));
      return name ? ["constant", name] : this.foreign(value);
    }
    if (typeof value === "function" || this.isRemote(value)) return this.foreign(value);
    if (Array.isArray(value) && !hasOwnMethods(value, Array)) return filled("array");
    if (types.isMap(value) && !hasOwnMethods(value, Map)) return filled("map");
    if (types.isSet(value) && !hasOwnMethods(value, Set)) return filled("set");
    if (types.isDate(value)) return filled("date");
    if (types.isTypedArray(value)) return filled("bytes", Buffer.isBuffer(value) ? "Buffer" : value[Symbol.toStringTag]);
    if (types.isRegExp(value)) return ["regexp", value.source, value.flags];
    if (types.isBoxedPrimitive(value)) return ["boxed", this.put(value.valueOf())];
    return this.isRecord(value) ? filled("object", Object.getPrototypeOf(value) === null) : this.foreign(value);
  }

  // read builds the values of further nodes. Containers are made empty first, since they may hold themselves.
  read(nodes) {
    const first = this.values.length;
    for (const node of nodes) {
      this.nodes.push(node);
      this.values.push(this.empty(node));
    }
    for (let n = first; n < this.values.length; n++) {
      if (FILLED.includes(this.nodes[n][0])) this.fill(n, this.nodes[n][1]);
      this.numbers.set(this.get([n], true), n);
    }
  }

  empty([kind, held, detail]) {
    if (kind === "array") return [];
    if (kind === "object") return detail ? Object.create(null) : {};
    if (kind === "map") return new Map();
    if (kind === "set") return new Set();
    if (kind === "date") return new Date(0);
    if (kind !== "bytes") return UNBUILT;
    const size = Buffer.byteLength(held[0], "base64");
    return detail === "Buffer" ? Buffer.alloc(size) : new ARRAYS[detail](new ArrayBuffer(size));
  }

  get(item, holes = false) {
    if (item === null || typeof item !== "object") return item;
    const [number] = item;
    if (!Number.isInteger(number) || !(number in this.values)) throw new RangeError("no such node");
    if (this.values[number] === UNBUILT) this.values[number] = this.build(this.nodes[number]);
    return this.values[number] === HOLE && !holes ? undefined : this.values[number];
  }

  getAll(items, holes = false) {
    return items.map((item) => this.get(item, holes));
  }

  build(node) {
    const [kind, first, second] = node;
    if (kind === "hole") return HOLE;
    if (kind === "bigint") return BigInt(first);
    if (kind === "constant") return CONSTANTS[first];
    if (kind === "regexp") return new RegExp(first, second);
    return kind === "boxed" ? Object(this.get(first)) : this.adopt(node);
  }

  // fill replaces what a mutable value holds.
  fill(number, held) {
    const value = this.values[number];
    const kind = this.nodes[number][0];
    const items = this.getAll(held, kind === "array");
    if (kind === "array") {
      value.length = 0;
      value.length = items.length;
      items.forEach((item, i) => item !== HOLE && (value[i] = item));
    } else if (kind === "object") {
      for (const key of Object.keys(value)) delete value[key];
      const inherited = Object.getPrototypeOf(value);
      const hides = (key) => inherited && inherited !== Object.prototype && key in inherited;
      for (let i = 0; i < items.length; i += 2) if (!hides(items[i])) define(value, items[i], items[i + 1]);
    } else if (kind === "map") {
      value.clear();
      for (let i = 0; i < items.length; i += 2) value.set(items[i], items[i + 1]);
    } else if (kind === "set") {
      value.clear();
      for (const item of items) value.add(item);
    } else if (kind === "date") {
      value.setTime(items[0]);
    } else if (kind === "bytes") {
      bytesOf(value).write(String(items[0]), "base64");
    } else {
      throw new TypeError("it cannot change");
    }
  }

  // remember notes what the mutable values hold, and returns a function that lists the changes since.
  remember() {
    const before = this.nodes.map(([kind], n) => FILLED.includes(kind) && content(this.values[n], kind));
    return () =>
      before.flatMap((old, n) => {
        const now = old && content(this.values[n], this.nodes[n][0]);
        const same = !old || (now.length === old.length && now.every((item, i) => Object.is(item, old[i])));
        return same ? [] : [[n, this.putAll(now)]];
      });
  }
}

// isModule tells whether code that did not compile as a script may be an ES module.
const isModule = (error) => error instanceof SyntaxError && /\b(import|export|await)\b/.test(error.message);

module.exports = { ERRORS, Table, define, exit, isModule, receive, send, takeStreams };
