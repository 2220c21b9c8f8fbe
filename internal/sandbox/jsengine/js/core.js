// The globals and the event loop. This file is compiled for every run, so all else is loaded on first use.
// It is the body of a function of `native` (see native.go), and returns the handler of the engine's events.
"use strict";

const { stringify, parse } = JSON;
const loaded = new Map();

/** Loads a file of this directory, whose body sees `module`, `require` (this function) and `core`. */
function library(name) {
  let module = loaded.get(name);
  if (!module) {
    loaded.set(name, (module = { exports: {} }));
    native("evaluate", native("source", name), "brig:" + name, 0)(module, library, core);
  }
  return module.exports;
}

const PIECE = 1 << 16;

/** Passes text or bytes on in pieces, so that the engine never holds a second copy of something large. */
function inPieces(data, take) {
  for (let at = 0, end; at < data.length; at = end) {
    end = Math.min(at + PIECE, data.length);
    if (typeof data !== "string") take(data.buffer.slice(data.byteOffset + at, data.byteOffset + end));
    else take(data.slice(at, (data.charCodeAt(end - 1) & 0xfc00) === 0xd800 ? ++end : end));
  }
}

function write(stream, data) {
  if (typeof data === "string" && data.length <= PIECE) native("write", stream, data);
  else inPieces(data, (piece) => native("write", stream, piece));
}

const operations = new Map();
let lastOperation = 0;

/** Starts something that may block. While its `wanted` is true, it keeps the program alive. */
function start(done, failed, ...args) {
  const operation = { done, failed, wanted: true, cell: core.cell };
  operations.set(++lastOperation, operation);
  native("start", lastOperation, ...args);
  return operation;
}

function settle(id, how, result) {
  const operation = operations.get(id);
  operations.delete(id);
  core.cell = operation.cell;
  operation[how](result);
}

const program = parse(native("program"));
program.Env ??= [];
const rejections = new Map();
const core = {
  native, write, inPieces, start, program,
  now: () => native("now"),
  /** What the mode, a script or cells, does about these three. */
  uncaught: (error) => library("ending").uncaught(error),
  interrupt: () => native("exit", 0, 2),
  drained: () => (loaded.has("process") ? library("ending").drained() : native("exit", core.unsettled ? 13 : 0)),
  unsettled: false,
  /** The cell whose work is running, if any. Its `pending` counts its timers. */
  cell: null,
  isWaiting: (cell) => cell.pending > 0 || [...operations.values()].some((operation) => operation.wanted && operation.cell === cell),
  /** Is called when nothing is ready to run, and returns whether it made more work. */
  quiet: () => false,
};

function idle() {
  for (const [promise, reason] of rejections) {
    rejections.delete(promise);
    if (!loaded.has("process") || !library("process").emit("unhandledRejection", reason, promise)) core.uncaught(reason);
    return undefined;
  }
  if (core.quiet()) return undefined;
  const timers = loaded.get("timers")?.exports;
  let alive = timers?.alive();
  for (const operation of operations.values()) if ((alive ||= operation.wanted)) break;
  if (alive) return timers?.delay() ?? Infinity;
  core.drained();
}

function format(args) {
  let text = "";
  for (let i = 0; i < args.length; i++) {
    const arg = args[i];
    const plain = typeof arg === "string" ? i > 0 || args.length === 1 || !arg.includes("%") : typeof arg === "number" && !Object.is(arg, -0);
    if (!plain) return library("inspect").format(...args);
    text = i === 0 ? "" + arg : text + " " + arg;
  }
  return text;
}

function printer(stream) {
  return (...args) => write(stream, (core.indent ? format(args).replace(/^/gm, core.indent) : format(args)) + "\n");
}

const console = { log: printer(1), info: printer(1), debug: printer(1), warn: printer(2), error: printer(2) };
for (const name of "assert clear count countReset dir group groupCollapsed groupEnd table time timeEnd timeLog trace".split(" ")) {
  console[name] = (...args) => library("console")[name](...args);
}

function define(name, value) {
  Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  return value;
}

function defineLazily(names, make) {
  for (const name of names.split(" ")) {
    Object.defineProperty(globalThis, name, { get: () => define(name, make(name)), set: (value) => { define(name, value); }, configurable: true });
  }
}

define("console", console);
define("global", globalThis);
define("queueMicrotask", (task) => void Promise.resolve().then(() => task()));
define("require", (name) => library("modules").createRequire(program.Dir + "/")(name));
defineLazily("process crypto", library);
defineLazily("Buffer", () => library("buffer").Buffer);
defineLazily("setTimeout setInterval setImmediate clearTimeout clearInterval clearImmediate", (name) => library("timers").api[name]);
defineLazily("TextEncoder TextDecoder atob btoa structuredClone performance", (name) => library("web")[name]);
if (program.Env.some((pair) => pair.startsWith("BRIG_GRANTS="))) defineLazily("host", library);

/** Compiles CommonJS. Code that only parses as an ES module gives a SyntaxError. */
core.compile = (code, file) =>
  native("evaluate", `(function (exports, require, module, __filename, __dirname) {${code.replace(/^\uFEFF?#!/, "//")}\n})`, file, 0);

/** Fills in an ES module's import.meta, which the engine leaves empty. Every line keeps its number. */
core.withMeta = (code, file, main) => {
  if (!code.includes("import.meta")) return code;
  const meta = { url: "file://" + encodeURI(file), filename: file, dirname: file.slice(0, file.lastIndexOf("/")) || "/", main };
  return Object.entries(meta).map(([name, value]) => `import.meta.${name} = ${stringify(value)};`).join("") + code.replace(/^\uFEFF?#!/, "//");
};

/** Reads a whole file. A failure is thrown as its errno. */
core.readFile = (file) => {
  const size = 1 << 20;
  const pieces = [];
  do pieces.push(new Uint8Array(native("readAt", file, pieces.length * size, size)));
  while (pieces.at(-1).length === size);
  return core.join(pieces);
};

core.join = (pieces) => {
  if (pieces.length === 1) return pieces[0];
  const all = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
  pieces.reduce((at, piece) => (all.set(piece, at), at + piece.length), 0);
  return all;
};

function runScript() {
  const file = program.Argv[1];
  const code = native("toText", core.readFile(file).buffer, "utf8");
  const module = { id: ".", exports: {}, filename: file };
  const require = (name) => library("modules").createRequire(file)(name);
  core.main = require.main = module;
  let body;
  try {
    if (!file.endsWith(".mjs")) body = core.compile(code, file);
  } catch (error) {
    if (!/\b(import|export|await|require|module|exports)\b/.test(code)) throw error;
  }
  if (body) return body.call(module.exports, module.exports, require, module, file, program.Dir);
  core.unsettled = true;
  native("evaluate", core.withMeta(code, file, true), file, 1).then(
    () => (core.unsettled = false),
    (error) => (rejections.clear(), (core.unsettled = false), core.uncaught(error)),
  );
}

const events = {
  start: () => void (program.Argv[0] === "brig-cells" ? library("cells") : runScript()),
  idle,
  timer: () => library("timers").fire(),
  finished: (id, value) => settle(id, "done", value),
  failed: (id, message) => settle(id, "failed", new Error(message)),
  rejected: (promise, reason) => void rejections.set(promise, reason),
  handled: (promise) => void rejections.delete(promise),
  uncaught: (error) => core.uncaught(error),
  interrupt: () => core.interrupt(),
  resolve: (importer, name) => library("modules").resolveImport(name, importer),
  load: (name) => library("modules").asESModule(name),
};
core.stringify = stringify;
core.parse = parse;
return (event, a, b) => events[event](a, b);
