// Stands in for node:test, so that each test has its own verdict and the same ones run on every version of Node.
"use strict";

// A runner has plan(names), attempt(name, body), skip(why, declared) and failed(error).
module.exports = function suites(runner) {
  const newSuite = (name, parent, options) =>
    ({ name, parent, options, children: [], before: [], after: [], beforeEach: [], afterEach: [] });
  const root = newSuite("", null, {});
  let current = root;
  const describing = [];

  function parse(args, extra) {
    const body = args.find((arg) => typeof arg === "function");
    const name = typeof args[0] === "string" ? args[0] : body?.name || "<anonymous>";
    return { name, body, options: { ...args.find((arg) => arg && typeof arg === "object"), ...extra } };
  }

  function withVariants(add) {
    const plain = (...args) => add(parse(args));
    const variant = (option) => (...args) => add(parse(args, { [option]: true }));
    return Object.assign(plain, { skip: variant("skip"), todo: variant("todo"), only: variant("only") });
  }

  const pathOf = (node) => (node.parent?.name ? `${pathOf(node.parent)} > ` : "") + node.name;
  const leaves = (node) => (node.children ? node.children.flatMap(leaves) : [node]);
  const lineage = (suite) => (suite ? [...lineage(suite.parent), suite] : []);
  const isLeftOut = (node) => lineage(node).some(({ options }) => options.skip || options.todo);

  const test = withVariants((node) => {
    current.children.push({ ...node, parent: current });
    return Promise.resolve();
  });
  const describe = withVariants(({ name, body, options }) => {
    const outer = current;
    outer.children.push((current = newSuite(name, outer, options)));
    try {
      describing.push(body?.({ name }));
    } finally {
      current = outer;
    }
  });
  const hook = (when) => (body) => void current[when].push(body);

  const call = (body, context) =>
    body.length < 2 ? body.call(context, context) : new Promise((resolve, reject) => {
      body.call(context, context, (error) => (error ? reject(error) : resolve()));
    });

  // run runs a test's body. A subtest that fails is a failure of the test that it is in.
  async function run(name, body, outer = { beforeEach: [], afterEach: [] }) {
    const own = { before: [], after: [], beforeEach: [], afterEach: [] };
    let subtests = Promise.resolve();
    let mocked, planned, counted = 0;
    const context = {
      name, fullName: name, signal: new AbortController().signal, diagnostic() {}, runOnly() {}, timeout() {},
      skip: (why = "") => runner.skip(why, false),
      todo: (why = "") => runner.skip(why, false),
      plan: (count) => (planned = count),
      get mock() {
        return (mocked = require("node:test").mock);
      },
      assert: new Proxy({}, { get: (_, key) => (...args) => (counted++, require("node:assert")[key](...args)) }),
      test: withVariants((sub) => {
        counted++;
        const next = async () => {
          for (const before of own.before.splice(0)) await call(before, context);
          if (sub.body && !sub.options.skip && !sub.options.todo) await run(sub.name, sub.body, own);
        };
        return (subtests = subtests.then(next).catch(runner.failed));
      }),
    };
    for (const when of Object.keys(own)) context[when] = (hook) => void own[when].push(hook);
    try {
      for (const before of outer.beforeEach) await call(before, context);
      await call(body, context);
      for (let waited; waited !== subtests; ) await (waited = subtests);
      if (planned !== undefined) require("node:assert").strictEqual(counted, planned, "the test's plan was not met");
    } finally {
      for (const after of [...own.after, ...outer.afterEach]) await call(after, context);
      mocked?.reset();
    }
  }

  async function walk(node) {
    if (!node.children) {
      const each = (when) => lineage(node.parent).flatMap((suite) => suite[when]);
      const hooks = { beforeEach: each("beforeEach"), afterEach: each("afterEach").reverse() };
      const leftOut = isLeftOut(node) || !node.body;
      return runner.attempt(pathOf(node), () => (leftOut ? runner.skip("", true) : run(node.name, node.body, hooks)));
    }
    const hooks = async (when) => {
      for (const hook of isLeftOut(node) ? [] : node[when]) await call(hook, { name: node.name });
    };
    await hooks("before");
    for (const child of node.children) await walk(child);
    await hooks("after");
  }

  const hooks = Object.fromEntries(["before", "after", "beforeEach", "afterEach"].map((when) => [when, hook(when)]));
  const api = Object.assign(test, { test, it: test, describe, suite: describe }, hooks);
  Object.defineProperty(api, "mock", { enumerable: true, get: () => require("node:test").mock });
  return {
    api,
    async runAll() {
      await Promise.all(describing);
      runner.plan(leaves(root).map(pathOf));
      await walk(root);
    },
  };
};
