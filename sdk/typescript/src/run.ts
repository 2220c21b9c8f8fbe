import { createHash } from "node:crypto";
import { streamOf } from "./content.ts";
import { Duplex } from "./duplex.ts";
import type { Call, Link } from "./link.ts";
import { compare, sum } from "./receipts.ts";
import type { Display, Event, Json, Request, Result, Tier } from "./types.ts";
import * as wire from "./wire.ts";

/** A run's call, the floor beside the request's own, and a check of where its receipt belongs. */
export interface Run {
  call: Call & { json: Json };
  floor?: string;
  place: (record: Json) => void;
}

/** What a run sends. Stdin that is not whole goes beside the JSON. */
export function sending({ stdin, ...rest }: Request, floor?: Tier): Pick<Run["call"], "json" | "stdin"> {
  if (stdin == null || wire.isWhole(stdin)) return { json: wire.request({ ...rest, stdin }, floor) };
  return { json: wire.request(rest, floor), stdin: new Duplex(streamOf(stdin)) };
}

async function checker(link: Link, { call, floor, place }: Run): Promise<(raw: Json) => [Result, Json | undefined]> {
  const keys = await link.keys(call);
  return (raw) => {
    const result = wire.result(raw);
    wire.checkTier(result.tier, wire.highest(call.json.min_tier, floor));
    const record = keys?.verifyRun(call.json, raw, { liveStdin: !!call.stdin });
    if (record) place(record);
    return [result, record];
  };
}

export async function run(link: Link, what: Run): Promise<Result> {
  const check = await checker(link, what);
  return check(await (what.call.stdin ? link.patiently(what.call) : link.json(what.call)))[0];
}

export async function* stream(link: Link, what: Run): AsyncGenerator<Event> {
  const check = await checker(link, what);
  const seen = { stdout: createHash("sha256"), stderr: createHash("sha256") };
  const shown: Display[] = [];
  for await (const [type, raw] of link.events(what.call)) {
    if (type === "stdout" || type === "stderr") {
      const output = wire.output(type, raw);
      seen[type].update(output.data);
      yield output;
    } else if (type === "display") {
      const display = wire.reading(() => wire.display(raw));
      shown.push({ ...display });
      yield { type, display };
    } else {
      const [result, record] = check(raw);
      if (record) {
        const stderr = seen.stderr.digest("hex");
        compare("stream", { stdout: [seen.stdout.digest("hex"), record.result.stdout.sha256], displays: [shown, result.displays] });
        // A compiler's complaints need not have been streamed.
        if (result.status !== "compile_error" || stderr !== sum("")) compare("stream", { stderr: [stderr, record.result.stderr.sha256] });
      }
      yield { type: "result", result };
    }
  }
}
