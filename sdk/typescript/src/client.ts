import { bodyOf } from "./content.ts";
import { VerificationError } from "./errors.ts";
import { connectionOptions, Link, type ConnectionOptions } from "./link.ts";
import { checkRequest, compare, nonzero, pairs, sum } from "./receipts.ts";
import { run, sending, stream, type Run } from "./run.ts";
import { Session } from "./session.ts";
import type * as t from "./types.ts";
import * as wire from "./wire.ts";

export interface ClientOptions extends ConnectionOptions {
  /** The floor of every call. */
  minTier?: t.Tier;
}

/** Calls a brig daemon, and returns only what its receipts bear out. */
export class Client {
  readonly #link: Link;
  readonly #floor?: t.Tier;

  constructor(options: ClientOptions = {}) {
    wire.checkOptions(options, [...connectionOptions, "minTier"]);
    this.#floor = wire.highest(options.minTier);
    this.#link = new Link(options);
  }

  /** False where receipts are checked with a key that the daemon itself supplies. */
  get pinned(): boolean {
    return this.#link.pinned;
  }

  /** The providers, languages, grants and limits that this caller has. */
  async info(options: t.CallOptions = {}): Promise<t.Info> {
    const info = wire.camel<t.Info>(await this.#link.info(options));
    return { ...info, grants: info.grants ?? [], defaultLimits: wire.camel(info.defaultLimits), maxLimits: wire.camel(info.maxLimits) };
  }

  #run(request: t.Request, { signal }: t.CallOptions): Run {
    return {
      call: { method: "POST", path: "/v1/runs", ...sending(request, this.#floor), signal },
      place(record) {
        if (record.session) throw new VerificationError("the receipt is of a call in a session, not of a fresh sandbox");
      },
    };
  }

  /** Runs code, or `argv`, in a fresh sandbox. */
  async run(request: t.Request, options: t.CallOptions = {}): Promise<t.Result> {
    return run(this.#link, this.#run(request, options));
  }

  /** Yields output as it comes, and the result last. Leaving the loop stops the run. */
  async *stream(request: t.Request, options: t.CallOptions = {}): AsyncGenerator<t.Event> {
    yield* stream(this.#link, this.#run(request, options));
  }

  /** Starts a sandbox that keeps its state, or finds the live one of this `owner` and `key`. */
  async openSession(request: t.SessionRequest = {}, { signal }: t.CallOptions = {}): Promise<Session> {
    const json = wire.request(request, this.#floor);
    await this.#link.keys({ signal });
    return new Session(this.#link, await this.#link.json({ method: "POST", path: "/v1/sessions", json, signal }), json.owner, json.min_tier);
  }

  /** Finds a session by its id. */
  async session(id: string, owner?: string, { signal }: t.CallOptions = {}): Promise<Session> {
    const info = await this.#link.json({ method: "GET", path: `/v1/sessions/${wire.segment(id)}`, owner, signal });
    return new Session(this.#link, { ...info, id }, owner, this.#floor);
  }

  /** Stores a problem, from a zip, tar or tar.gz of its folder. */
  async putProblem(name: string, archive: Exclude<t.Content, string>, { signal }: t.CallOptions = {}): Promise<t.Problem> {
    const reply = await this.#link.json({ method: "PUT", path: `/v1/problems/${wire.segment(name)}`, body: bodyOf(archive), signal });
    return { name, sha256: wire.having(reply, "sha256").sha256, tests: reply.tests };
  }

  async problems({ signal }: t.CallOptions = {}): Promise<string[]> {
    const { problems } = wire.having(await this.#link.json({ method: "GET", path: "/v1/problems", signal }), "problems");
    return (problems ?? []).map((problem: t.Json) => problem.name);
  }

  async deleteProblem(name: string, { signal }: t.CallOptions = {}): Promise<void> {
    await this.#link.json({ method: "DELETE", path: `/v1/problems/${wire.segment(name)}`, signal });
  }

  async #report(kind: string, path: string, json: t.Json, { signal }: t.CallOptions): Promise<[t.Json, t.Json | undefined]> {
    const keys = await this.#link.keys({ signal });
    const raw = wire.having(await this.#link.patiently({ method: "POST", path, json, signal }), "tier");
    wire.checkTier(raw.tier, json.min_tier);
    const record = keys?.verifyReport(raw);
    if (record) {
      compare(kind, {
        kind: [kind, record.kind],
        tier: [raw.tier, record.sandbox?.tier],
        code: [sum(json.code ?? ""), record.report.code_sha256],
        ...pairs(json, record, "nonce", "owner"),
      });
    }
    return [raw, record];
  }

  /** Judges a solution. Given a Problem and not its name, it also checks which tests were used. */
  async judge(problem: string | t.Problem, submission: t.Submission, options: t.CallOptions = {}): Promise<t.Judgement> {
    const json: t.Json = { ...wire.request(submission, this.#floor), problem: typeof problem === "string" ? problem : problem.name };
    const [raw, record] = await this.#report("judgement", "/v1/judgements", json, options);
    if (record) {
      compare("submission", { ...pairs(json, record.detail, "language", "strict"), limits: [nonzero(json.limits), nonzero(record.detail.limits)] });
      if (typeof problem !== "string") compare("submission", { problem: [problem.sha256, record.report.problem_sha256] });
    }
    const tests = (raw.tests ?? []).map((test: t.Json) => ({ ...test, usage: wire.camel(test.usage) }));
    return { verdict: raw.verdict, tests, tier: raw.tier, compileOutput: raw.compile_output, feedback: raw.feedback ?? "", receipt: raw.receipt, raw };
  }

  /** Runs the code as the controller in an exam. Without a `seed`, the daemon draws one. */
  async exam(name: string, controller: t.Request & { seed?: string }, options: t.CallOptions = {}): Promise<t.ExamResult> {
    const json = wire.request(controller, this.#floor);
    const [raw, record] = await this.#report("exam", `/v1/exams/${wire.segment(name)}/runs`, json, options);
    const trajectory = wire.reading(() => wire.decode(raw.trajectory_base64));
    if (record) {
      compare("exam", { name: [name, record.report.exam], trajectory: [sum(trajectory), record.report.fingerprint] });
      wire.reading(() => checkRequest({ ...record, request: record.detail.request }, json), VerificationError);
      if (json.seed) compare("exam", { seed: [json.seed, String(raw.scenario).replace(/^[^:]*:/, "")] });
    }
    const { passed, failed_at_s: failedAtS, message = "", fingerprint, tier, receipt } = raw;
    return { passed, failedAtS, message, fingerprint, trajectory, tier, receipt, raw };
  }

  /** Stops a private daemon. Sessions in any other stay alive. */
  close(): Promise<void> {
    return this.#link.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
