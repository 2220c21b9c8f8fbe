// Drives E2B's JavaScript SDKs against the server that the environment names.
const assert = require("node:assert/strict");
const { test } = require("node:test");
const { setTimeout: sleep } = require("node:timers/promises");
const e2b = require("e2b");
const interpreter = require("@e2b/code-interpreter");

const { Sandbox } = e2b;
assert.match(process.env.E2B_API_URL, /^http:\/\/127\.0\.0\.1:/);

async function open(t, options) {
  const sandbox = await interpreter.Sandbox.create(options);
  t.after(() => sandbox.kill());
  return sandbox;
}

test("create, connect, list, time out and kill", async (t) => {
  const label = { "a b": `50% & ${crypto.randomUUID()}+é` };
  const old = await open(t, { metadata: { ...label, "brig.min_tier": "container" }, envs: { A: "1" } });
  const young = await open(t, { metadata: label });
  await open(t);
  assert.equal((await old.getInfo()).metadata["brig.tier"], "container");
  const found = [];
  for (const pages = Sandbox.list({ query: { metadata: label }, limit: 1 }); pages.hasNext; ) {
    found.push((await pages.nextItems()).map((info) => info.sandboxId));
  }
  assert.deepEqual(found, [[young.sandboxId], [old.sandboxId]]);
  const again = await Sandbox.connect(old.sandboxId);
  assert.equal((await again.commands.run("echo $A")).stdout, "1\n");
  await old.setTimeout(1000);
  while (await old.isRunning()) await sleep(50);
  assert.deepEqual([await young.kill(), await young.kill()], [true, false]);
  await assert.rejects(young.commands.run("true"), e2b.TimeoutError);
});

test("what brig lacks is refused in words", async (t) => {
  await assert.rejects(Sandbox.create({ allowInternetAccess: true, apiKey: process.env.BARE_KEY }), /internet access/);
  await assert.rejects(Sandbox.create({ metadata: { "brig.min_tier": "vm" } }), /the floor is "vm"/);
  await assert.rejects(Sandbox.create({ apiKey: "e2b_00" }), e2b.AuthenticationError);
  const sandbox = await open(t, { allowInternetAccess: false });
  await assert.rejects(sandbox.pause({ mode: "full" }), /keeping memory/);
});

test("a watcher's stream", async (t) => {
  const sandbox = await open(t);
  const { promise, resolve } = Promise.withResolvers();
  const watcher = await sandbox.files.watchDir(".", resolve);
  await sandbox.files.makeDir("new");
  const event = await promise;
  assert.deepEqual([event.name, event.type], ["new", "create"]);
  await watcher.stop();
});

test("commands", async (t) => {
  const { commands } = await open(t);
  const result = await commands.run("echo $B $PWD; echo é >&2", { envs: { B: "2" }, cwd: "/tmp" });
  assert.deepEqual([result.stdout, result.stderr], ["2 /tmp\n", "é\n"]);
  assert.equal((await commands.run("(sleep 0.3; echo b) &")).stdout, "b\n");
  await assert.rejects(commands.run("cat; exit 3"), (error) => error.exitCode === 3);
  await assert.rejects(commands.run("sleep 999", { timeoutMs: 500 }), e2b.TimeoutError);
  while ((await commands.list()).length > 0) await sleep(50);

  const first = await commands.run("tr a-z A-Z", { background: true, stdin: true });
  await first.disconnect();
  assert.deepEqual((await commands.list()).map((p) => p.pid), [first.pid]);
  const second = await commands.connect(first.pid);
  await commands.sendStdin(first.pid, "one");
  await commands.closeStdin(first.pid);
  assert.equal((await second.wait()).stdout, "ONE");
  const sleeper = await commands.run("sleep 999", { background: true });
  assert.equal(await sleeper.kill(), true);
  await assert.rejects(sleeper.wait(), e2b.CommandExitError);
});

test("files", async (t) => {
  const sandbox = await open(t);
  const { files } = sandbox;
  const data = new Uint8Array(2_000_000).map((_, i) => i);
  await files.write("/home/user/a/数 据.txt", "é");
  await files.write("a/b/big", new Blob([data]).stream());
  await files.write([{ path: "c/1", data: "one" }, { path: "/tmp/2", data: "" }]);
  assert.deepEqual(await files.read("a/b/big", { format: "bytes" }), data);
  assert.deepEqual([await files.read("c/1"), await files.read("/tmp/2")], ["one", ""]);
  assert.deepEqual((await files.list("a", { depth: 2 })).map((e) => e.name), ["b", "big", "数 据.txt"]);
  assert.deepEqual([await files.makeDir("d/e"), await files.makeDir("d/e")], [true, false]);
  assert.equal((await files.rename("a/b/big", "d/big")).size, data.length);
  await files.remove("d");
  assert.deepEqual([await files.exists("d"), await files.exists("a")], [false, true]);
  await assert.rejects(files.read("d/big"), e2b.FileNotFoundError);
  assert.equal(await (await fetch(await sandbox.downloadUrl("a/数 据.txt"))).text(), "é");
});

test("cells and contexts", async (t) => {
  const sandbox = await open(t, { metadata: { "brig.grants": "crm" } });
  const first = await sandbox.runCode("x = 6\nprint('hi')\nx * 7");
  assert.deepEqual([first.text, first.logs.stdout.join(""), first.error], ["42", "hi\n", undefined]);
  assert.equal((await sandbox.runCode("x / 0")).error.name, "ZeroDivisionError");
  assert.deepEqual((await sandbox.runCode("{'a': [x]}")).results[0].json, { a: [6] });
  const table = await sandbox.runCode("class T:\n    def _repr_html_(self): return '<p>'\nT()");
  assert.equal(table.results[0].html, "<p>");
  await assert.rejects(sandbox.runCode("while True: pass", { timeoutMs: 1000 }), /timed out/);
  assert.equal((await sandbox.runCode("x")).text, "6");

  const context = await sandbox.createCodeContext({ language: "javascript" });
  const call = "const z = await host.get('crm', '/customers/7'); (await z.json()).id";
  assert.equal((await sandbox.runCode(call, { context })).text, "7");
  assert.ok((await sandbox.listCodeContexts()).some((c) => c.id === context.id));
  await sandbox.restartCodeContext(context);
  assert.equal((await sandbox.runCode("z", { context })).error.name, "ReferenceError");
  await sandbox.removeCodeContext(context);
  await assert.rejects(sandbox.runCode("1", { context }), /no context/);
});

test("images, users, networks, pauses, snapshots and forks", async (t) => {
  const network = { allowOut: ["docs.test"], denyOut: [e2b.ALL_TRAFFIC] };
  const sandbox = await Sandbox.create("plain", { network, lifecycle: { onTimeout: "pause" } });
  t.after(() => sandbox.kill());
  assert.equal((await sandbox.getInfo()).metadata["brig.internet"], "docs");
  await sandbox.commands.run("id -u > /etc/mine", { user: "root" });
  assert.deepEqual([await sandbox.pause(), await sandbox.betaPause()], [true, false]);
  const paused = await Sandbox.list({ query: { state: ["paused"] } }).nextItems();
  assert.deepEqual(paused.map((info) => info.sandboxId), [sandbox.sandboxId]);
  await sandbox.connect();
  const snapshot = await sandbox.createSnapshot();
  assert.deepEqual(await sandbox.listSnapshots().nextItems(), [snapshot]);
  for (const copy of [await Sandbox.create(snapshot.snapshotId), ...(await sandbox.fork())]) {
    t.after(() => copy.kill());
    assert.equal(await copy.files.read("/etc/mine"), "0\n");
  }
  assert.equal(await Sandbox.deleteSnapshot(snapshot.snapshotId), true);
});
