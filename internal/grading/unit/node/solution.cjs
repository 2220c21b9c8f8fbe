// Runs in the solution's sandbox, and does what the tests ask of the solution.
//
// The solution can change all of this, and gains nothing by it: brig and the tests believe only that a reply is the
// solution's answer.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const { createRequire } = require("node:module");
const { types } = require("node:util");
const vm = require("node:vm");
const { ERRORS, Table, exit, isModule, receive, send, takeStreams } = require("./wire.cjs");

const FILE = path.resolve("solution.js");
const { setImmediate, setTimeout, clearTimeout } = globalThis;
const { stringify, parse } = JSON;

const objects = [];
const numbers = new Map();
const lent = new Map();
const lentNumbers = new Map();
// settled holds the outcomes of promises that the tests have not heard of, and wake ends a wait for one.
const settled = [];
let wake = () => {};

function numberOf(value) {
  if (!numbers.has(value)) {
    const number = objects.push(value) - 1;
    numbers.set(value, number);
    const tell = (ok) => (outcome) => wake(settled.push([number, ok, outcome]));
    if (types.isPromise(value)) value.then(tell(true), tell(false));
  }
  return numbers.get(value);
}

function leave(why) {
  send("X", why);
  exit(1);
}

const where = (error) => (/solution\.m?js:(\d+)/.exec(error?.stack) ?? []).slice(1).map((n) => ` at line ${n}`).join("");

class Values extends Table {
  isRemote() {
    return false;
  }

  // An object with behaviour stays here.
  isRecord(value) {
    const inherited = Object.getPrototypeOf(value);
    const isData = (d) => "value" in d && typeof d.value !== "function";
    return (inherited === null || inherited === Object.prototype) &&
      Reflect.ownKeys(value).every((key) => isData(Object.getOwnPropertyDescriptor(value, key)));
  }

  foreign(value) {
    if (lentNumbers.has(value)) return ["yours", lentNumbers.get(value)];
    if (typeof value === "symbol") return ["symbol", numberOf(value), value.description];
    if (typeof value === "function" && (value === Error || value.prototype instanceof Error)) {
      if (ERRORS[value.name] === value) return ["known", value.name];
      return ["class", numberOf(value), value.name, this.put(Object.getPrototypeOf(value))];
    }
    if (value instanceof Error) {
      const members = Object.entries({ ...value, ...("cause" in value && { cause: value.cause }) }).flat();
      return ["error", this.put(value.constructor), String(value.message), this.putAll(members), where(value)];
    }
    const kind = types.isPromise(value) ? "promise" : typeof value === "function" ? "function" : "handle";
    return [kind, numberOf(value), kind === "handle" ? String(value.constructor?.name ?? "Object") : "Function"];
  }

  adopt([kind, first, second]) {
    if (kind === "handle") return objects[first];
    if (kind === "error") return new (ERRORS[first] ?? Error)(second);
    if (!lent.has(first)) {
      let value = Symbol(second);
      if (kind === "promise") value = new Promise((...settle) => lent.set(`settle ${first}`, settle));
      if (kind === "function") {
        value = function (...args) {
          return ask(value, this === globalThis ? undefined : this, args);
        };
        Object.defineProperty(value, "length", { value: second });
      }
      lent.set(first, value);
      lentNumbers.set(value, first);
    }
    return lent.get(first);
  }
}

// ask calls a function of the tests'. That may call the solution in turn.
function ask(...asked) {
  const table = new Values();
  send("R", stringify(["ask", table.put(asked), table.written(0)]));
  for (;;) {
    const message = parse(receive()[1]);
    if (message[0] === "return" || message[0] === "throw") {
      table.read(message[2]);
      if (message[0] === "throw") throw table.get(message[1]);
      return table.get(message[1]);
    }
    const [run, reply] = prepare(message);
    reply(...attempt(run));
  }
}

const isBusy = () => process.getActiveResourcesInfo().some((kind) => !/Pipe|TTY|Close/.test(kind));

// turn lets the event loop run, until a promise settles or for so many milliseconds.
async function turn(patience) {
  await new Promise(setImmediate);
  if (patience > 0 && settled.length === 0 && isBusy()) {
    let timer;
    await new Promise((resolve) => (timer = setTimeout((wake = resolve), patience)));
    clearTimeout(timer);
  }
  return settled.splice(0);
}

async function load(source, names) {
  const finder = `(name) => { try { return eval(name); } catch { return undefined; } }`;
  const own = { exports: {} };
  let script, find;
  try {
    const parameters = ["exports", "require", "module", "__filename", "__dirname"];
    script = vm.compileFunction(`${source}\n;return ${finder}`, parameters, { filename: FILE });
  } catch (error) {
    if (!isModule(error)) unparsed(error);
  }
  try {
    if (script) {
      find = script.call(own.exports, own.exports, createRequire(FILE), own, FILE, path.dirname(FILE));
    } else {
      fs.writeFileSync("solution.mjs", `${source}\n;export const __find = ${finder};`);
      own.exports = await import(path.resolve("solution.mjs"));
      find = own.exports.__find;
    }
  } catch (error) {
    if (!script && error instanceof SyntaxError && !where(error)) unparsed(error);
    leave(`threw ${error}${where(error)} as it was loaded`);
  }
  const whole = names.length === 1 && [own.exports, own.exports?.default].find((f) => typeof f === "function");
  return names.map((name) => {
    const found = Object.hasOwn(own.exports ?? {}, name) ? own.exports[name] : find?.(name) ?? (whole || undefined);
    return found === undefined ? leave(`does not define ${name}`) : found;
  });
}

function unparsed(error) {
  send("U", `${error}${where(error)}`);
  exit(1);
}

const operations = {
  apply: Reflect.apply,
  construct: Reflect.construct,
  get: Reflect.get,
  set: Reflect.set,
  has: Reflect.has,
  deleteProperty: Reflect.deleteProperty,
  entries: Object.entries,
  text: String,
  isInstance: (value, type) => value instanceof type,
  settle: (number, ok, value) => void lent.get(`settle ${number}`)[ok ? 0 : 1](value),
  turn,
};

function attempt(run) {
  try {
    return ["return", run()];
  } catch (error) {
    return ["throw", error];
  }
}

// prepare returns a request's work, and the function that sends its outcome.
function prepare([op, args, nodes]) {
  const table = new Values();
  table.read(nodes);
  const changes = table.remember();
  const reply = (how, value) =>
    send("R", stringify([how, table.put(value), changes(), isBusy(), table.written(nodes.length)]));
  return [() => operations[op](...table.getAll(args)), reply];
}

async function main() {
  takeStreams();
  const source = receive()[1].toString().replace(/^\uFEFF/, "").replace(/^#!/, "//");
  operations.load = (names) => load(source, names);
  process.on("uncaughtException", (error) => leave(`threw ${error}${where(error)}`));
  for (;;) {
    const message = parse(receive()[1]);
    const [run, reply] = prepare(message);
    const [how, value] = attempt(run);
    reply(how, message[0] === "load" || message[0] === "turn" ? await value : value);
  }
}

main();
