import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import { Readable } from "node:stream";
import { test } from "node:test";
import * as brig from "../src/index.ts";
import { python, repo, serve, startDaemon } from "./daemon.ts";

await startDaemon();
const client = new brig.Client();
const bash = (code: string) => ({ language: "bash", code });
const sum = python("print(sum(map(int, input().split())))");
const archive = execFileSync("tar", ["-cz", "-C", `${repo}/examples/judge`, "sum"]);

async function all(events: AsyncIterable<brig.Event>): Promise<brig.Event[]> {
  const seen = [];
  for await (const event of events) seen.push(event);
  return seen;
}

test("a run", async () => {
  const result = await client.run({
    ...bash("mv a/in out; cat; exit 3"),
    files: { "a/in": Uint8Array.of(255, 0), 门: "text" },
    stdin: Uint8Array.of(254),
    env: { "😀": "1", "\uff5e": "2", myName: "" },
    limits: { cpuMs: 5000.5, wallMs: 100000 / 3, processes: 0 },
    collect: ["out"],
    minTier: "container",
  });
  assert.deepEqual([result.status, result.exitCode, result.tier, [...result.stdoutBytes]], ["error", 3, "container", [254]]);
  assert.deepEqual([...result.files[0].content], [255, 0]);
  assert.ok(result.usage.wallMs > 0 && (await client.info()).defaultLimits.cpuMs);
});

test("a stream", async () => {
  const events = await all(client.stream({ ...python("print('x' * 200000)"), limits: { keepBytes: 100 } }));
  assert.equal(events.map((event) => (event.type === "stdout" ? event.text : "")).join("").length, 200001);
  assert.equal(events.at(-1)?.type, "result");
});

test("a session", async () => {
  const [owner, path] = ["门 x", "a/b %?#.txt"];
  const session = await client.openSession({ owner, key: "k" });
  await session.writeFile(path, Readable.from(["40", Buffer.alloc(600000)]));
  await session.writeFile("empty", "");
  await session.writeFile("blob", new Blob(["b"]));
  assert.ok((await session.run(python(`x = int(open('${path}').read(2))`))).fresh);
  assert.equal((await (await client.openSession({ owner, key: "k" })).run(python("x + 2"))).value, "42");
  assert.equal((await session.readFile(path)).length, 600002);
  assert.deepEqual((await session.listFiles()).map((entry) => entry.name), ["a", "blob", "empty"]);
  await session.remove("a");
  await assert.rejects(session.readFile(path), brig.NotFoundError);
  for (const outside of ["..", "../..", "a/../.."]) await assert.rejects(session.remove(outside), brig.InvalidRequestError);
  await assert.rejects(client.session(session.id, "another"), brig.NotFoundError);

  const sleeper = python("import time; print(1, flush=True); time.sleep(600)");
  for await (const event of session.stream(sleeper)) if (event.type === "stdout") break;
  await assert.rejects(session.run(sleeper, { signal: AbortSignal.timeout(200) }), { name: "TimeoutError" });
  assert.equal((await (await client.session(session.id, owner)).run(python("x"))).value, "40");

  const { id } = await session.start({ argv: ["sleep", "600"] });
  assert.deepEqual([(await session.readProcess(id)).running, (await session.processes()).length], [true, 1]);
  await session.signal(id, 9);
  await session.close();
  assert.equal(new brig.Keys((await client.info()).publicKey).verifyChain(await session.receipts()).at(-1)?.reason, "closed");
});

test("any name of a file", async () => {
  const names = ["caf\udce8😀.txt", "caf\udce9.txt"];
  for (const collect of [["*.txt"], names]) {
    const { files } = await client.run({ ...bash("cp caf$'\\xe8'😀.txt $'caf\\xe9.txt'"), files: { [names[0]]: "x" }, collect });
    assert.deepEqual(files.map((file) => file.path), names);
  }
  const session = await client.openSession();
  for (const path of [names[1], "/box/a", "/box/./c"]) {
    await session.writeFile(path, "y");
    assert.equal(String(await session.readFile(path)), "y");
  }
  assert.deepEqual((await session.listFiles("/box")).map((entry) => entry.name), ["a", "c", names[1]]);
  await session.remove("/box/a");
  await session.remove(names[1]);
  await assert.rejects(session.readFile("/boxes/a"), brig.NotFoundError);
  await session.close();
});

test("judging", async () => {
  const problem = await client.putProblem("sum", archive);
  assert.deepEqual(await client.problems(), ["sum"]);
  assert.deepEqual((await client.judge(problem, { ...sum, limits: { cpuMs: 2000 } })).tests.map((t) => t.verdict), ["AC", "AC", "AC"]);
  assert.equal((await client.judge("sum", { ...python("print(0)"), failFast: true })).verdict, "WA");
  assert.equal((await client.judge("sum", python("("))).verdict, "CE");
  await assert.rejects(client.judge({ ...problem, sha256: "0" }, sum), brig.VerificationError);
  await client.deleteProblem("sum");
  await assert.rejects(client.judge("sum", sum), brig.NotFoundError);
});

test("scores and several files", async () => {
  const packed = (name: string) => execFileSync("tar", ["-c", "-C", `${repo}/examples/judge`, name]);
  const sources = { "go.py": "import lib", "lib.py": "print(sum(map(int, input().split())) % 1000)" };
  const judged = await client.judge(await client.putProblem("scored", packed("subtasks")), { language: "python", sources, main: "go.py" });
  assert.deepEqual([judged.verdict, judged.score, judged.maxScore, judged.tests.at(-1)?.score], ["WA", 65, 100, 0]);
  assert.deepEqual(judged.groups.at(-1), { name: "secret/2-large", verdict: "WA", score: 35, maxScore: 70 });
  assert.equal((await client.judge(await client.putProblem("scored", packed("answers")), { outputs: { "1.out": "3" } })).score, 50);
  await client.deleteProblem("scored");
});

test("judging in place", async () => {
  assert.equal((await client.judge({ cases: [{ input: "1 2", answer: "3" }] }, sum)).verdict, "AC");
  const judged = await client.judge({ testCode: "assert f(1) == 1\nassert f(2) == 4", functions: ["f"] }, python("f = abs"));
  assert.deepEqual([judged.totalTests, ...judged.tests.map((t) => t.verdict)], [2, "AC", "WA"]);
  const agent = await client.openSession();
  await agent.run({ language: "bash", code: "echo 42 > answer" });
  const tests = { command: ["cmp", "answer", "want"], paths: ["answer"], files: { want: "42\n" } };
  assert.equal((await client.grade(tests, { snapshot: await agent.snapshot() })).verdict, "AC");
  await agent.close();
});

test("an exam", async () => {
  const result = await client.exam("cartpole", { ...python("import sys\nfor _ in sys.stdin: print(0, flush=True)"), seed: "a:7" });
  assert.ok(!result.passed && result.failedAtS && result.trajectory.length && result.tier === "container");
});

test("refusals are typed", async () => {
  const gone = createServer().listen(0, "127.0.0.1");
  await once(gone, "listening");
  const url = `http://127.0.0.1:${(gone.address() as AddressInfo).port}`;
  await once(gone.close(), "close");
  const cases: [typeof brig.BrigError, object, object?][] = [
    [brig.UnreachableError, { url, retries: 1 }],
    [brig.UnauthenticatedError, { token: "wrong" }],
    [brig.InsufficientIsolationError, { minTier: "vm" }, { minTier: "process" }],
    [brig.InsufficientIsolationError, {}, { min_tier: "vm" }],
    [brig.InvalidRequestError, { min_tier: "vm" }],
    [brig.InvalidRequestError, {}, { minimumTier: "vm" }],
    [brig.InvalidRequestError, { minTier: "strong" }],
    [brig.InvalidRequestError, { url: "localhost:7477" }],
    [brig.UnreachableError, { provider: "no-such" }],
  ];
  for (const [kind, options, request] of cases) {
    await assert.rejects(async () => new brig.Client(options).run({ ...bash("true"), ...request }), { name: kind.name, nothingRan: true });
  }
});

test("only what did not run is repeated", async () => {
  const cases: [number, unknown, string, number][] = [
    [429, { code: "at_capacity", detail: "", ran: false, retry_after_ms: 9e7 }, "at_capacity", 1],
    [429, { code: "at_capacity", detail: "", retry_after_ms: 1 }, "at_capacity", 1],
    [503, { code: "disabled", detail: "", ran: false, retry_after_ms: 1 }, "disabled", 4],
    [503, { code: "disabled", detail: "", retry_after_ms: 1 }, "disabled", 1],
    [418, { code: "later", detail: "", ran: false }, "later", 1],
    [502, "Bad gateway", "bad_reply", 1],
    [200, {}, "bad_reply", 1],
    [200, "cut", "connection_lost", 1],
    [0, "dropped", "connection_lost", 1],
  ];
  for (const [status, body, code, tries] of cases) {
    let seen = 0;
    const url = await serve((_, reply) => {
      seen++;
      if (!status) reply.destroy();
      else if (body === "cut") reply.write("{", () => reply.destroy());
      else reply.writeHead(status).end(JSON.stringify(body));
    });
    await assert.rejects(new brig.Client({ url }).run(bash("true")), { code });
    assert.equal(seen, tries, code);
  }
});

test("altered requests and replies are caught", async () => {
  type Change = { sent?: [string, string]; got?: [string, string]; replay?: true };
  let change: Change = {};
  let last = "";
  const relay: typeof fetch = async (url, init) => {
    const reply = await fetch(url, { ...init, body: (init?.body as string).replace(...(change.sent ?? ["", ""])) });
    const got = (await reply.text()).replace(...(change.got ?? ["", ""]));
    return new Response((last = change.replay ? last : got));
  };
  const relayed = new brig.Client({ fetch: relay, minTier: "container" });
  const [session, problem] = [await relayed.openSession(), await client.putProblem("altered", archive)];
  const cases: [() => Promise<unknown>, Change][] = [
    [() => relayed.run(bash("echo 41")), { sent: ["41", "42"] }],
    [() => relayed.run(bash("echo 41")), { got: ['"41', '"42'] }],
    [() => all(relayed.stream(bash("echo 41"))), { got: ['"text":"41', '"text":"42'] }],
    [() => all(session.stream(python("class Page:\n  def _repr_html_(self): return '41'\ndisplay(Page())"))), { got: ['"text":"41', '"text":"42'] }],
    [() => session.run(bash("echo 41")), { replay: true }],
    [() => relayed.judge(problem, python("print(0)")), { sent: ["(0)", "(1)"] }],
    [() => relayed.judge(problem, python("print(0)")), { got: ['"verdict":"WA","feedback', '"verdict":"AC","feedback'] }],
    [() => relayed.exam("cartpole", bash("true")), { got: ['"passed":false', '"passed":true'] }],
    [() => relayed.exam("cartpole", { ...bash("true"), seed: "41" }), { sent: ["41", "42"] }],
    [() => relayed.exam("cartpole", { argv: ["sleep", "0.041"] }), { sent: ["41", "42"] }],
  ];
  for (const [call, alteration] of cases) {
    change = {};
    await call();
    change = alteration;
    await assert.rejects(call, brig.VerificationError, JSON.stringify(change));
  }
  change = { got: ['"tier":"container"', '"tier":"process"'] };
  const trusting = new brig.Client({ fetch: relay, minTier: "container", verify: false });
  await assert.rejects(trusting.run(bash("true")), { code: "insufficient_isolation", nothingRan: false });
});

test("a private daemon ends with its client", async () => {
  let url = "";
  const own = new brig.Client({ provider: "quickjs", fetch: (to, init) => fetch((url = String(to)), init) });
  assert.equal((await own.run({ language: "javascript", code: "console.log(6 * 7)" })).stdout, "42\n");
  await own.close();
  await assert.rejects(fetch(url));
});

test("an unpinned key", async () => {
  delete process.env.BRIG_PUBLIC_KEY;
  const unpinned = new brig.Client();
  assert.deepEqual([client.pinned, unpinned.pinned, (await unpinned.run(bash("true"))).status], [true, false, "ok"]);
});

test("a gateway with no worker is disabled", async () => {
  delete process.env.BRIG_PUBLIC_KEY;
  const idle = new brig.Client({ url: await serve((_, reply) => reply.end('{"providers": [], "public_key": ""}')) });
  assert.deepEqual((await idle.info()).providers, []);
  await assert.rejects(idle.run(bash("true")), { code: "disabled", nothingRan: true });
});
