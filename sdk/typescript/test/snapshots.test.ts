import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { test, type TestContext } from "node:test";
import * as brig from "../src/index.ts";
import { python, serve, startDaemon } from "./daemon.ts";

const wheelName = "answer-1.0-py3-none-any.whl";
const wheel = execFileSync("python3", ["-c", `
import io, sys, zipfile
with zipfile.ZipFile(wheel := io.BytesIO(), "w") as z:
    z.writestr("answer.py", "answer = 42")
    z.writestr("answer-1.0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: answer\\nVersion: 1.0\\n")
    z.writestr("answer-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
    z.writestr("answer-1.0.dist-info/RECORD", "")
sys.stdout.buffer.write(wheel.getvalue())`]);
const page = `<a href="/${wheelName}#sha256=${createHash("sha256").update(wheel).digest("hex")}">${wheelName}</a>`;
const index = await serve(({ url }, reply) => {
  const body = url === "/simple/answer/" ? page : url === `/${wheelName}` ? wheel : undefined;
  reply.writeHead(body ? 200 : 404).end(body);
});
await startDaemon(`[networks.packages]\npypi='${index}/simple'\ncallers=['app']`);

const client = new brig.Client();
const long = "门".repeat(60);
const edit = `echo new > a; rm gone; ln -s a made; echo x > ${long}/b; mkdir -p .git/hooks; echo x > .git/hooks/pre-commit`;
const sh = (script: string) => ({ argv: ["sh", "-ec", script] });
const bash = (code: string) => ({ language: "bash", code });
const paths = (changes: brig.FileChange[]) => changes.map((change) => change.file.path);

function project(t: TestContext): string {
  const scratch = fs.mkdtempSync(join(tmpdir(), "brig-project-"));
  t.after(() => fs.rmSync(scratch, { recursive: true }));
  const make = `mkdir -p project/${long}; echo secret > ${long}; ln -s $PWD/${long} project/out; cd project; mkfifo pipe
    for name in a gone ${long}/b "$(printf 'caf\\351')"; do echo old > $name; done; head -c 700001 /dev/zero > big; chmod +x big`;
  execFileSync("sh", ["-ec", make], { cwd: scratch });
  return join(scratch, "project");
}

for (const provider of [undefined, "native"]) {
  test(`a workspace on a ${provider ? "private" : "remote"} daemon`, async (t) => {
    const [either, folder] = [new brig.Client({ provider }), project(t)];
    t.after(() => either.close());
    const terms = { workspace: relative(".", folder), owner: "ws" };
    const { stdout, changes } = await either.run({ ...sh(`test -x big; test ! -e out; readlink out; wc -c < big; cat caf*; ${edit}`), ...terms });
    assert.equal(stdout, `${fs.readlinkSync(`${folder}/out`)}\n700001\nold\n`);
    assert.deepEqual(paths(changes).filter((path) => !path.startsWith(".git")), ["a", "gone", "made", `${long}/b`]);
    const session = await either.openSession({ ...terms, key: "k" });
    await session.run(sh(edit));
    assert.equal((await session.pause()).state, "paused");
    assert.equal((await either.openSession({ ...terms, key: "k" })).id, session.id);
    assert.deepEqual(await session.changes(), changes);
    await session.close();
    assert.deepEqual(await either.snapshots("ws"), []);

    const patch = await brig.makePatch(folder, changes);
    assert.ok(patch.includes("-old\n+new\n") && !patch.includes("pre-commit"));
    execFileSync("git", ["apply", "--check"], { input: patch, cwd: folder });
    fs.writeFileSync(`${folder}/a`, "mine");
    await assert.rejects(brig.applyChanges(folder, changes), brig.ConflictError);
    assert.ok(fs.existsSync(`${folder}/gone`));
    fs.writeFileSync(`${folder}/a`, "old\n");
    await brig.applyChanges(folder, changes);
    assert.equal(fs.readFileSync(`${folder}/made`, "utf8"), "new\n");
    assert.ok(!fs.existsSync(`${folder}/gone`) && !fs.existsSync(`${folder}/.git`));
    await assert.rejects(either.run({ ...sh("true"), workspace: `${folder}/a` }), /no directory/);
  });
}

test("an upload is removed however its use ends", async (t) => {
  const terms = { workspace: project(t), owner: "ends" };
  await assert.rejects(client.run({ language: "cobol", code: "x", ...terms }), /cobol/);
  await assert.rejects(client.openSession({ ...terms, networks: ["nowhere"] }), /nowhere/);
  const events = client.stream({ ...sh("echo hi; sleep 60"), ...terms });
  await events.next();
  assert.equal((await client.snapshots("ends")).length, 1);
  await events.return(undefined);
  const other = new brig.Client();
  const session = await other.openSession(terms);
  await session.setLifetime(1);
  while ((await session.info()).state !== "ended");
  await other.close();
  assert.deepEqual(await client.snapshots("ends"), []);
});

test("forks are apart, and leave no snapshot", async () => {
  const session = await client.openSession({ owner: "forks", grants: ["crm"], networks: ["packages"], writable: true });
  assert.equal((await session.run({ ...sh("id -u; echo 1 > /usr/local/n; chmod 666 /usr/local/n"), user: "root" })).stdout, "0\n");
  const all = [...(await session.forks(2)), session];
  await all[0].run(sh("echo 2 >> /usr/local/n; touch mine"));
  assert.deepEqual(await Promise.all(all.map(async (each) => (await each.run(sh("cat /usr/local/n"))).stdout)), ["1\n2\n", "1\n", "1\n"]);
  assert.deepEqual(paths(await all[0].changes()), ["mine"]);
  const { grants, networks, writable, restored } = await all[1].info();
  assert.deepEqual([grants, networks, writable, restored], [["crm"], ["packages"], true, "files"]);
  await assert.rejects(session.fork({ minKept: "memory" }), brig.UnsupportedError);
  await assert.rejects(session.fork({ lifetimeMs: 1e12 }), /ceiling/);
  assert.deepEqual(await client.snapshots("forks"), []);
  await Promise.all(all.map((each) => each.close()));
});

test("snapshots and their lineage", async (t) => {
  const root = await client.upload(execFileSync("tar", ["-cC", project(t), "a"]), "门");
  const session = await client.openSession({ snapshot: root, owner: "门" });
  await session.writeFile("b", "mine");
  const made = await session.snapshot({ name: "first" });
  await session.close();
  assert.deepEqual([made.name, made.kept, (await client.snapshots("门")).length], ["first", "files", 2]);
  const result = await client.run({ ...sh("cat a b"), snapshot: made.id, owner: "门" });
  assert.equal(result.stdout, "old\nmine");
  const records = new brig.Keys(process.env.BRIG_PUBLIC_KEY!).verifyLineage([...(await client.snapshotReceipts(made)), result.receipt]);
  assert.deepEqual(records.map((record) => record.kind), ["snapshot", "fork", "write", "snapshot", "run"]);
  await client.removeSnapshot(made);
  await assert.rejects(client.snapshotReceipts(made.id, "门"), brig.NotFoundError);
});

test("a private daemon has saved the sessions with persist, and only those, when its process is gone", async (t) => {
  const script = `import * as brig from "${import.meta.dirname}/../src/index.ts";
    const client = new brig.Client({ provider: "native" });
    const kept = await client.openSession({ key: "kept", persist: true });
    await kept.writeFile("a", "kept");
    await kept[Symbol.asyncDispose]();
    await (await client.openSession({ key: "lost" })).writeFile("a", "lost");
    await client.close();
    await new brig.CodeTool({ provider: "native", conversation: "c", persist: true }).call(${JSON.stringify(bash("head -c 50M /dev/urandom > n"))});`;
  execFileSync(process.execPath, ["--input-type=module", "-e", script], { stdio: "ignore" });
  const next = new brig.Client({ provider: "native" });
  t.after(() => next.close());
  assert.equal((await (await next.openSession({ key: "c" })).stat("n")).size, 50 << 20);
  assert.equal(String(await (await next.openSession({ key: "kept" })).readFile("a")), "kept");
  assert.deepEqual(await (await next.openSession({ key: "lost" })).listFiles(), []);
});

test("a private daemon reaches only allowed hosts", async (t) => {
  const port = async () => Number(new URL(await serve((_, reply) => reply.end("hello"))).port);
  const [listed, other] = [await port(), await port()];
  const allow = [`docs.test:${listed}=127.0.0.1`];
  const own = new brig.Client({ provider: "native", allow });
  t.after(() => own.close());
  const { stdout, hint, connections } = await own.run(sh(`curl -s docs.test:${listed}; curl -sf docs.test:${other}`));
  assert.ok(stdout === "hello" && hint.includes(`docs.test:${listed}`));
  assert.deepEqual(Object.fromEntries(connections.map((c) => [c.port, c.refused ?? c.sentBytes > 0])), { [listed]: true, [other]: "port" });
  assert.throws(() => new brig.Client({ allow }), /provider/);
});

test("a tool installs only where the application lets it", async (t) => {
  const tool = new brig.CodeTool({ owner: "tool", conversation: "c", networks: ["packages"], workspace: project(t) });
  assert.match(await tool.describe(), /pip.*user's project/s);
  assert.match((await tool.call(bash("pip install answer && echo new > a"))).text, /\npackages: answer 1.0\n/);
  assert.match((await tool.call(python("import answer; answer.answer"))).text, /42$/);
  assert.deepEqual(paths(await tool.changes()), ["a"]);
  const session = await client.openSession({ owner: "tool", key: "c", networks: ["packages"] });
  assert.equal((await session.info()).limits.memoryBytes, 2 ** 30);
  await session.close();
  assert.deepEqual(await client.snapshots("tool"), []);
  assert.match((await new brig.CodeTool().call({ ...bash("pip install answer"), networks: ["packages"] })).text, /\nhint: Network: this sandbox has none/);
  await assert.rejects(new brig.CodeTool({ networks: ["docs"] }).describe(), /yours are packages/);
  assert.throws(() => new brig.CodeTool({ persist: true }), /conversation/);
});
