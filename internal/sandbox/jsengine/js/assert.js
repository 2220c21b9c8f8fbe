"use strict";
const { inspect } = require("util");

class AssertionError extends Error {
  code = "ERR_ASSERTION";
}
AssertionError.prototype.name = "AssertionError";

function check(holds, message, otherwise, details) {
  if (!holds) throw message instanceof Error ? message : Object.assign(new AssertionError(message ?? otherwise()), details);
}

function comparison(relation, holds) {
  return (actual, expected, message) =>
    check(holds(actual, expected), message, () => `Expected ${inspect(actual, { depth: 8 })} ${relation} ${inspect(expected, { depth: 8 })}`, { actual, expected });
}

function matches(error, expected) {
  if (expected instanceof RegExp) return expected.test(String(error));
  if (typeof expected === "function") return expected === Error || expected.prototype instanceof Error ? error instanceof expected : expected(error) === true;
  return Object.entries(Object(expected) === expected ? expected : {}).every(([key, value]) =>
    value instanceof RegExp ? value.test(error[key]) : core.isDeepEqual(error[key], value, true),
  );
}

const checkThrown = (error, expected, message) => check(matches(error, expected), message, () => `The error is not the one expected: ${error}`);
const ok = (value, message) => check(value, message, () => "The expression evaluated to a falsy value");

const assert = Object.assign((value, message) => ok(value, message), {
  AssertionError, ok,
  fail: (message) => check(false, message, () => "Failed"),
  equal: comparison("to equal", (a, b) => a == b || Object.is(a, b)),
  notEqual: comparison("not to equal", (a, b) => a != b),
  strictEqual: comparison("to be strictly equal to", Object.is),
  notStrictEqual: comparison("not to be strictly equal to", (a, b) => !Object.is(a, b)),
  deepEqual: comparison("to be deeply equal to", (a, b) => core.isDeepEqual(a, b, false)),
  notDeepEqual: comparison("not to be deeply equal to", (a, b) => !core.isDeepEqual(a, b, false)),
  deepStrictEqual: comparison("to be deeply and strictly equal to", (a, b) => core.isDeepEqual(a, b, true)),
  notDeepStrictEqual: comparison("not to be deeply and strictly equal to", (a, b) => !core.isDeepEqual(a, b, true)),
  match: comparison("to match", (text, pattern) => pattern.test(text)),
  doesNotMatch: comparison("not to match", (text, pattern) => !pattern.test(text)),
  doesNotThrow: (action) => void action(),
  throws(action, expected, message) {
    try {
      action();
    } catch (error) {
      return checkThrown(error, expected, message);
    }
    check(false, message, () => "Missing expected exception.");
  },
  rejects: (action, expected, message) =>
    (typeof action === "function" ? action() : action).then(
      () => check(false, message, () => "Missing expected rejection."),
      (error) => checkThrown(error, expected, message),
    ),
});

assert.strict = Object.assign((value, message) => ok(value, message), assert, {
  equal: assert.strictEqual, notEqual: assert.notStrictEqual, deepEqual: assert.deepStrictEqual, notDeepEqual: assert.notDeepStrictEqual,
});
module.exports = assert.strict.strict = assert;
