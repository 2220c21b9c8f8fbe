// A kept interpreter. Package cell describes the protocol on stream 3.
"use strict";
const { inspect } = require("inspect");
const { toBytes, toText } = require("buffer");
const process = require("process");
const timers = require("timers");
const trace = require("trace");

const CHANNEL = 3;
const TOP_LEVEL_AWAIT = 1 << 7;
const LONGEST = 1 << 20;
const BUNDLE = "application/vnd.brig.bundle+json";

let running = null;
const pieces = [];

const send = (event) => core.write(CHANNEL, core.stringify(event) + "\n");
const sendBundle = (bundle) => send({ display: { mime: BUNDLE, text: core.stringify(bundle) } });
const cut = (text) => (text.length > LONGEST ? `${text.slice(0, LONGEST)}... ${text.length - LONGEST} more characters` : text);

function listen() {
  core.start(receive, () => core.native("exit", 1), "read", CHANNEL);
}

// A request is sent only after the last one's answer, so a piece that ends a line ends a request.
function receive(buffer) {
  if (buffer.byteLength === 0) core.native("exit", 0);
  listen();
  pieces.push(new Uint8Array(buffer));
  if (pieces.at(-1).at(-1) !== 10) return;
  const request = core.parse(toText(core.join(pieces.splice(0))));
  if (request.reseed) reseed(request);
  else run(request);
}

// QuickJS's generator cannot be reseeded, and code may keep the Math.random that it finds. So it finds one that can change.
let draw = Math.random;
Math.random = { random: () => draw() }.random;

function reseed({ id }) {
  let words = [];
  let at = 0;
  draw = () => {
    if (at === words.length) [words, at] = [new Uint32Array(core.native("random", 1 << 14)), 0];
    return ((words[at++] >>> 5) * 2 ** 26 + (words[at++] >>> 6)) / 2 ** 53;
  };
  send({ done: { id } });
}

function run({ id, code, language, dir, args = [], env: { BRIG_DISPLAY, ...env } = {}, stdin = "" }) {
  core.native("forgetInterrupts");
  const cell = (running = { id, timers: timers.mark(), env: Object.keys(env).map((name) => [name, process.env[name]]) });
  core.cell = Object.assign(cell, { pending: 0, bundled: BRIG_DISPLAY === "bundles" });
  Object.assign(process.env, env);
  process.argv.splice(1, Infinity, main.filename, ...args);
  require("stdin").replace(toBytes(stdin, "base64"));
  let script = code;
  try {
    if (dir) {
      cell.before = process.cwd();
      process.chdir(dir);
    }
    if (language === "typescript" || /\b(let|const|class|import|export)\b/.test(code)) script = core.native("rewrite", language, code);
  } catch (message) {
    const [first] = String(message).split("\n");
    return finish(cell, { error: { name: "SyntaxError", message: first, traceback: `SyntaxError: ${message}` } });
  }
  trace.cells.set(`<cell ${id}>`, { code, script });
  core
    .native("evaluate", script, `<cell ${id}>`, TOP_LEVEL_AWAIT)
    .then((result) => result.value) // a promise is shown as what it resolves to
    .then((value) => (cell.value = value === undefined ? "" : inspect(value)))
    .catch((error) => cell === running && fail(cell, error));
}

// A cell whose statements have run ends when the work that it began is done.
core.quiet = () => {
  const cell = running;
  if (cell?.value === undefined || core.isWaiting(cell)) return false;
  if (cell.bundled && cell.value) sendBundle({ main: true, data: { "text/plain": cell.value } });
  finish(cell, { value: cell.bundled ? "" : cut(cell.value) });
  return true;
};

function fail(cell, thrown) {
  const whole = describe(thrown);
  if (cell.bundled && whole.traceback.length > LONGEST) sendBundle({ error: whole });
  finish(cell, { error: { name: cut(whole.name), message: cut(whole.message), traceback: cut(whole.traceback) } });
}

function describe(error) {
  if (!(error instanceof Error)) return { name: "Error", message: typeof error === "string" ? error : inspect(error), traceback: "Uncaught " + inspect(error) };
  return { name: String(error.name), message: String(error.message), traceback: trace.describe(error) };
}

function finish(cell, outcome) {
  if (cell !== running) return;
  running = null;
  if (cell.before) process.chdir(cell.before);
  for (const [name, value] of cell.env) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
  send({ done: { id: cell.id, ...outcome } });
}

core.uncaught = (error) => {
  if (process.emit("uncaughtException", error)) return;
  if (running) fail(running, error);
  else core.write(2, `Uncaught ${inspect(error)}\n`);
};

core.interrupt = () => {
  if (!running) return;
  timers.clearSince(running.timers);
  finish(running, { error: { name: "Interrupted", message: "the cell was interrupted", traceback: "Interrupted: the cell was interrupted" } });
};

// Cells have what a script has as the main module. The rewriter turns import.meta into $meta.
const dirname = core.program.Dir;
const main = { id: ".", filename: dirname + "/cell.js", path: dirname, exports: {} };
core.main = globalThis.require.main = main;
globalThis.require.resolve = (name) => require("modules").createRequire(main.filename).resolve(name);
Object.assign(globalThis, { module: main, exports: main.exports, __filename: main.filename, __dirname: dirname });
Object.defineProperty(globalThis, "$meta", { value: { url: "file://" + encodeURI(main.filename), filename: main.filename, dirname, main: true } });

send({ ready: true });
listen();
