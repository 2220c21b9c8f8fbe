import assert from "node:assert/strict";
import { test } from "node:test";
import { InvalidRequestError, Keys, VerificationError } from "../src/index.ts";
import { parseEvents } from "../src/link.ts";
import * as text from "../src/text.ts";
import * as wire from "../src/wire.ts";
import { vectors } from "./daemon.ts";

const receipts = vectors("receipts");
const snapshots = vectors("receipts", "v1-snapshots.json");
Object.assign(receipts.runs, snapshots.runs);
receipts.changes.push(...snapshots.changes);
const keys = new Keys(receipts.public_key);
const holds = (valid: boolean, name: string, check: () => unknown) =>
  valid ? assert.doesNotThrow(check, name) : assert.throws(check, VerificationError, name);

test("runs, and changes to them", () => {
  for (const name in receipts.runs) {
    const { request, result } = receipts.runs[name];
    holds(true, name, () => keys.verifyRun(request, result));
    holds(false, name, () => new Keys(receipts.other_public_key).verifyRun(request, result));
  }
  for (const change of receipts.changes) {
    const run = structuredClone(receipts.runs[change.run]);
    const steps: string[] = change.path.split(".");
    const last = steps.pop()!;
    const parent = steps.reduce((node, step) => node[step], run);
    if (change.value === null) delete parent[last];
    else parent[last] = change.value;
    holds(change.valid, change.path, () => keys.verifyRun(run.request, run.result));
  }
});

test("chains", () => {
  for (const file of [receipts, snapshots]) {
    for (const chain of file.chains) {
      const links = (chain.links ?? []).map((i: number) => file.links[i]);
      holds(chain.whole, chain.name, () => keys.verifyChain(links));
      holds(chain.valid_if_open, chain.name, () => keys.verifyChain(links, { closed: false }));
    }
  }
});

test("lineages", () => {
  for (const { name, links, valid } of snapshots.lineages) holds(valid, name, () => keys.verifyLineage(links.map((i: number) => snapshots.links[i])));
});

test("keys as people save them", () => {
  const pem: string = receipts.other_public_key + receipts.public_key;
  assert.ok(new Keys("\ufeff" + pem.trim().replaceAll("\n", "\r\n")).open(receipts.links[0]));
  for (const damaged of ["", pem.slice(0, -30), pem.replace("MCow", "AAAA")]) assert.throws(() => new Keys(damaged), InvalidRequestError);
});

test("events, however the stream is split", async () => {
  async function* split(stream: Buffer, size: number) {
    for (let i = 0; i < stream.length; i += size) yield stream.subarray(i, i + size);
  }
  for (const want of vectors("events")) {
    for (const size of [1, 2, 7, 1000]) {
      const seen: Record<string, Buffer[]> = { stdout: [], stderr: [], display: [], result: [] };
      const read = async () => {
        for await (const [name, data] of parseEvents(split(Buffer.from(want.stream), size))) seen[name].push(wire.content(data));
      };
      if (want.ends === "result") await read();
      else await assert.rejects(read, { code: want.ends === "cut" ? "connection_lost" : "disabled", nothingRan: false }, want.name);
      assert.deepEqual(
        [wire.encode(Buffer.concat(seen.stdout)), wire.encode(Buffer.concat(seen.stderr)), seen.display.length],
        [want.stdout, want.stderr, want.displays],
      );
    }
  }
});

test("what a model is told", () => {
  const { results, errors, descriptions, info } = vectors("tools");
  for (const v of results) assert.equal(text.render(wire.result(v.result), v.max_chars), v.text);
  for (const v of errors) assert.equal(text.renderError(wire.fromProblem(v.problem)), v.text);
  for (const v of descriptions) assert.equal(text.describe(info, v.min_tier, v, v.kept), v.text);
});
