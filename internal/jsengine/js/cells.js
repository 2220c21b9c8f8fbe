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

let running = null;
const pieces = [];

const send = (event) => core.write(CHANNEL, core.stringify(event) + "\n");
const cut = (text) => (text.length > LONGEST ? `${text.slice(0, LONGEST)}... ${text.length - LONGEST} more characters` : text);

function listen() {
  core.start(receive, () => core.native("exit", 1), "read", CHANNEL);
}

// A request is sent only after the last one's answer, so a piece that ends a line ends a request.
function receive(buffer) {
  if (buffer.byteLength === 0) core.native("exit", 0);
  listen();
  pieces.push(new Uint8Array(buffer));
  if (pieces.at(-1).at(-1) === 10) run(core.parse(toText(core.join(pieces.splice(0)))));
}

function run({ id, code, language, args = [], env = {}, stdin = "" }) {
  core.native("forgetInterrupts");
  const cell = (running = { id, timers: timers.mark(), env: Object.keys(env).map((name) => [name, process.env[name]]) });
  Object.assign(process.env, env);
  process.argv.splice(2, Infinity, ...args);
  require("stdin").replace(toBytes(stdin, "base64"));
  let script = code;
  try {
    if (language === "typescript" || /\b(let|const|class|import|export)\b/.test(code)) script = core.native("rewrite", language, code);
  } catch (message) {
    const [first] = String(message).split("\n");
    return finish(cell, { error: { name: "SyntaxError", message: first, traceback: `SyntaxError: ${message}` } });
  }
  trace.cells.set(`<cell ${id}>`, { code, script });
  core
    .native("evaluate", script, `<cell ${id}>`, TOP_LEVEL_AWAIT)
    .then((result) => result.value) // a promise is shown as what it resolves to
    .then((value) => finish(cell, { value: value === undefined ? "" : cut(inspect(value)) }))
    .catch((error) => cell === running && finish(cell, { error: describe(error) }));
}

function describe(error) {
  if (!(error instanceof Error)) return { name: "Error", message: cut(typeof error === "string" ? error : inspect(error)), traceback: cut("Uncaught " + inspect(error)) };
  return { name: cut(String(error.name)), message: cut(String(error.message)), traceback: cut(trace.describe(error)) };
}

function finish(cell, outcome) {
  if (cell !== running) return;
  running = null;
  for (const [name, value] of cell.env) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
  send({ done: { id: cell.id, ...outcome } });
}

core.uncaught = (error) => {
  if (process.emit("uncaughtException", error)) return;
  if (running) finish(running, { error: describe(error) });
  else core.write(2, `Uncaught ${inspect(error)}\n`);
};

core.interrupt = () => {
  if (!running) return;
  timers.clearSince(running.timers);
  finish(running, { error: { name: "Interrupted", message: "the cell was interrupted", traceback: "Interrupted: the cell was interrupted" } });
};

send({ ready: true });
listen();
