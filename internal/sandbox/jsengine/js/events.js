"use strict";
const lists = new WeakMap();

function listOf(emitter, name) {
  if (!lists.has(emitter)) lists.set(emitter, new Map());
  const byName = lists.get(emitter);
  if (!byName.has(name)) byName.set(name, []);
  return byName.get(name);
}

function add(emitter, name, listener, once, first) {
  if (typeof listener !== "function") throw new TypeError('The "listener" argument must be of type function');
  listOf(emitter, name)[first ? "unshift" : "push"]({ listener, once });
  return emitter;
}

// A function and not a class, since older code inherits with EventEmitter.call(this).
function EventEmitter() {}

Object.assign(EventEmitter.prototype, {
  on(name, listener) { return add(this, name, listener, false, false); },
  once(name, listener) { return add(this, name, listener, true, false); },
  addListener(name, listener) { return this.on(name, listener); },
  prependListener(name, listener) { return add(this, name, listener, false, true); },
  removeListener(name, listener) { return this.off(name, listener); },
  off(name, listener) {
    const list = listOf(this, name);
    const i = list.findLastIndex((entry) => entry.listener === listener);
    if (i >= 0) list.splice(i, 1);
    return this;
  },
  removeAllListeners(name) {
    if (name === undefined) lists.delete(this);
    else lists.get(this)?.delete(name);
    return this;
  },
  emit(name, ...args) {
    const list = listOf(this, name).slice();
    if (list.length === 0 && name === "error") throw args[0];
    for (const { listener, once } of list) {
      if (once) this.off(name, listener);
      listener.apply(this, args);
    }
    return list.length > 0;
  },
  listeners(name) { return listOf(this, name).map((entry) => entry.listener); },
  listenerCount(name) { return listOf(this, name).length; },
  eventNames() { return [...(lists.get(this)?.keys() ?? [])].filter((name) => this.listenerCount(name) > 0); },
  setMaxListeners() { return this; },
});

EventEmitter.EventEmitter = EventEmitter;
EventEmitter.once = (emitter, name) =>
  new Promise((resolve, reject) => {
    emitter.once(name, (...args) => (emitter.off("error", reject), resolve(args)));
    if (name !== "error") emitter.once("error", reject);
  });

module.exports = EventEmitter;
