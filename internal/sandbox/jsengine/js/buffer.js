"use strict";
const ENCODINGS = { utf8: "utf8", "utf-8": "utf8", hex: "hex", base64: "base64", base64url: "base64url", latin1: "latin1", binary: "latin1", ascii: "latin1" };

function encodingOf(name) {
  const encoding = ENCODINGS[String(name || "utf8").toLowerCase()];
  if (!encoding) throw new TypeError(`Unknown encoding: ${name}`);
  return encoding;
}

/** Returns text, or a view of memory, as a Uint8Array. */
function toBytes(data, encoding) {
  if (typeof data === "string") return new Uint8Array(core.native("toBytes", data, encodingOf(encoding)));
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (data instanceof ArrayBuffer) return new Uint8Array(data);
  throw new TypeError("The data must be a string, a Buffer, a typed array or a DataView");
}

/** Returns an ArrayBuffer with exactly these bytes. */
const exact = (bytes) => (bytes.length === bytes.buffer.byteLength ? bytes.buffer : bytes.buffer.slice(bytes.byteOffset, bytes.byteOffset + bytes.length));
const toText = (bytes, encoding) => core.native("toText", exact(bytes), encodingOf(encoding));
const wrap = (bytes) => new Buffer(bytes.buffer, bytes.byteOffset, bytes.length);

class Buffer extends Uint8Array {
  static from(data, encodingOrOffset, length) {
    if (typeof data === "string") return wrap(toBytes(data, encodingOrOffset));
    if (data instanceof ArrayBuffer) return new Buffer(data, encodingOrOffset, length);
    return wrap(Uint8Array.from(data.type === "Buffer" ? data.data : data));
  }

  static alloc(size, fill, encoding) { return fill ? new Buffer(size).fill(fill, 0, size, encoding) : new Buffer(size); }
  static allocUnsafe(size) { return new Buffer(size); }
  static isBuffer(value) { return value instanceof Buffer; }
  static isEncoding(name) { return Object.hasOwn(ENCODINGS, String(name).toLowerCase()); }
  static byteLength(data, encoding) { return toBytes(data, encoding).length; }
  static concat(list, length) { return wrap(core.join([...list, new Uint8Array(0)]).subarray(0, length)); }

  static compare(a, b) {
    const i = a.findIndex((byte, at) => byte !== b[at]);
    return Math.sign(i >= 0 && i < b.length ? a[i] - b[i] : a.length - b.length);
  }

  toString(encoding, start, end) { return toText(this.subarray(start, end), encoding); }
  toJSON() { return { type: "Buffer", data: [...this] }; }
  slice(start, end) { return this.subarray(start, end); }
  compare(other) { return Buffer.compare(this, other); }
  equals(other) { return this.compare(other) === 0; }
  includes(value, from) { return this.indexOf(value, from) >= 0; }

  indexOf(value, from = 0) {
    if (typeof value === "number") return super.indexOf(value, from);
    const wanted = toBytes(value);
    for (let i = from; (i = super.indexOf(wanted[0], i)) >= 0; i++) {
      if (wanted.every((byte, at) => this[i + at] === byte)) return i;
    }
    return -1;
  }

  fill(value, start = 0, end = this.length, encoding) {
    if (typeof value === "number") return super.fill(value, start, end);
    const pattern = toBytes(value, encoding);
    if (pattern.length <= 1) return super.fill(pattern[0] ?? 0, start, end);
    for (let i = start; i < end; i++) this[i] = pattern[(i - start) % pattern.length];
    return this;
  }

  copy(target, at = 0, start = 0, end = this.length) {
    const part = this.subarray(start, Math.min(end, start + target.length - at));
    target.set(part, at);
    return part.length;
  }

  write(text, at = 0, ...rest) {
    if (typeof at === "string") return this.write(text, 0, at);
    return Buffer.from(text, rest.find((arg) => typeof arg === "string")).copy(this, at, 0, rest.find(Number.isInteger));
  }

  [Symbol.for("nodejs.util.inspect.custom")]() {
    const more = this.length > 50 ? ` ... ${this.length - 50} more bytes` : "";
    return `<Buffer ${this.toString("hex", 0, 50).replace(/..(?!$)/g, "$& ")}${more}>`;
  }
}

const NUMBERS = { Int8: 1, Uint8: 1, Int16: 2, Uint16: 2, Int32: 4, Uint32: 4, BigInt64: 8, BigUint64: 8, Float32: 4, Float64: 8 };
for (const [type, size] of Object.entries(NUMBERS)) {
  const name = { Float32: "Float", Float64: "Double" }[type] ?? type.replace("Uint", "UInt");
  const view = (buffer) => new DataView(buffer.buffer, buffer.byteOffset, buffer.length);
  for (const order of size === 1 ? [""] : ["LE", "BE"]) {
    Buffer.prototype["read" + name + order] = function (at = 0) {
      return view(this)["get" + type](at, order === "LE");
    };
    Buffer.prototype["write" + name + order] = function (value, at = 0) {
      view(this)["set" + type](at, value, order === "LE");
      return at + size;
    };
  }
}

/** Decodes a stream, holding back a character that is split between two pieces. */
class StringDecoder {
  #held = new Uint8Array(0);

  constructor(encoding) { this.encoding = encodingOf(encoding); }

  write(piece) {
    const bytes = this.#held.length > 0 ? core.join([this.#held, piece]) : piece;
    let whole = bytes.length;
    for (let i = whole - 1; this.encoding === "utf8" && i >= 0 && i > bytes.length - 4 && bytes[i] >= 0x80; i--) {
      if (bytes[i] < 0xc0) continue;
      if (bytes.length - i < Math.clz32(~bytes[i] << 24)) whole = i;
      break;
    }
    if (this.encoding.startsWith("base64")) whole -= whole % 3;
    this.#held = Uint8Array.from(bytes.subarray(whole));
    return toText(bytes.subarray(0, whole), this.encoding);
  }

  end(piece) {
    const text = (piece ? this.write(piece) : "") + toText(this.#held, this.encoding);
    this.#held = new Uint8Array(0);
    return text;
  }
}

module.exports = { Buffer, StringDecoder, toBytes, toText, exact, wrap };
