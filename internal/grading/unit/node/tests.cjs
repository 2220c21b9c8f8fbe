// Runs in the tests' sandbox: runs the top level and then each test, and tells brig their verdicts.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const { createRequire } = require("node:module");
const { types } = require("node:util");
const vm = require("node:vm");
const { exit, isModule, receive, send, takeStreams } = require("./wire.cjs");
const { Abort, clues, fail, link, load, origins, remotes } = require("./remote.cjs");

const FILE = path.resolve("test_solution.js");
const TOP_LEVEL = "top level";
const SOLUTION = /^\.\/solution(\.[cm]?js)?$/;
const { setImmediate } = globalThis;

// Leaving is the tests' own call of process.exit(0).
class Leaving extends Error {}

let lines = [];
// calls is the link's count when the current test began, and early is whether the top level made any.
let calls = 0;
let early = false;
// idle is called when nothing is left in the event loop.
let idle = () => {};

const involved = () => early || link.calls > calls;
const lineOf = (error) => Number(/test_solution\.m?js:(\d+)/.exec(error?.stack)?.[1] ?? 0);

// failed gives the verdict on what a test threw.
function failed(error) {
  if (error instanceof Abort) return fail("RE", "the solution had ended");
  if (remotes.has(error) || !(error instanceof Error)) {
    return fail(link.calls > 0 ? "RE" : "JE", `${typeof error === "string" ? error : "a value that is no Error"} was thrown`);
  }
  const line = lineOf(error);
  const place = lines[line - 1] ? `line ${line}: ${lines[line - 1].trim().slice(0, 300)}\n` : "";
  const text = `${error.name}: ${error.message}`.slice(0, 1500);
  if (origins.has(error)) return fail("RE", `${place}the solution threw ${text}${origins.get(error)}`);
  const missing = error instanceof ReferenceError || /MODULE_NOT_FOUND/.test(error.code);
  const unused = link.calls === 0 && !hasData();
  return missing || unused ? fail("JE", place + text) : fail("WA", place + text + clues());
}

const hasData = () => link.roots.some((root) => !types.isProxy(root));

// finished waits for a promise, which fails if nothing is left that could settle it.
function finished(promise) {
  return Promise.race([promise, new Promise((_, reject) => (idle = () => reject(new Error("a promise was never settled"))))]);
}

// drained waits for what the tests have left in the event loop, which may hold assertions.
const drained = () => new Promise((resolve) => (idle = resolve));

function begin(name) {
  [calls, link.last, link.compared] = [link.calls, null, ""];
  send("B", name);
}

const runner = {
  failed,
  plan: (names) => send("P", JSON.stringify(names)),
  async attempt(name, body) {
    begin(name);
    await finished((async () => body())()).catch(failed);
    await new Promise(setImmediate); // for rejections that nothing handles
    send("E");
  },
  // A test may be left out only where the solution had no say in that.
  skip(why, declared) {
    if (declared && !early) fail("SKIP", why);
    else if (involved()) fail("WA", `the test was skipped after it had used the solution, so its assertions did not run: ${why}`);
    else fail("JE", `the test skips itself, so nothing is judged: ${why}`);
  },
};
const suites = require("./suite.cjs")(runner);

// asModule runs the tests as an ES module, with its imports of node:test and of the solution led to these.
function asModule(code, bound) {
  const shared = (globalThis[Symbol.for("brig")] = { test: suites.api, solution: bound });
  for (const [name, value] of Object.entries(shared)) {
    const whole = name === "solution" && link.names.length === 1 ? `all.${link.names[0]}` : "all";
    const names = Object.keys(value).filter((key) => key !== "mock" || code.includes("mock"));
    fs.writeFileSync(`.brig/${name}.mjs`,
      `const all = globalThis[Symbol.for("brig")].${name}; export default ${whole}; export const { ${names} } = all;`);
  }
  fs.writeFileSync("test_solution.mjs", code.replace(/(\bfrom\s*|\bimport\s*\(\s*)(["'])(.+?)\2/g, (whole, lead, _, name) =>
    name === "node:test" ? `${lead}"./.brig/test.mjs"` : SOLUTION.test(name) ? `${lead}"./.brig/solution.mjs"` : whole));
  Object.assign(globalThis, bound);
  return import(path.resolve("test_solution.mjs"));
}

async function run({ code, setup, functions }) {
  [lines, link.names] = [code.split("\n"), functions];
  const bound = {};
  const real = createRequire(FILE);
  const own = Object.assign((name) => {
    if (name === "node:test") return suites.api;
    return SOLUTION.test(name) ? exported(bound, code) : real(name);
  }, real, { main: { exports: {} } });
  let script;
  try {
    const parameters = ["exports", "require", "module", "__filename", "__dirname"];
    script = vm.compileFunction(code.replace(/^#!/, "//"), parameters, { filename: FILE, contextExtensions: [bound] });
  } catch (error) {
    if (!isModule(error)) throw error;
  }
  const { test, it, describe, before, after, beforeEach, afterEach } = suites.api;
  Object.assign(globalThis, { require: own, test, it, describe, before, after, beforeEach, afterEach });
  Object.defineProperty(globalThis, "assert", { configurable: true, writable: true, value: require("node:assert") });
  vm.runInThisContext(setup, { filename: "test_setup.js" });
  load();
  functions.forEach((name, i) => (bound[name] = link.roots[i]));

  // Without node:test, all the assertions are one test, which lasts until they have nothing left to wait for.
  const plain = !/node:test|(?<![\w$.])(test|it|describe)\s*\(\s*["'`]/.test(code);
  if (plain && /assert|throw|exit/i.test(code + setup)) begin(TOP_LEVEL);
  let left = false;
  try {
    await finished(script ? script.call({}, own.main.exports, own, own.main, FILE, path.dirname(FILE)) : asModule(code, bound));
  } catch (error) {
    left = error instanceof Leaving && !lines.slice(lineOf(error)).some((line) => /assert/.test(line));
    if (!left) throw error;
  }
  early = link.calls > 0;
  await finished(suites.runAll());
  if (!left) await drained();
  if (process.exitCode) throw new Error(`the tests set the exit code to ${process.exitCode}`);
}

// exported is what require gives for the solution: its one function, where the tests take it so.
function exported(bound, code) {
  const [name] = link.names;
  const whole = link.names.length === 1 && new RegExp(`(?<![\\w$])${name.replaceAll("$", "\\$")}\\s*=\\s*require\\([^)]*\\)(?!\\.)`).test(code);
  return whole ? bound[name] : bound;
}

async function main() {
  takeStreams();
  process.on("uncaughtException", (error) => error instanceof Leaving || failed(error));
  process.on("beforeExit", () => setImmediate(idle));
  process.exit = (code = process.exitCode) => {
    const error = new (code ? Error : Leaving)(`the tests exit with code ${code ?? 0}`);
    if (code) failed(error);
    throw error;
  };
  console.assert = (held, ...why) => held || failed(new Error(["console.assert failed", ...why].join(": ")));
  await run(JSON.parse(receive()[1])).catch((error) => error instanceof Abort || failed(error));
  send("Z", link.calls > 0 || hasData() ? "used" : "");
  exit(0);
}

main();
