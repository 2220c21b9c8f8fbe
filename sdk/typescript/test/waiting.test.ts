import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import * as brig from "../src/index.ts";
import { CodeTool } from "../src/tool.ts";
import { startDaemon } from "./daemon.ts";

await startDaemon();
const folder = mkdtempSync(join(tmpdir(), "brig-sdk-"));
const small = { provider: "native", config: join(folder, "config.toml") };
writeFileSync(small.config, "server.max_runs = 2\nserver.max_queue = 2\nsessions.per_caller = 2");
after(() => rmSync(folder, { recursive: true }));

const upTo = (n: number) => Array.from({ length: n }, (_, i) => i);
const busy = JSON.stringify({ code: "at_capacity", detail: "full", ran: false, retry_after_ms: 1 });
const nothing = { argv: ["true"] };

test("runs and sessions wait, without hammering the daemon", async (t) => {
  let sent = 0;
  const client = new brig.Client({ ...small, fetch: (url, init) => (sent++, fetch(url, init)) });
  t.after(() => client.close());
  const runs = await Promise.all(upTo(100).map((i) => client.run({ argv: ["printf", `${i}`] })));
  assert.deepEqual(runs.map((result) => Number(result.stdout)), upTo(100));
  assert.ok(sent < 1000, `${sent} requests`);
  await Promise.all(upTo(10).map(async () => (await client.openSession()).close()));
});

test("tools wait", async () => {
  const tool = new CodeTool(small);
  for (const { text } of await Promise.all(upTo(40).map(() => tool.call({ language: "bash", code: "sleep 0.01" })))) assert.match(text, /^status: ok/);
});

test("a wait holds up no other kind of call", async (t) => {
  const client = new brig.Client(small);
  t.after(() => client.close());
  const [held] = [await client.openSession({ key: "a" }), await client.openSession({ key: "b" })];
  const abort = new AbortController();
  const [aborted, waiting] = [client.openSession({}, abort), client.openSession()];
  await held.run(nothing);
  assert.equal((await client.openSession({ key: "a" })).id, held.id);
  abort.abort();
  await assert.rejects(aborted, { name: "AbortError" });
  await held.close();
  await waiting;
});

test("a wait has a deadline", async () => {
  let sent = 0;
  const fetch = async () => (sent++, new Response(busy, { status: 429 }));
  for (const options of [{ capacityWaitMs: 0 }, { retries: 0 }]) {
    await assert.rejects(new brig.Client({ fetch, ...options }).run(nothing), brig.AtCapacityError);
  }
  assert.equal(sent, 2);
  await assert.rejects(new brig.Client({ fetch, capacityWaitMs: 100 }).run(nothing), { code: "at_capacity", nothingRan: true, message: /full, and .* in 100 ms/ });
  assert.throws(() => new brig.Client({ capacityWaitMs: NaN }), brig.InvalidRequestError);
});

test("every kind of refusal is waited out", async () => {
  let sent = 0;
  const client = new brig.Client({
    // Each call is refused five times, and a stream only after a heartbeat.
    async fetch(url, init) {
      if (++sent % 6 === 0) return fetch(url, init);
      const isStream = new Headers(init?.headers).get("accept") === "text/event-stream";
      return isStream ? new Response(`: waiting\n\nevent: error\ndata: ${busy}\n\n`) : new Response(busy, { status: 429 });
    },
  });
  const session = await client.openSession();
  await session.writeFile("a", "text");
  let printed = "";
  for await (const event of session.stream({ argv: ["cat", "a"] })) if (event.type === "stdout") printed += event.text;
  assert.equal(printed, "text");
  await session.close();
});

test("live stdin outlasts a refusal", async (t) => {
  let sent = 0;
  const client = new brig.Client({ ...small, fetch: (url, init) => (sent++, fetch(url, init)) });
  t.after(() => client.close());
  const runs = await Promise.all(upTo(20).map((i) => client.run({ language: "bash", code: "sleep 0.2; cat", stdin: [`${i}`, "!"].values() })));
  assert.deepEqual(runs.map((result) => result.stdout), upTo(20).map((i) => `${i}!`));
  assert.ok(sent > 20, "none was refused");
});
