// Values as Node's console shows them.
"use strict";
const CUSTOM = Symbol.for("nodejs.util.inspect.custom");
const ESCAPES = { "\n": "\\n", "\t": "\\t", "\r": "\\r", "\b": "\\b", "\f": "\\f", "\\": "\\\\" };

function quote(text) {
  const mark = ["'", '"', "`"].find((candidate) => !text.includes(candidate)) ?? "'";
  const escaped = text.replace(/[\0-\x1f\x7f\\]/g, (c) => ESCAPES[c] ?? "\\x" + c.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0"));
  return mark + escaped.replaceAll(mark, "\\" + mark) + mark;
}

function primitive(value) {
  if (typeof value === "string") return quote(value);
  if (typeof value === "bigint") return value + "n";
  return Object.is(value, -0) ? "-0" : String(value);
}

const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

class Printer {
  parents = [];
  circular = new Map();
  indent = 0;
  deepest = 0;

  constructor({ depth = 2, maxArrayLength = 100, breakLength = 80 }) {
    Object.assign(this, { depth: depth ?? Infinity, most: maxArrayLength ?? Infinity, width: breakLength });
  }

  show(value) {
    if (Object(value) !== value) return primitive(value);
    if (typeof value[CUSTOM] === "function") {
      const custom = value[CUSTOM](this.depth - this.parents.length, {}, inspect);
      if (custom !== value) return typeof custom === "string" ? custom : this.show(custom);
    }
    if (this.parents.includes(value)) {
      if (!this.circular.has(value)) this.circular.set(value, this.circular.size + 1);
      return `[Circular *${this.circular.get(value)}]`;
    }
    const text = this.object(value);
    return this.circular.has(value) ? `<ref *${this.circular.get(value)}> ${text}` : text;
  }

  /** Returns what stands before the braces, and whether that is all there is to an object without keys. */
  heading(value, name) {
    if (typeof value === "function") {
      const isClass = Function.prototype.toString.call(value).startsWith("class");
      const parent = Object.getPrototypeOf(value)?.name;
      if (isClass) return [`[class ${value.name || "(anonymous)"}${parent ? " extends " + parent : ""}]`, true];
      return [`[${name}${value.name ? ": " + value.name : " (anonymous)"}]`, true];
    }
    if (value instanceof Error) return [require("trace").describe(value).replaceAll("\n", "\n" + " ".repeat(this.indent)), true];
    if (value instanceof Date) return [Number.isNaN(+value) ? "Invalid Date" : value.toISOString(), true];
    if (value instanceof RegExp) return [String(value), true];
    if ([Number, String, Boolean].some((kind) => value instanceof kind)) return [`[${name}: ${primitive(value.valueOf())}]`, true];
    if (value instanceof Map || value instanceof Set) return [`${name}(${value.size})`];
    if (isList(value)) return [name === "Array" ? "" : `${name}(${value.length})`];
    const tag = value[Symbol.toStringTag];
    return [tag && tag !== name ? `${name} [${tag}]` : name === "Object" ? "" : name];
  }

  object(value) {
    const name = Object.getPrototypeOf(value) ? (Object.getPrototypeOf(value).constructor?.name ?? "Object") : "[Object: null prototype]";
    const list = isList(value);
    const [heading, complete] = this.heading(value, name);
    const indexed = list || value instanceof String;
    const keys = (indexed && value.length > 1e4 ? [] : Reflect.ownKeys(value)).filter(
      (key) => Object.prototype.propertyIsEnumerable.call(value, key) && !(indexed && typeof key === "string" && /^\d+$/.test(key)),
    );
    if (value instanceof Error && Object.hasOwn(value, "cause") && !keys.includes("cause")) keys.push("cause");
    if (complete && keys.length === 0) return heading;
    const [open, close] = [(heading && heading + " ") + (list ? "[" : "{"), list ? "]" : "}"];
    if (keys.length === 0 && !(list ? value.length : (value instanceof Map || value instanceof Set) && value.size)) return open + close;
    const level = this.parents.length;
    if (level > this.depth) return name.startsWith("[") ? name : `[${name}]`;

    this.parents.push(value);
    this.deepest = level;
    this.indent += 2;
    let entries = [...(list ? this.items(value) : this.members(value)), ...keys.map((key) => this.property(value, key))];
    this.indent -= 2;
    this.parents.pop();

    const count = entries.length;
    if (list && count > 6) entries = this.columns(entries, value);
    const length = entries.reduce((sum, entry) => sum + entry.length, 2 * count + this.indent + open.length + 10);
    if (this.deepest - level < 3 && count === entries.length && length <= this.width && ![open, ...entries].some((entry) => entry.includes("\n"))) {
      return `${open} ${entries.join(", ")} ${close}`;
    }
    const newline = "\n" + " ".repeat(this.indent);
    return `${open}${newline}  ${entries.join(`,${newline}  `)}${newline}${close}`;
  }

  items(list) {
    const entries = [];
    let i = 0;
    while (i < list.length && entries.length < this.most) {
      const from = i;
      while (i < list.length && !(i in list)) i++;
      entries.push(i > from ? `<${plural(i - from, "empty item")}>` : this.show(list[i++]));
    }
    return i < list.length ? [...entries, `... ${plural(list.length - i, "more item")}`] : entries;
  }

  members(value) {
    if (!(value instanceof Map || value instanceof Set)) return [];
    const entries = [];
    for (const member of value) {
      if (entries.length === this.most) return [...entries, `... ${plural(value.size - this.most, "more item")}`];
      entries.push(value instanceof Map ? `${this.show(member[0])} => ${this.show(member[1])}` : this.show(member));
    }
    return entries;
  }

  property(object, key) {
    const { value, get, set, enumerable } = Object.getOwnPropertyDescriptor(object, key);
    const name = typeof key === "symbol" || !enumerable ? `[${String(key)}]` : /^[A-Za-z_][\w]*$/.test(key) ? key : quote(key);
    return `${name}: ${get || set ? `[${[get && "Getter", set && "Setter"].filter(Boolean).join("/")}]` : this.show(value)}`;
  }

  /** Lays many short items out in a block that looks about square. */
  columns(entries, list) {
    const items = list.length > this.most ? entries.slice(0, -1) : entries;
    const total = items.reduce((sum, item) => sum + item.length + 2, 0);
    const widest = items.reduce((most, item) => Math.max(most, item.length + 2), 0);
    if (widest * 3 + this.indent >= this.width || (total / widest <= 5 && widest > 8)) return entries;
    const effective = Math.max(widest - 3 - Math.sqrt(widest - total / entries.length), 1);
    const count = Math.min(Math.round(Math.sqrt(2.5 * effective * items.length) / effective), Math.floor((this.width - this.indent) / widest), 12);
    if (count <= 1) return entries;
    const widths = new Array(count).fill(0);
    items.forEach((item, i) => (widths[i % count] = Math.max(widths[i % count], item.length)));
    const numeric = items.every((_, i) => typeof list[i] === "number" || typeof list[i] === "bigint");
    const rows = [];
    for (let i = 0; i < items.length; i += count) {
      const row = items.slice(i, i + count);
      const cells = row.map((item, j) => (numeric ? item.padStart(widths[j]) : item) + (j < row.length - 1 ? ", " : ""));
      rows.push(cells.map((cell, j) => (j < row.length - 1 ? cell.padEnd(widths[j] + 2) : cell)).join(""));
    }
    return [...rows, ...entries.slice(items.length)];
  }
}

const isList = (value) => Array.isArray(value) || (ArrayBuffer.isView(value) && !(value instanceof DataView));

function inspect(value, options, depth) {
  return new Printer(Object(options) === options ? options : { depth }).show(value);
}
inspect.custom = CUSTOM;

const plain = (value) => (typeof value === "string" ? value : inspect(value));
const numeric = (convert) => (value) => primitive(typeof value === "bigint" ? value : convert(value));
const DIRECTIVES = {
  s: (value) => (Object(value) === value && Object.getPrototypeOf(value)?.toString !== Object.prototype.toString && !Array.isArray(value) ? String(value) : plain(value)),
  d: numeric(Number), i: numeric(parseInt), f: numeric(parseFloat), j: core.stringify, c: () => "",
  o: (value) => inspect(value, { depth: 4 }), O: (value) => inspect(value),
};

function format(...args) {
  if (typeof args[0] !== "string" || args.length === 1) return args.map(plain).join(" ");
  const text = args.shift().replace(/%([sdifjcoO%])/g, (whole, kind) => (kind === "%" ? "%" : args.length > 0 ? DIRECTIVES[kind](args.shift()) : whole));
  return [text, ...args.map(plain)].join(" ");
}

module.exports = { inspect, format };
