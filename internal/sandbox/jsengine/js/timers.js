// Timers, in a binary heap ordered by when they are due and then by when they were set.
"use strict";
const heap = [];
const active = new Map();
let lastId = 0;
let order = 0;
let referenced = 0;

const before = (a, b) => a.due < b.due || (a.due === b.due && a.order < b.order);

function push(entry) {
  let i = heap.length;
  for (; i > 0 && before(entry, heap[(i - 1) >> 1]); i = (i - 1) >> 1) heap[i] = heap[(i - 1) >> 1];
  heap[i] = entry;
}

function pop() {
  const last = heap.pop();
  let i = 0;
  for (let child; (child = 2 * i + 1) < heap.length; i = child) {
    if (child + 1 < heap.length && before(heap[child + 1], heap[child])) child++;
    if (!before(heap[child], last)) break;
    heap[i] = heap[child];
  }
  if (heap.length > 0) heap[i] = last;
}

// Timers that are set in one turn count from one moment, so that the shorter always fires first.
let turnStart;

class Timeout {
  #id = ++lastId;
  #referenced = true;
  #entry;
  #run;
  #delay;
  #repeats;
  #cell = core.cell;

  constructor(callback, delay, repeats, args) {
    if (typeof callback !== "function") throw new TypeError('The "callback" argument must be of type function');
    this.#run = () => callback.apply(this, args);
    this.#delay = delay;
    this.#repeats = repeats;
    this.refresh();
  }

  refresh() {
    this.close();
    active.set(this.#id, this);
    this.#count(+this.#referenced);
    push((this.#entry = { due: (turnStart ??= core.now()) + this.#delay, order: ++order, fire: () => this.#fire() }));
    return this;
  }

  #count(change) {
    referenced += change;
    if (this.#cell && !this.#repeats) this.#cell.pending += change;
  }

  // No cell waits for what an interval begins, until its last round has ended.
  #fire() {
    core.cell = this.#repeats ? null : this.#cell;
    if (this.#repeats) this.refresh();
    else this.close();
    this.#run();
    if (!active.has(this.#id)) core.cell = this.#cell;
  }

  close() {
    if (active.delete(this.#id)) {
      this.#count(-this.#referenced);
      this.#entry.fire = null;
    }
    return this;
  }

  #reference(wanted) {
    if (active.has(this.#id)) this.#count(wanted - this.#referenced);
    this.#referenced = wanted;
    return this;
  }

  ref() { return this.#reference(true); }
  unref() { return this.#reference(false); }
  hasRef() { return this.#referenced; }
  [Symbol.toPrimitive]() { return this.#id; }
}

function next() {
  while (heap.length > 0 && !heap[0].fire) pop();
  return heap[0];
}

const inRange = (delay) => (delay >= 1 && delay < 2 ** 31 ? +delay : 1);
const clear = (timer) => void active.get(Number(timer))?.close();

const api = {
  setTimeout: (callback, delay, ...args) => new Timeout(callback, inRange(delay), false, args),
  setInterval: (callback, delay, ...args) => new Timeout(callback, inRange(delay), true, args),
  setImmediate: (callback, ...args) => new Timeout(callback, 0, false, args),
  clearTimeout: clear,
  clearInterval: clear,
  clearImmediate: clear,
  promises: {
    setTimeout: (delay, value) => new Promise((resolve) => api.setTimeout(resolve, delay, value)),
    setImmediate: (value) => new Promise((resolve) => api.setImmediate(resolve, value)),
  },
};

module.exports = {
  api,
  alive: () => referenced > 0,
  delay() {
    turnStart = undefined;
    return next() ? Math.max(0, next().due - core.now()) : Infinity;
  },
  fire: () => void next().fire(),
  mark: () => lastId,
  clearSince(mark) {
    for (const [id, timer] of active) if (id > mark) timer.close();
  },
};
