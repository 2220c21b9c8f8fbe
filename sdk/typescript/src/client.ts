import { bodyOf } from "./content.ts";
import { NotFoundError, VerificationError } from "./errors.ts";
import { connectionOptions, Link, type ConnectionOptions } from "./link.ts";
import { activity, sessions } from "./oversight.ts";
import type { Address } from "./private.ts";
import { checkRequest, compare, nonzero, pairs, sum } from "./receipts.ts";
import { run, sending, stream, type Run } from "./run.ts";
import { open, openFrom, Session, type Daemon } from "./session.ts";
import { Snapshots } from "./snapshots.ts";
import type * as t from "./types.ts";
import * as wire from "./wire.ts";
import { directory } from "./workspace.ts";

export interface ClientOptions extends ConnectionOptions {
  /** The floor of every call. */
  minTier?: t.Tier;
}

/** Calls a brig daemon, and returns only what its receipts bear out. */
export class Client {
  readonly #link: Link;
  readonly #daemon: Daemon;
  readonly #floor?: t.Tier;

  /** `start` is for CodeTool, whose clients share a private daemon. */
  constructor(options: ClientOptions = {}, start?: () => Promise<Address>) {
    wire.checkOptions(options, [...connectionOptions, "minTier"]);
    this.#floor = wire.highest(options.minTier);
    this.#link = new Link(options, start);
    this.#daemon = { link: this.#link, snapshots: new Snapshots(this.#link) };
  }

  /** False where receipts are checked with a key that the daemon itself supplies. */
  get pinned(): boolean {
    return this.#link.pinned;
  }

  /** The providers, languages, grants, networks, images and limits that this caller has. */
  async info(options: t.CallOptions = {}): Promise<t.Info> {
    return wire.info(await this.#link.info(options));
  }

  /** The request to send, and the workspace if it has to be uploaded. */
  #ground<T extends t.SessionRequest>(request: T): [T, string?] {
    const networks = this.#link.networks(request.networks);
    const ground = { ...request, networks: networks.length ? networks : undefined, workspace: undefined };
    if (request.workspace == null) return [ground];
    if (request.snapshot) throw wire.refuse("give a snapshot or a workspace, and not both");
    const workspace = directory(request.workspace);
    return this.#link.isPrivate ? [{ ...ground, workspace }] : [ground, workspace];
  }

  /** Discard the upload afterwards. */
  async #run(request: t.Request, { signal }: t.CallOptions): Promise<[Run, t.Snapshot?]> {
    const [ground, tree] = this.#ground(request);
    const call = { method: "POST", path: "/v1/runs", ...sending(ground, this.#floor), signal };
    const upload = tree ? await this.upload(tree, ground.owner, { signal }) : undefined;
    if (upload) Object.assign(call.json, { snapshot: upload.id, changes: true });
    const place = (record: t.Json) => {
      if (record.session) throw new VerificationError("the receipt is of a call in a session, not of a fresh sandbox");
    };
    return [{ call, place }, upload];
  }

  /** Runs code, or `argv`, in a fresh sandbox. */
  async run(request: t.Request, options: t.CallOptions = {}): Promise<t.Result> {
    const [what, upload] = await this.#run(request, options);
    return run(this.#link, what).finally(() => this.#daemon.snapshots.discard(upload));
  }

  /** Yields output as it comes, and the result last. Leaving the loop stops the run. */
  async *stream(request: t.Request, options: t.CallOptions = {}): AsyncGenerator<t.Event> {
    const [what, upload] = await this.#run(request, options);
    try {
      yield* stream(this.#link, what);
    } finally {
      await this.#daemon.snapshots.discard(upload);
    }
  }

  /** Starts a sandbox that keeps its state, or finds the live one of this `owner` and `key`. */
  async openSession(request: t.SessionRequest = {}, options: t.CallOptions = {}): Promise<Session> {
    const [ground, tree] = this.#ground(request);
    const json = wire.request(ground, this.#floor);
    if (!tree) return open(this.#daemon, json, options);
    try {
      // No session can start from this, so it only finds the one that is there.
      if (json.key) return await open(this.#daemon, { ...json, snapshot: "none" }, options);
    } catch (error) {
      if (!(error instanceof NotFoundError)) throw error;
    }
    await this.#daemon.snapshots.sweep(4);
    return (await openFrom(this.#daemon, await this.upload(tree, json.owner, options), json, { ...options, count: 1, lend: true }))[0];
  }

  /** Finds a session by its id. */
  async session(id: string, owner?: string, { signal }: t.CallOptions = {}): Promise<Session> {
    const info = await this.#link.json({ method: "GET", path: `/v1/sessions/${wire.segment(id)}`, owner, signal });
    return new Session(this.#daemon, { ...info, id }, { owner, min_tier: this.#floor });
  }

  /** This caller's live and paused sessions, or with an admin's token every caller's. */
  async sessions({ signal }: t.CallOptions = {}): Promise<t.SessionInfo[]> {
    return sessions(await this.#link.json({ method: "GET", path: "/v1/sessions", signal }));
  }

  /** Sessions, runs, the latest results, the queue and usage: this caller's, or for an admin everyone's. */
  async activity({ signal }: t.CallOptions = {}): Promise<t.Activity> {
    return activity(await this.#link.json({ method: "GET", path: "/v1/activity", signal }));
  }

  /** Ends a live or paused session. An admin may end any caller's, and need not name its owner. */
  async killSession(id: string, owner?: string, { signal }: t.CallOptions = {}): Promise<void> {
    await this.#link.json({ method: "DELETE", path: `/v1/sessions/${wire.segment(id)}`, owner, signal });
  }

  /** Ends one of the runs that `activity` lists. */
  async killRun(id: string, { signal }: t.CallOptions = {}): Promise<void> {
    await this.#link.json({ method: "DELETE", path: `/v1/runs/${wire.segment(id)}`, signal });
  }

  /** This caller's snapshots that have this owner. */
  snapshots(owner?: string, options: t.CallOptions = {}): Promise<t.Snapshot[]> {
    return this.#daemon.snapshots.all(owner, options);
  }

  /** Deletes a snapshot. What has started from it goes on. */
  removeSnapshot(snapshot: string | t.Snapshot, owner?: string, options: t.CallOptions = {}): Promise<void> {
    return this.#daemon.snapshots.remove(snapshot, owner, options);
  }

  /** The receipts that lead to a snapshot, from its root on. */
  snapshotReceipts(snapshot: string | t.Snapshot, owner?: string, options: t.CallOptions = {}): Promise<t.Receipt[]> {
    return this.#daemon.snapshots.receipts(snapshot, owner, options);
  }

  /** Makes a snapshot whose /box is a tar archive's tree, or given a string that directory's. Links are not followed. */
  upload(source: t.Content, owner?: string, options: t.CallOptions = {}): Promise<t.Snapshot> {
    return this.#daemon.snapshots.upload(source, owner, options);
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
  async judge(problem: string | t.Problem | t.InlineTests, submission: t.Submission, options: t.CallOptions = {}): Promise<t.Judgement> {
    if (typeof problem === "string") return this.#judge({ ...submission, problem }, options);
    if ("sha256" in problem) return this.#judge({ ...submission, problem: problem.name }, options, problem.sha256);
    return this.#judge({ ...problem, ...submission }, options);
  }

  /** Grades an agent's work. The work runs beside the tests, and can forge what their process can. */
  async grade(tests: t.WorkTests, work: t.Work, options: t.CallOptions = {}): Promise<t.Judgement> {
    return this.#judge({ ...tests, ...work }, options);
  }

  async #judge(asked: t.Json, options: t.CallOptions, sha256?: string): Promise<t.Judgement> {
    const json = wire.request(asked, this.#floor);
    const [raw, record] = await this.#report("judgement", "/v1/judgements", json, options);
    if (record) {
      compare("submission", { ...pairs(json, record.detail, "language", "strict", "snapshot", "main"), limits: [nonzero(json.limits), nonzero(record.detail.limits)] });
      const listed = (kind: string) => (json[kind + "s"] ?? []).map((file: t.Json) => `${kind} ${sum(wire.decode(file.base64))} ${file.path}\0`).join("");
      const listing = listed("source") + listed("output");
      compare("submission", { files: [listing && sum(listing), record.report.files_sha256] });
      if (sha256 !== undefined) compare("submission", { problem: [sha256, record.report.problem_sha256] });
    }
    const signed = record?.report ?? raw; // a score that the receipt lacks is no score
    const tests = (raw.tests ?? []).map((test: t.Json, i: number) => ({ ...test, usage: wire.camel(test.usage), score: signed.tests[i].score }));
    const groups = (signed.groups ?? []).map((group: t.Json) => wire.camel(group));
    const { verdict, total_tests: totalTests, message = "", tier, compile_output: compileOutput, feedback = "", receipt } = raw;
    return { verdict, score: signed.score, maxScore: signed.max_score, groups, tests, totalTests, message, tier, compileOutput, feedback, receipt, raw };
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

  /** Stops a private daemon, once it has saved the sessions with `persist`. Sessions in any other stay alive. */
  async close(): Promise<void> {
    await this.#daemon.snapshots.sweep(64);
    await this.#link.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
