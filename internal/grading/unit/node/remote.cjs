// The solution as the tests see it: data that was copied, errors that were rebuilt, and handles.
//
// A reply is hostile. No comparison with the tests' own data is ever left to the solution, and nothing that it says
// can skip a test or hide a failed assertion.
"use strict";
const { inspect, types } = require("node:util");
const { ERRORS, Table, define, receive, send } = require("./wire.cjs");

const { setImmediate, setTimeout } = globalThis;
const { stringify, parse } = JSON;

// Abort unwinds a test whose verdict brig has already, so that catching it changes nothing.
class Abort extends Error {}

const link = { names: [], roots: [], calls: 0, alive: false, last: null, compared: "" };
// remotes has the number and the type of each handle, and origins says where the solution threw an error.
const remotes = new WeakMap();
const origins = new WeakMap();
let handles, lent, pending, busy, timer, hurried;

const fail = (verdict, why) => send("V", `${verdict} ${String(why).slice(0, 4000)}`);

function abort(verdict, why) {
  fail(verdict, why);
  throw new Abort("the test has failed");
}

function numberOf(remote) {
  const { number, life } = remotes.get(remote);
  return life === handles ? number : abort("RE", "the test uses an object that was lost when the solution ended");
}

function register(remote, number, type) {
  remotes.set(remote, { number, type, life: handles });
  handles.set(number, remote);
  return remote;
}

// load starts the solution. After it has ended, the names that the tests hold lead to the new one.
function load() {
  [handles, lent, pending, link.alive] = [new Map(), [], new Map(), true];
  const calls = link.calls;
  const found = ask("load", link.names);
  link.calls = calls;
  if (!Array.isArray(found)) abort("RE", "the solution sent a reply that cannot be read");
  link.names.forEach((_, i) => {
    link.roots[i] ??= found[i];
    if (remotes.has(link.roots[i]) && remotes.has(found[i])) register(link.roots[i], numberOf(found[i]), "Function");
  });
}

function read(step) {
  try {
    return step();
  } catch (error) {
    if (error instanceof Abort) throw error;
    return abort("RE", `the solution sent a reply that cannot be read: ${error.name}`);
  }
}

function exchange(message) {
  send("C", stringify(message));
  const parts = [];
  for (let kind, part; kind !== "R"; parts.push(part)) {
    [kind, part] = receive();
    if (kind === "X") {
      link.alive = busy = false;
      for (const [, reject] of pending.values()) reject(new Abort("the solution has ended"));
      pending.clear();
      throw new Abort("the solution has ended");
    }
  }
  return read(() => {
    const text = Buffer.concat(parts).toString();
    const reply = [...parse(text)];
    // A few nodes that each name the next twice are a value of any size.
    if (text.length < 1 << 16 && text.split("[").length > 3 * reply.at(-1).length + 24) send("W");
    return reply;
  });
}

function ask(op, ...args) {
  if (!link.alive) load();
  const table = new Values();
  const request = [op, table.putAll(args), table.written(0)];
  link.calls++;
  let reply = exchange(request);
  while (reply[0] === "ask") reply = exchange(serve(reply));
  const value = read(() => table.take(reply));
  schedule(op === "turn" && !busy && value?.length === 0);
  if (reply[0] === "throw") throw value;
  return value;
}

// serve calls a function that the tests passed.
function serve([, asked, nodes]) {
  const table = new Values();
  const [target, self, args] = read(() => {
    table.read(nodes);
    const [target, self, args] = table.get(asked);
    if (typeof target !== "function" || !lent.includes(target)) throw new TypeError("not a function of the tests'");
    return [target, self, [...args]];
  });
  let reply;
  try {
    reply = ["return", table.put(Reflect.apply(target, self, args))];
  } catch (error) {
    if (error instanceof Abort) throw error;
    if (error?.code === "ERR_ASSERTION") abort("WA", `in a function that the solution called: ${error.message}`);
    reply = ["throw", table.put(error)];
  }
  return [...reply, table.written(nodes.length)];
}

// schedule gives the solution's event loop turns while it has timers, or promises that the tests may be waiting for.
function schedule(idle) {
  if (pending.size > 0 && !idle && !hurried) {
    hurried = setImmediate(() => turn(5, (hurried = null)));
  } else if (busy && !timer) {
    timer = setTimeout(() => turn(0, (timer = null)), 1).unref();
  }
}

function turn(patience) {
  if (!link.alive) return;
  try {
    const settled = ask("turn", patience);
    read(() => {
      for (const [number, ok, value] of settled) {
        pending.get(number)?.[ok ? 0 : 1](value);
        pending.delete(number);
      }
    });
  } catch (error) {
    if (!(error instanceof Abort)) fail("RE", "the solution's event loop failed");
  }
}

const INSPECT = inspect.custom;

function handle(number, type, callable) {
  // A bound function has no property that a proxy would have to repeat.
  const target = callable ? function () {}.bind() : {};
  const label = () => `[the solution's ${type}]`;
  Object.defineProperty(target, INSPECT, { value: label, configurable: true });
  const entries = () => read(() => new Map(ask("entries", proxy).map(([key, value]) => [String(key), value])));
  const local = {
    __proto__: null,
    [INSPECT]: label,
    [Symbol.hasInstance]: (value) => remotes.has(value) && ask("isInstance", value, proxy) === true,
    [Symbol.toPrimitive]: (hint) => {
      link.compared = type;
      // As a number, or in ==, it would be the solution's to choose again at each comparison.
      return hint === "string" ? String(ask("text", proxy)) : NaN;
    },
    ...(callable && { call: Function.prototype.call, apply: Function.prototype.apply, bind: Function.prototype.bind }),
  };
  const proxy = new Proxy(target, {
    apply(_, self, args) {
      const value = ask("apply", proxy, self === globalThis ? undefined : self, args);
      link.last = [link.names[link.roots.indexOf(proxy)] ?? "a method", args, value];
      return value;
    },
    construct: (_, args) => Object(ask("construct", proxy, args)),
    get(_, key) {
      if (key in local) return local[key];
      const crosses = typeof key === "string" || key === Symbol.iterator || key === Symbol.asyncIterator;
      return crosses ? ask("get", proxy, key) : undefined;
    },
    set: (_, key, value) => ask("set", proxy, key, value) === true,
    has: (_, key) => typeof key === "string" && ask("has", proxy, key) === true,
    deleteProperty: (_, key) => ask("deleteProperty", proxy, key) === true,
    ownKeys: () => [...entries().keys()],
    getOwnPropertyDescriptor(_, key) {
      const all = typeof key === "string" ? entries() : new Map();
      return all.has(key) ? { value: all.get(key), writable: true, enumerable: true, configurable: true } : undefined;
    },
    getPrototypeOf: () => (callable ? Function.prototype : prototypeOf(type)),
  });
  return register(proxy, number, type);
}

const prototypes = new Map([["Object", Object.prototype]]);

function prototypeOf(type) {
  if (!prototypes.has(type)) prototypes.set(type, {});
  return prototypes.get(type);
}

function errorClass(name, parent) {
  if (parent !== Error && !(parent.prototype instanceof Error && !types.isProxy(parent))) throw new TypeError(name);
  return Object.defineProperty(class extends parent {}, "name", { value: String(name) });
}

class Values extends Table {
  isRemote(value) {
    return remotes.has(value);
  }

  // An object of a class of the tests' travels as its properties.
  isRecord(value) {
    return Object.prototype.toString.call(value) === "[object Object]" && !(value instanceof Error);
  }

  foreign(value) {
    if (remotes.has(value)) return ["handle", numberOf(value)];
    const known = [...handles].find(([, symbol]) => symbol === value);
    if (known) return ["handle", known[0]];
    if (value instanceof Error) return ["error", value.name, String(value.message)];
    const kind = types.isPromise(value) ? "promise" : typeof value;
    if (kind === "object") abort("JE", `the tests pass a value of type ${value[Symbol.toStringTag]}, which cannot cross`);
    if (!lent.includes(value)) {
      const [number, life] = [lent.push(value) - 1, handles];
      const tell = (ok) => (outcome) => {
        if (outcome?.code === "ERR_ASSERTION") fail("WA", `in a promise that the solution was given: ${outcome.message}`);
        if (life === handles && link.alive) ask("settle", number, ok, outcome);
      };
      if (kind === "promise") value.then(tell(true), tell(false));
    }
    return [kind, lent.indexOf(value), kind === "function" ? value.length : value.description];
  }

  adopt([kind, first, second, third, fourth]) {
    if (kind === "known" && first in ERRORS) return ERRORS[first];
    if (kind === "yours" && Number.isInteger(first)) return lent[first];
    if (kind === "error") return this.error(this.get(first), String(second), this.getAll(third), String(fourth));
    if (!Number.isInteger(first)) throw new TypeError(kind);
    if (handles.has(first)) return handles.get(first);
    if (kind === "handle" || kind === "function") return handle(first, String(second).slice(0, 80), kind === "function");
    if (kind === "symbol") return handles.set(first, Symbol(second)).get(first);
    if (kind === "class") {
      const old = link.roots[link.names.indexOf(second)]; // as it was before the solution was started again
      const again = remotes.has(old) && !types.isProxy(old) && remotes.get(old).life !== handles;
      return register(again ? old : errorClass(second, this.get(third)), first, "Function");
    }
    if (kind !== "promise") throw new TypeError(kind);
    return register(new Promise((...settle) => pending.set(first, settle)), first, "Promise");
  }

  error(type, message, members, where) {
    const error = new (type === ERRORS[type.name] || remotes.has(type) && !types.isProxy(type) ? type : Error)(message);
    for (let i = 0; i < members.length; i += 2) {
      if (typeof error[members[i]] !== "function") define(error, members[i], members[i + 1]);
    }
    origins.set(error, where);
    return error;
  }

  take([, value, changes, isBusy, nodes]) {
    const sent = this.nodes.length;
    this.read(nodes);
    for (const [number, held] of changes) {
      if (!Number.isInteger(number) || number >= sent) throw new RangeError("not an argument");
      this.fill(number, held);
    }
    busy = isBusy === true;
    return this.get(value);
  }
}

// clues says what the solution last returned, without asking it anything.
function clues() {
  const brief = (value) => inspect(value, { depth: 2, maxArrayLength: 12, maxStringLength: 80, breakLength: Infinity });
  const [name, args, value] = link.last ?? [];
  const type = link.compared || remotes.get(value)?.type;
  return (name ? `\n${name}(${args.map(brief).join(", ")}) returned ${brief(value)}` : "") +
    (type && type !== "Promise" ? `\na value of type ${type} cannot cross to the tests, and stays a handle` : "");
}

module.exports = { Abort, clues, fail, link, load, origins, remotes };
