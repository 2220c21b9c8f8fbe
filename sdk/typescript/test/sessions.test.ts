import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { test, type TestContext } from "node:test";
import * as brig from "../src/index.ts";
import { python, serve, startDaemon } from "./daemon.ts";

await startDaemon();
const client = new brig.Client();
const bash = (code: string) => ({ language: "bash", code });

async function open(t: TestContext, from = client): Promise<brig.Session> {
  const session = await from.openSession();
  t.after(() => session.close());
  return session;
}

function folder(t: TestContext): string {
  const made = fs.mkdtempSync(join(tmpdir(), "brig-sdk-"));
  t.after(() => fs.rmSync(made, { recursive: true }));
  return made;
}

test("a handle", async (t) => {
  const session = await open(t);
  await session.makeDir("d");
  const shell = await session.spawn({ argv: ["sh"], cwd: "d" });
  await shell.write("pwd\n");
  assert.equal((await shell.receive())?.text, "/box/d\n");
  await session.attach(shell.id).write("printf '\\377' >&2\n");
  for await (const { type, data } of shell) {
    assert.deepEqual([type, [...data]], ["stderr", [255]]);
    break;
  }
  await Promise.all([..."echo rest; exit 3\n"].map((letter) => shell.write(letter)));
  const ended = await shell.wait();
  assert.deepEqual([ended.exitCode, ended.stdout, await shell.receive(), await shell.wait()], [3, "rest\n", undefined, ended]);

  const sleeper = session.attach((await session.start({ argv: ["sleep", "600"] })).id);
  await assert.rejects(sleeper.write("x"), brig.InvalidRequestError);
  const left = sleeper.receive();
  sleeper.detach();
  await assert.rejects(left, { name: "AbortError" });
  await sleeper.signal(15);
  assert.equal((await sleeper.wait()).signal, 15);
  await assert.rejects(session.attach(99).wait(), brig.NotFoundError);
  assert.equal((await (await session.spawn({ argv: ["head", "-c", "3M", "/dev/zero"] })).wait()).droppedBytes, 2 << 20);
});

test("handles carry more than their buffers, and hold up no other", async (t) => {
  const session = await open(t);
  const cats = await Promise.all(Array.from({ length: 10 }, () => session.spawn({ argv: ["cat"] })));
  const echoes = cats.map(async (cat) => {
    const chunks = [];
    for await (const { data } of cat) chunks.push(data);
    return Buffer.concat(chunks);
  });
  for (let i = 9; i >= 0; i--) {
    const data = randomBytes(i ? 10 : 5 << 20);
    await cats[i].write(data);
    await cats[i].closeStdin();
    assert.ok(data.equals(await echoes[i]));
  }
});

test("live stdin", async (t) => {
  const session = await open(t);
  for (const runner of [client, session]) {
    const stdin = new PassThrough();
    stdin.write("1\n");
    let stdout;
    for await (const event of runner.stream({ ...bash("while read n; do echo $((n * 2)); done"), stdin })) {
      if (event.type === "result") stdout = event.result.stdout;
      else if (event.type === "stdout" && Number(event.text) < 8) stdin.write(event.text);
      else stdin.end();
    }
    assert.equal(stdout, "2\n4\n8\n");
  }
  function* endless() {
    for (;;) yield "y".repeat(9999);
  }
  assert.equal((await client.run({ argv: ["head", "-c", "1"], stdin: endless() })).stdout, "y");
  assert.equal((await client.run({ argv: ["true"], stdin: new PassThrough() })).status, "ok");
  assert.equal((await session.run({ ...python("print(input())"), stdin: ["a", "", Buffer.from("b")], cold: true })).stdout, "ab\n");
  await assert.rejects(client.run({ argv: ["cat"], stdin: (function* () { yield "a"; throw new RangeError(); })() }), RangeError);
  await assert.rejects(client.run({ argv: ["cat"], stdin: fs.createReadStream(`${folder(t)}/missing`) }), { code: "ENOENT" });
  await assert.rejects(session.start({ argv: ["cat"], stdin: ["a"] }), brig.InvalidRequestError);
});

test("files and interpreters", async (t) => {
  const session = await open(t);
  await session.writeFile("//tmp/a", "absolute");
  assert.equal((await session.run({ argv: ["cat", "a"], cwd: "/tmp" })).stdout, "absolute");
  await session.writeFile("/tmp/a b", "#!/bin/sh\npwd", { executable: true });
  await session.makeDir("x/y");
  await session.move("/tmp/a b", "x/caf\udce9 &+");
  assert.equal((await session.stat("x/caf\udce9 &+")).name, "caf\udce9 &+");
  assert.equal((await session.run({ ...bash("ln -s y link; ./caf*"), cwd: "x" })).stdout, "/box/x\n");
  assert.deepEqual([(await session.stat(".")).type, (await session.stat("x/link")).target], ["directory", "/box/x/y"]);

  await session.run(python("n = 1"));
  await session.reset({ name: "second", cwd: "x/y", env: { A: "b" } });
  const cell = python("import os; 'n' in dir(), os.getcwd(), os.environ.get('A')");
  assert.equal((await session.run({ ...cell, interpreter: "second" })).value, "(False, '/box/x/y', 'b')");
  assert.equal((await session.run(cell)).value, "(True, '/box', None)");
  await session.reset("python");
  assert.equal((await session.run(cell)).value, "(False, '/box', None)");
  const before = await session.info();
  assert.ok(before.limits.memoryBytes && (await session.setLifetime(60000)).deadline < before.deadline);
  assert.equal((await session.receipts()).length, 12);
});

test("altered changes are caught", async (t) => {
  let change: [string, string] = ["", ""];
  const relay: typeof fetch = (url, init) =>
    fetch(String(url).replace(...change), { ...init, body: typeof init?.body === "string" ? init.body.replace(...change) : init?.body });
  const session = await open(t, new brig.Client({ fetch: relay }));
  const cases: [() => Promise<unknown>, string, string][] = [
    [() => session.makeDir("d-1"), "d-1", "d-2"],
    [() => session.writeFile("f", "", { executable: true }), "=true", "=false"],
    [() => session.run({ ...bash("true"), cwd: "d-1" }), "d-1", "d-2"],
    [() => session.run({ ...python("1"), interpreter: "i-1" }), "i-1", "i-2"],
    [() => session.reset("i-1"), "i-1", "i-2"],
    [() => session.reset({ name: "i", env: { A: "v-1" } }), "v-1", "v-2"],
    [() => session.spawn({ argv: ["cat"] }), "true", "false"],
    [() => session.makeDir("m").then(() => session.move("m", "t-1")), "t-1", "t-2"],
  ];
  for (const [call, ...alteration] of cases) {
    change = ["", ""];
    await call();
    change = alteration;
    await assert.rejects(call, brig.VerificationError, change[0]);
  }
});

test("a directory goes in and comes back", async (t) => {
  const [session, source, back] = [await open(t), folder(t), folder(t)];
  fs.mkdirSync(`${source}/empty/inner`, { recursive: true });
  for (const name of ["门 %2F?#", "a\nb\\c", "...", "-rf", "x".repeat(255)]) fs.writeFileSync(`${source}/${name}`, name);
  execFileSync("bash", ["-c", "echo >$'caf\\xe9'; head -c 1M /dev/urandom >large; touch run; chmod +x run; ln -s large link; mkfifo pipe"], { cwd: source });
  const sent = await session.copyIn(source, "in");
  assert.deepEqual(sent.skipped.map(({ path }) => path), ["link", "pipe"]);
  assert.deepEqual(await session.copyOut("in", back), { files: 8, directories: 2, bytes: sent.bytes, skipped: [] });
  execFileSync("diff", ["-r", "-x", "link", "-x", "pipe", source, back]);
  assert.deepEqual(["run", "large"].map((name) => fs.statSync(`${back}/${name}`).mode & 0o100), [0o100, 0]);
  assert.equal((await session.copyIn(source, ".", { exclude: (path) => path !== "run" })).files, 1);
});

test("a download stays in its target", async (t) => {
  const [session, outside, target, bounded] = [await open(t), folder(t), folder(t), folder(t)];
  fs.writeFileSync(`${outside}/canary`, "safe");
  fs.symlinkSync(outside, `${target}/d`);
  fs.symlinkSync(`${outside}/canary`, `${target}/soft`);
  fs.linkSync(`${outside}/canary`, `${target}/hard`);
  await session.run(bash("mkdir d; echo x | tee d/canary soft hard setuid; chmod 4777 setuid; ln -s . loop; mkfifo pipe"));
  assert.deepEqual((await session.copyOut(".", target)).skipped.map(({ path }) => path).sort(), ["d", "loop", "pipe", "soft"]);
  assert.deepEqual([`${outside}/canary`, `${target}/hard`].map((name) => fs.readFileSync(name, "utf8")), ["safe", "x\n"]);
  assert.equal(fs.statSync(`${target}/setuid`).mode & 0o7100, 0o100);
  await assert.rejects(session.copyOut("loop", target), brig.InvalidRequestError);

  await session.run(bash("mkdir big; truncate -s 8M big/sparse"));
  await assert.rejects(session.copyOut("big", bounded, { maxBytes: 1 << 20 }), brig.TooLargeError);
  await assert.rejects(session.copyOut(".", bounded, { maxEntries: 3 }), brig.TooLargeError);
  assert.deepEqual(fs.readdirSync(bounded), []);
});

test("a listing may lie", async (t) => {
  const top = folder(t);
  const entries = ["../out", `${top}/out`, "..", ".", "", "a/b", "a\0", "twice", "twice"].map((name) => ({ name, type: "file", mode: 0 }));
  const url = await serve((_, reply) => reply.end(JSON.stringify({ tier: "vm", type: "directory", entries })));
  const session = await new brig.Client({ url, verify: false }).session("s");
  assert.equal((await session.copyOut(".", `${top}/target`)).skipped.length, 8);
  assert.deepEqual(fs.readdirSync(top, { recursive: true }), ["target", "target/twice"]);
});

test("a terminal and a kept shell", async (t) => {
  const session = await open(t);
  const terminal = await session.spawn({ ...bash("stty -echo size; read -r; stty size; printf '\\377'"), terminal: { cols: 100, rows: 30 } });
  let screen = "";
  const latin1 = ({ data }: brig.Output) => Buffer.from(data).toString("latin1");
  while (!screen.endsWith("\n")) screen += latin1((await terminal.receive())!);
  await terminal.resize(120, 40);
  await terminal.write(Uint8Array.of(13));
  for await (const output of terminal) screen += latin1(output);
  assert.match(screen, /^30 100\r\n.*40 120\r\n\xff$/s);

  assert.equal((await session.run({ ...bash("cd /tmp; x=1; exit 3"), shell: true })).exitCode, 3);
  assert.equal((await session.run({ ...bash("echo $PWD $x"), shell: true })).stdout, "/tmp 1\n");
  assert.equal((await session.run(bash("echo $PWD $x"))).stdout, "/box\n");
});

const shouting = `
import socket, threading
def serve(listener):
    while True:
        with listener.accept()[0] as c: c.sendall(c.makefile("rb").read().upper())
threading.Thread(target=serve, args=[socket.create_server(("127.0.0.1", 8000))], daemon=True).start()
`;

test("ports, links and watches", async (t) => {
  const session = await open(t);
  await assert.rejects(session.dial(8000), brig.PortClosedError);
  await assert.rejects(session.link(8000, { lifetimeMs: 60_000 }), { code: "unsupported", message: /links/ });
  await session.run(python(shouting));
  const forwarder = await session.forward(8000);
  const question = "more than a frame. ".repeat(30_000);
  assert.equal(await text(connect({ ...forwarder, allowHalfOpen: true }).end(question)), question.toUpperCase());
  await forwarder.close();

  await session.makeDir("d/e");
  const events = await session.watch("d", { recursive: true });
  await session.run(bash("mkdir d/e/f; rm -r d"));
  assert.deepEqual((await events.next()).value, { kind: "create", path: "e/f", directory: true });
  await assert.rejects(async () => {
    for await (const event of events) assert.notEqual(event.kind, "overflow");
  }, brig.NotFoundError);

  const cut = assert.rejects(text(await session.dial(8000)), brig.ConnectionLostError);
  await session.close();
  await cut;
});
