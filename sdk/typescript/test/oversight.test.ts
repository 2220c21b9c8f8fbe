import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Client, ForbiddenError, NotFoundError, OverQuotaError } from "../src/index.ts";
import { brig, startDaemon } from "./daemon.ts";

await startDaemon("[quotas.app]\nmemory='1GiB'");
const client = new Client();
const admin = new Client({ token: execFileSync(brig, ["token", "add", "--admin", "ops"], { encoding: "utf8" }).trim() });

test("an admin lists and ends a session, and its caller cannot end the admin's", async () => {
  const [session, theirs] = [await client.openSession({ owner: "ada" }), await admin.openSession()];
  await session.reset({ name: "python", env: { A: "1" }, secrets: ["A"] });
  await session.writeFile("a", "text");
  assert.match((await session.stat("a")).owner!, /^\d+:\d+$/);
  const [listed] = await admin.sessions();
  assert.deepEqual([listed.id, listed.caller, listed.owner], [session.id, "app", "ada"]);
  assert.ok(listed.usage!.memoryBytes > 0);
  assert.equal((await client.sessions()).length, 1);
  await assert.rejects(client.killSession(theirs.id), NotFoundError);
  await admin.killSession(session.id);
  assert.equal((await session.info()).reason, "killed");
});

test("an admin ends a run", async () => {
  const ended = assert.rejects(client.run({ argv: ["sleep", "999"], limits: { wallMs: 300_000 } }), ForbiddenError);
  while (!(await admin.activity()).runs.length) await setTimeout(20);
  await admin.killRun((await admin.activity()).runs[0].id);
  await ended;
});

test("a quota has its own error, and is reported with the usage", async () => {
  await assert.rejects(client.run({ argv: ["true"], limits: { memoryBytes: 2 ** 30 + 1 } }), OverQuotaError);
  await client.run({ argv: ["true"] });
  const { callers, results } = await client.activity();
  assert.deepEqual([callers[0].quota.memoryBytes, results[0].status], [2 ** 30, "ok"]);
  assert.ok(callers[0].cpuMs >= results[0].usage.cpuMs);
});
