// Tells when the work that a cell began is done.
//
// Node knows best what keeps a script alive, so a cell ends when the event loop runs dry. All that a cell must not
// wait for is unreferenced: servers, intervals, whatever those begin, and what earlier cells left. It goes on
// running, because the channel keeps the process alive between cells.
"use strict";

const { createHook, executionAsyncResource } = require("node:async_hooks");
const { readFileSync, readdirSync, readlinkSync } = require("node:fs");
const { Socket } = require("node:net");
const { Worker } = require("node:worker_threads");
const promiseHooks = require("internal/promise_hooks");

const { process, performance, Map, Object, Set, Symbol, WeakMap, WeakSet, queueMicrotask, setImmediate } = globalThis;

// A connection, a worker or a child that takes requests may stay open for later cells. It counts as idle after
// QUIET_MS with no sign of life, or after REPLY_MS where it has not answered what it was sent last, or has been
// sent nothing and may be working on its own.
const QUIET_MS = 250;
const REPLY_MS = 5000;
const LOOK_MS = 50;

const ENDLESS = new Set(["TCPSERVERWRAP", "PIPESERVERWRAP", "UDPWRAP", "FSEVENTWRAP", "STATWATCHER", "SIGNALWRAP"]);
const CALLS_BACK_ONCE = /^Immediate$|REQ|QUERYWRAP/;
// On each resource: the cell whose work it is, or null.
const OWNER = Symbol("owner");

function orElse(fallback, read) {
  try {
    return read();
  } catch {
    return fallback; // the process or the file has gone
  }
}

// Returns the state of a process and of its descendants, from /proc.
function family(pid) {
  const all = readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .map((name) => [name, orElse("", () => readFileSync(`/proc/${name}/stat`, "latin1")).replace(/.*\) /s, "").split(" ")]);
  const members = new Map(all.filter(([name]) => name === `${pid}`));
  for (const parent of members.keys()) for (const [name, stat] of all) if (stat[1] === parent) members.set(name, stat);
  return members;
}

function listens(pids) {
  const rows = ["tcp", "tcp6"].flatMap((table) => orElse("", () => readFileSync(`/proc/net/${table}`, "latin1")).split("\n"));
  const sockets = new Set(rows.map((row) => row.trim().split(/\s+/)).flatMap((row) => (row[3] === "0A" ? [`socket:[${row[9]}]`] : [])));
  const holds = (pid) => readdirSync(`/proc/${pid}/fd`).some((fd) => sockets.has(orElse("", () => readlinkSync(`/proc/${pid}/fd/${fd}`))));
  return sockets.size > 0 && pids.some((pid) => orElse(false, () => holds(pid)));
}

const total = (list, measure) => list.reduce((sum, item) => sum + (measure(item) || 0), 0);
const internal = (thing, name) => thing[Object.getOwnPropertySymbols(thing).find((key) => key.description === name)];
const pipesOf = (thing) => (thing.stdio ?? []).filter(Boolean);

// Each kind of partner says how much it has been sent, and what shows life in it: BUSY while it is certainly at work.
const BUSY = Symbol("busy");
const connection = (socket) => ({
  sent: () => socket.bytesWritten,
  gone: () => socket.destroyed,
  life: () => (socket.connecting ? BUSY : socket.bytesRead),
});
// The http module and fetch reference a socket only while it has a request under way.
const isHTTP = (socket) => socket._httpMessage || internal(socket, "parser");

// Node announces a worker only after the code that made it has run, and may have posted to it.
const posts = new WeakMap();
const { postMessage } = Worker.prototype;
Worker.prototype.postMessage = function (...args) {
  posts.set(this, (posts.get(this) ?? 0) + 1);
  return postMessage.apply(this, args);
};

function worker(thread) {
  let online = false;
  thread.once("online", () => (online = true));
  return {
    sent: () => posts.get(thread) ?? 0,
    gone: () => thread.threadId === -1,
    life: () => (online ? Math.round(thread.performance.eventLoopUtilization().active) : BUSY),
  };
}

function child(spawned) {
  const channel = internal(spawned, "kChannelHandle");
  const written = () => total(pipesOf(spawned), (pipe) => pipe.writable && pipe.bytesWritten);
  return {
    sent: () => (channel?.bytesWritten ?? 0) + written(),
    gone: () => spawned.exitCode !== null || spawned.signalCode !== null,
    life() {
      const members = orElse(new Map(), () => family(spawned.pid));
      if (listens([...members.keys()])) return null;
      if (!spawned.connected && written() === 0) return BUSY;
      return total(pipesOf(spawned), (pipe) => pipe.bytesRead) + total([...members.values()], (stat) => Number(stat[11]) + Number(stat[12]));
    },
  };
}

function reference(thing, wanted) {
  for (const part of [thing, thing.channel, ...pipesOf(thing)]) orElse(null, () => part?.[wanted ? "ref" : "unref"]?.());
}

/** @param {object[]} own the driver's streams, which are left as they are */
module.exports = function watchWork(own) {
  let cell = null;
  // Whose code is running: the cell's, or null for what no cell waits for.
  let current = null;
  let hidden = false;
  const servers = new Set();
  const partners = new Map();

  function init(id, type, trigger, resource) {
    if (hidden || type === "PROMISE") return;
    if (ENDLESS.has(type)) servers.add(id);
    const owner = (resource[OWNER] = ENDLESS.has(type) || resource._repeat || servers.has(trigger) || current !== cell ? null : cell);
    if (resource._repeat && cell && current === cell) cell.intervals.add(resource);
    if (type === "Timeout" && !owner) resource.unref();
    // A handle is announced before it is ready for use.
    else if (ENDLESS.has(type)) queueMicrotask(() => resource.unref?.());
    else if (owner && (type === "Timeout" || CALLS_BACK_ONCE.test(type))) owner.pending.add(resource);
  }

  function before() {
    const resource = executionAsyncResource();
    if (!(OWNER in resource)) return;
    // A connection that an earlier cell made serves this one too.
    const isShared = resource[OWNER] && resource[OWNER] !== cell && "bytesRead" in resource;
    current = isShared ? cell : resource[OWNER];
    if (!cell) return;
    if (current !== cell) cell.othersRan = true;
    else cell.ran = true;
    if (!("_idleTimeout" in resource)) cell.pending.delete(resource);
  }

  // What waited for an interval's last round is the cell's again.
  function after() {
    const resource = executionAsyncResource();
    if (resource._destroyed && cell?.intervals.has(resource)) current = cell;
  }

  function meet(thing, kind) {
    if (partners.has(thing)) return;
    const partner = kind(thing);
    partners.set(thing, { ...partner, seen: { sent: 0 }, since: performance.now(), resting: false });
  }

  function rest(thing, partner) {
    partner.resting = true;
    partner.seen.sent = partner.sent();
    reference(thing, false);
  }

  // Unreferences the partners that have fallen idle, and reports whether any is at work.
  function reviewPartners() {
    const now = performance.now();
    let working = false;
    for (const [thing, partner] of partners) {
      if (partner.gone()) {
        partners.delete(thing);
        continue;
      }
      const { seen } = partner;
      const sent = partner.sent();
      if (partner.resting && sent === seen.sent) continue;
      if (partner.resting) reference(thing, true);
      const life = partner.life();
      const answered = life === BUSY || life !== seen.life;
      if (answered || sent !== seen.sent) Object.assign(partner, { since: now, resting: false, seen: { sent, life }, owes: !answered });
      // The first look cannot tell which came last, unless nothing has come at all.
      if (thing instanceof Socket ? life === 0 && sent > 0 : sent === 0) partner.owes = true;
      if (life === null || now - partner.since > (partner.owes ? REPLY_MS : QUIET_MS)) rest(thing, partner);
      else working = true;
    }
    return working;
  }

  // Sorts the handles that keep the loop alive, and reports whether any is the cell's.
  function review() {
    const handles = process._getActiveHandles().filter((thing) => !own.includes(thing));
    const pipes = new Set([...handles, ...partners.keys()].flatMap(pipesOf));
    cell.requests = handles.filter((thing) => thing instanceof Socket && !thing.server && isHTTP(thing));
    for (const socket of cell.requests) partners.delete(socket);
    for (const thing of handles) {
      if (pipes.has(thing) || cell.requests.includes(thing)) continue;
      if (thing.stdio && thing._handle?.[OWNER] === cell) meet(thing, child);
      else if (thing instanceof Socket && !thing.server && thing._handle?.[OWNER]) meet(thing, connection);
      else if (!partners.has(thing) && !(thing.constructor.name === "Pipe" && thing[OWNER] === cell)) reference(thing, false);
      // Its owner has referenced it again, as a pool does with what it has kept.
      if (partners.get(thing)?.resting) Object.assign(partners.get(thing), { resting: false, since: performance.now() });
    }
    cell.looked = performance.now();
    return reviewPartners() || cell.requests.length > 0;
  }

  function finish() {
    const done = cell?.done;
    if (!done) return;
    cell.done = null;
    done();
  }

  // Hooks on promises would make every await several times slower, and the callback that began a turn says enough.
  const { createHook: createPromiseHook } = promiseHooks;
  promiseHooks.createHook = () => () => {};
  createHook({ init, before, after }).enable();
  promiseHooks.createHook = createPromiseHook;

  process.on("worker", (thread) => (cell && current === cell ? meet(thread, worker) : thread.unref()));
  // The code's listeners are not told, because the process is not about to exit.
  const { emit } = process;
  process.emit = function (name, ...args) {
    if (name !== "beforeExit") return emit.call(this, name, ...args);
    finish();
    return false;
  };

  return {
    begin() {
      current = cell = { pending: new Set(), intervals: new WeakSet(), done: null, looked: 0 };
    },
    /** Says that the cell's own statements are running. */
    resume() {
      current = cell;
    },
    /** Makes something of the driver's own. */
    unseen(make) {
      hidden = true;
      try {
        return make();
      } finally {
        hidden = false;
      }
    },
    whenDone(done) {
      cell.done = done;
      review();
      setImmediate(() => {}); // the loop may have had its last turn
    },
    /** Is called every few milliseconds. It also ends a cell whose loop never runs dry because of what others left. */
    check() {
      if (!cell) return;
      for (const resource of cell.pending) if (resource._destroyed) cell.pending.delete(resource);
      if (!cell.done || performance.now() - cell.looked < LOOK_MS) return;
      const waiting = review() || [...cell.pending].some((resource) => resource.hasRef?.() ?? true);
      if (!waiting && cell.othersRan && !cell.ran) finish();
      else cell.othersRan = cell.ran = false;
    },
    /** Whatever the cell still has under way holds up no later one. */
    end() {
      review();
      for (const resource of cell.pending) if ("_repeat" in resource) resource.unref();
      for (const socket of cell.requests) socket.unref();
      for (const [thing, partner] of partners) rest(thing, partner);
      cell.pending.clear();
      current = cell = null;
    },
  };
};
