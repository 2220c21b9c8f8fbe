// Runs cells as a notebook does, taking them from descriptor 3.
"use strict";

const fs = require("node:fs");
const { Module, SourceMap, createRequire, isBuiltin } = require("node:module");
const net = require("node:net");
const { Readable } = require("node:stream");
const { URL, pathToFileURL } = require("node:url");
const { inspect, types } = require("node:util");
const vm = require("node:vm");
const watchdog = globalThis.process.binding("contextify");

// Bound now, because a cell may declare any of these names.
const { process, Buffer, Error, JSON, Map, Object, Promise, String, SyntaxError, clearInterval, setImmediate, setInterval } = globalThis;
const { close, closeSync } = fs;

const MAX_TEXT = 1 << 20;
const POLL_MS = 20;
const BUNDLE = "application/vnd.brig.bundle+json";
const SOURCE_MAP = /\n\/\/# sourceMappingURL=data:application\/json;base64,(\S+)\s*$/;

const channel = new net.Socket({ fd: 3 });
const sources = new Map();
// What cells take for their own file.
const ownFile = `${process.cwd()}/cell.js`;
let work = null;
let running = null;
let guarded = false;

const shorten = (text) => (text.length <= MAX_TEXT ? text : `${text.slice(0, MAX_TEXT / 2)}…${text.slice(-MAX_TEXT / 2)}`);
const render = (value) => shorten(inspect(value, { depth: 4 }));
const send = (event) => channel.write(`\n${JSON.stringify(event)}\n`);
const sendBundle = (bundle) => send({ display: { mime: BUNDLE, text: JSON.stringify(bundle) } });

function display(content, mime) {
  if (types.isUint8Array(content) && mime) send({ display: { mime, base64: Buffer.from(content).toString("base64") } });
  else if (typeof content === "string") send({ display: { mime: mime ?? "text/plain", text: content } });
  else send({ display: { mime: "text/plain", text: render(content) } });
}

// Keeps the frames of cells and of files in /box, and gives a cell's frames their source lines.
function frames(stack) {
  return stack.split("\n").flatMap((frame) => {
    const at = /^ {4}at (?:(.*) \()?(?:async )?(<cell \d+>):(\d+):(\d+)\)?$/.exec(frame);
    if (!at) return /^ {4}at .*\/box\//.test(frame) && !/node_modules|\[eval\]/.test(frame) ? [frame] : [];
    const { lines, map } = sources.get(at[2]) ?? { lines: [] };
    const line = map ? map.findEntry(at[3] - 1, at[4] - 1).originalLine + 1 : Number(at[3]);
    if (lines[line - 1] === undefined) return [];
    return [at[1] ? `    at ${at[1]} (${at[2]}:${line})` : `    at ${at[2]}:${line}`, `      ${lines[line - 1].trim()}`];
  });
}

function describe(error) {
  try {
    if (!types.isNativeError(error) && !(error instanceof Error)) {
      return { name: "Uncaught", message: render(error), traceback: `Uncaught ${render(error)}\n` };
    }
    const [name, message] = [String(error.name), String(error.message)];
    const lines = [`${name}: ${message}`, ...frames(String(error.stack))];
    if (error.cause !== undefined) lines.push(`Caused by ${error.cause instanceof Error ? String(error.cause) : render(error.cause)}`);
    return { name, message, traceback: lines.join("\n") + "\n" };
  } catch {
    return { name: "Error", message: "the thrown value cannot be described", traceback: "" };
  }
}

function failureOf(step) {
  try {
    return void step();
  } catch (error) {
    return describe(error);
  }
}

function end(cell, outcome) {
  if (running !== cell) return;
  running = null;
  clearInterval(cell.poll);
  channel.ref();
  work.end();
  // Rejections that nobody handled are reported first.
  setImmediate(() => {
    for (const undo of cell.undo) {
      try {
        undo();
      } catch {
        // The cell has broken what it was lent, and still has its answer.
      }
    }
    send({ done: { id: cell.id, ...outcome } });
  });
}

function fail(cell, thrown) {
  const whole = describe(thrown);
  if (running === cell && cell.bundled && whole.traceback.length > MAX_TEXT) sendBundle({ error: whole });
  const error = { name: whole.name, message: shorten(whole.message), traceback: shorten(whole.traceback) };
  end(cell, { error, limit: ["ENOSPC", "EFBIG"].includes(thrown?.code) ? "disk" : undefined });
}

// The cell's own statements have run. It ends when a script would, which is when the event loop has nothing to do.
function conclude(cell, value) {
  if (running !== cell) return;
  const text = value === undefined ? undefined : inspect(value, { depth: 4, ...(cell.bundled && { maxStringLength: Infinity }) });
  channel.unref();
  work.whenDone(() => {
    if (text && cell.bundled) sendBundle({ main: true, data: { "text/plain": text } });
    end(cell, { value: text && !cell.bundled ? shorten(text) : undefined });
  });
}

function interrupt() {
  const message = "the cell was interrupted";
  if (running) end(running, { error: { name: "Interrupted", message, traceback: `Interrupted: ${message}\n` } });
}

// Node's watchdog holds SIGINT for good. With a listener instead, each guard would swap handlers, and a
// signal that came during the swap would kill the process.
function holdInterrupts() {
  watchdog.startSigintWatchdog();
  for (const listen of process.listeners("newListener")) {
    process.off("newListener", listen).on("newListener", (name, listener) => name !== "SIGINT" && listen(name, listener));
  }
}

// Reports whether SIGINT has come, outside a guard, since the last call.
function takeInterrupt() {
  watchdog.startSigintWatchdog();
  return watchdog.stopSigintWatchdog();
}

const callStep = new vm.Script("$cell.step()", { filename: "node:brig" });

// Takes a step, and all that it makes ready, in such a way that SIGINT stops even an endless loop.
function guard(cell, step) {
  if (takeInterrupt()) interrupt();
  if (running !== cell) return;
  hooks.step = () => {
    work.resume();
    step();
    process._tickCallback();
  };
  guarded = true;
  try {
    callStep.runInThisContext({ breakOnSigint: true, displayErrors: false });
  } catch (error) {
    if (error?.code === "ERR_SCRIPT_EXECUTION_INTERRUPTED") interrupt();
    else fail(cell, error);
  } finally {
    guarded = false;
  }
}

// What rewritten code calls.
const hooks = {
  step: null,
  // The cell goes on under guard, and never if it has been interrupted meanwhile.
  wait(awaited) {
    const cell = running;
    return new Promise((resolve, reject) => {
      const resume = (settle) => (result) => {
        if (!guarded) setImmediate(guard, cell, () => settle(result));
        else if (running === cell) settle(result);
      };
      Promise.resolve(awaited).then(resume(resolve), resume(reject));
    });
  },
  async *each(iterable) {
    const cell = running;
    for await (const item of iterable) {
      if (running !== cell) await new Promise(() => {});
      yield await hooks.wait(item);
    }
  },
  import: null,
  meta: {
    url: pathToFileURL(ownFile).href,
    filename: ownFile,
    dirname: process.cwd(),
    main: true,
    resolve(name) {
      if (isBuiltin(name)) return name.startsWith("node:") ? name : `node:${name}`;
      return /^(\.{0,2}\/|\w+:)/.test(name) ? new URL(name, hooks.meta.url).href : pathToFileURL(createRequire(ownFile).resolve(name)).href;
    },
  },
  async pick(name, wanted, attributes) {
    const loaded = await hooks.import(name, Object.keys(attributes).length > 0 ? { with: attributes } : undefined);
    return wanted.map((key) => {
      if (key !== "*" && !(key in loaded)) throw new SyntaxError(`the module '${name}' has no export named '${key}'`);
      return key === "*" ? loaded : loaded[key];
    });
  },
};

// Makes the data descriptor 0, for the cell and for its children.
function setStdin(data) {
  const name = data ? `/tmp/.stdin-${process.pid}` : "/dev/null";
  if (data) fs.writeFileSync(name, data);
  closeSync(0);
  fs.openSync(name);
  if (data) fs.unlinkSync(name);
  let stream;
  const get = () => (stream ??= Readable.from(data ? [data] : [], { objectMode: false }));
  Object.defineProperty(process, "stdin", { get, configurable: true });
}

// Later cells need the standard streams. Were one closed, the next file to be opened would get what is printed.
function keepStreams() {
  const isStandard = (fd) => fd === 0 || fd === 1 || fd === 2;
  fs.closeSync = (fd) => (isStandard(fd) ? undefined : closeSync(fd));
  fs.close = (fd, done = () => {}) => (isStandard(fd) ? process.nextTick(done, null) : close(fd, done));
  for (const stream of [process.stdout, process.stderr]) {
    // Output must be on its way before the event that follows it.
    stream._handle?.setBlocking(true);
    stream.end = (...args) => {
      const done = typeof args.at(-1) === "function" ? args.pop() : () => {};
      stream.write(args[0] ?? "", args[1], () => (done(), stream.emit("finish")));
      return stream;
    };
  }
}

// Gives cells what a script has as the main module.
function becomeMain() {
  const main = Object.assign(new Module("."), { filename: ownFile, path: process.cwd(), paths: Module._nodeModulePaths(process.cwd()) });
  process.mainModule = main;
  const names = { module: main, exports: main.exports, require: createRequire(ownFile), __filename: ownFile, __dirname: main.path };
  Object.assign(globalThis, names);
}

// Applies what holds for one cell.
function enter(request, cell) {
  const { undo } = cell;
  const { BRIG_DISPLAY, ...env } = request.env ?? {};
  cell.bundled = BRIG_DISPLAY === "bundles";
  process.argv = [process.execPath, ownFile, ...(request.args ?? [])];
  for (const [name, value] of Object.entries(env)) {
    const before = process.env[name];
    undo.push(() => (before === undefined ? delete process.env[name] : (process.env[name] = before)));
    process.env[name] = value;
  }
  if (request.dir) {
    const before = process.cwd();
    process.chdir(request.dir);
    undo.push(() => process.chdir(before));
  }
  if (request.stdin) {
    undo.push(() => setStdin(null));
    setStdin(Buffer.from(request.stdin, "base64"));
  }
}

function remember(name, code) {
  const inline = SOURCE_MAP.exec(code);
  const payload = inline && JSON.parse(Buffer.from(inline[1], "base64").toString());
  sources.set(name, { lines: (payload?.sourcesContent?.[0] ?? code).split(/\r?\n/), map: payload && new SourceMap(payload) });
}

function start(cell, request, rewrite) {
  const filename = `<cell ${request.id}>`;
  enter(request, cell);
  remember(filename, request.code);
  let parts;
  try {
    parts = rewrite(request.code);
  } catch (error) {
    if (error.loc) {
      error.message = error.message.replace(/ \(\d+:\d+\)$/, "");
      error.stack = `    at ${filename}:${error.loc.line}:${error.loc.column + 1}`;
    }
    throw error;
  }
  const body = new vm.Script(`(async () => {\n${parts.body}\n})`, { filename, lineOffset: -1 });
  for (const name of parts.names) {
    // Some of Node's globals, such as crypto, cannot be assigned to.
    if (!Object.getOwnPropertyDescriptor(globalThis, name)?.writable) {
      Object.defineProperty(globalThis, name, { value: undefined, writable: true, enumerable: true, configurable: true });
    }
  }
  if (parts.functions) vm.runInThisContext(parts.functions, { filename, displayErrors: false });
  // A last expression that is a promise is awaited, so that a cell ending in main() runs to its end.
  body
    .runInThisContext({ displayErrors: false })()
    .then((result) => (types.isPromise(result?.[0]) ? hooks.wait(result[0]).then((value) => [value]) : result))
    .then((result) => conclude(cell, result?.[0]))
    .catch((error) => fail(cell, error));
}

module.exports = function serve(rewrite, watchWork, reseed, importModule) {
  hooks.import = importModule;
  process.execArgv = [];
  Error.stackTraceLimit = 30;
  Object.defineProperty(globalThis, "$cell", { value: hooks });
  globalThis.display = display;
  keepStreams();
  work = watchWork([channel, process.stdout, process.stderr]);
  channel._handle.setBlocking(true);
  holdInterrupts();
  process.on("uncaughtException", (error) => {
    if (process.listenerCount("uncaughtException") > 1) return; // the code handles its own
    if (running) fail(running, error);
    else process.stderr.write(shorten(describe(error).traceback));
  });

  let pending = [];
  channel.on("end", () => process.exit(0));
  channel.on("data", (chunk) => {
    // The host sends a request only once the last has been answered.
    pending.push(chunk);
    if (chunk.at(-1) !== 0x0a) return;
    const request = JSON.parse(Buffer.concat(pending).toString());
    pending = [];
    if (request.reseed) return send({ done: { id: request.id, error: failureOf(reseed) } });
    takeInterrupt(); // one that was meant for the last cell
    const poll = work.unseen(() => setInterval(() => (takeInterrupt() ? interrupt() : work.check()), POLL_MS).unref());
    const cell = { id: request.id, undo: [], poll };
    work.begin();
    running = cell;
    guard(cell, () => start(cell, request, rewrite));
  });
  // Node puts back its own "module" when the script of -e returns.
  process.nextTick(() => (becomeMain(), send({ ready: true })));
};
