"use strict";

function equal(a, b, strict, seen = new Map()) {
  if (Object(a) !== a || Object(b) !== b) return strict ? Object.is(a, b) : a == b || Object.is(a, b);
  if (a === b || seen.get(a) === b) return true;
  const kind = (value) => Object.prototype.toString.call(value);
  if (typeof a === "function" || kind(a) !== kind(b) || (strict && Object.getPrototypeOf(a) !== Object.getPrototypeOf(b))) return false;
  const same = (x, y) => equal(x, y, strict, seen);
  const sameContent = () => {
    if (a instanceof RegExp || a instanceof Error) return String(a) === String(b);
    if ([Date, Number, String, Boolean].some((boxed) => a instanceof boxed)) return Object.is(a.valueOf(), b.valueOf());
    if (!(a instanceof Map || a instanceof Set)) return !Array.isArray(a) || a.length === b.length;
    const matched = ([key, value]) =>
      b.has(key) ? a instanceof Set || same(value, b.get(key)) : [...b.entries()].some(([k, v]) => same(key, k) && same(value, v));
    return a.size === b.size && [...a.entries()].every(matched);
  };
  seen.set(a, b);
  const keys = Object.keys(a);
  const result = sameContent() && keys.length === Object.keys(b).length && keys.every((key) => Object.hasOwn(b, key) && same(a[key], b[key]));
  seen.delete(a);
  return result;
}

module.exports = {
  ...require("inspect"),
  TextEncoder: require("web").TextEncoder,
  TextDecoder: require("web").TextDecoder,
  isDeepStrictEqual: (a, b) => equal(a, b, true),
  inherits: (child, parent) => void Object.setPrototypeOf(child.prototype, parent.prototype),
  promisify(action) {
    if (action === require("timers").api.setTimeout) return require("timers").api.promises.setTimeout;
    return function (...args) {
      return new Promise((resolve, reject) => action.call(this, ...args, (error, result) => (error ? reject(error) : resolve(result))));
    };
  },
};
core.isDeepEqual = equal;
