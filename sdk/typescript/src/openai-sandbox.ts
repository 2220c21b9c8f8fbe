import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { realpath } from "node:fs/promises";
import { posix } from "node:path";
import { setTimeout } from "node:timers/promises";
import { applyDiff, type Editor, type ToolOutputImage } from "@openai/agents";
import * as sdk from "@openai/agents/sandbox";
import * as shared from "@openai/agents-core/sandbox/internal";
import type { Client } from "./client.ts";
import { NotFoundError, TooLargeError } from "./errors.ts";
import { cause, exitCode, makeDir, notes, shell, terms, test, unlessEnded, type SandboxOptions } from "./sandbox.ts";
import type { Session } from "./session.ts";
import type { Request } from "./types.ts";
import { refuse } from "./wire.ts";

export type { SandboxOptions };

/** Names a session and grants nothing: the client that resumes it sets the owner, the floor and the rest. */
export interface BrigSandboxState extends sdk.SandboxSessionState {
  brigSession: string;
  brigKey: string;
}

const mostBytes = 256 << 20;

function onlyUser(user: unknown): void {
  if (user) throw refuse("brig's sandbox client has one user: leave out runAs, and the manifest's users and groups");
}

function checkManifest({ users, groups, extraPathGrants }: sdk.Manifest): void {
  onlyUser(users.length + groups.length);
  if (extraPathGrants.some((grant) => grant.hostPath)) throw refuse("brig mounts no hostPath: use a local_dir entry, or the workspace option");
}

/** One of the framework's sessions. `session` is brig's, to snapshot or fork. */
export class BrigSandboxSession implements sdk.SandboxSession<BrigSandboxState> {
  state: BrigSandboxState;
  readonly session: Session;

  /** @internal */
  constructor(state: BrigSandboxState, session: Session) {
    this.state = state;
    this.session = session;
  }

  #path(path: string | undefined, runAs?: string, forWrite = false): string {
    onlyUser(runAs);
    const { root, extraPathGrants } = this.state.manifest;
    return new sdk.WorkspacePathPolicy({ root, extraPathGrants }).resolve(path, { forWrite }).path;
  }

  async #must(request: Request): Promise<void> {
    const result = await this.session.run(request);
    if (result.status !== "ok") throw new Error(`${request.argv?.[0]} failed in the sandbox: ${result.stderr}${notes(result)}`);
  }

  async running(): Promise<boolean> {
    return ((await this.session.info().catch(unlessEnded))?.state ?? "ended") !== "ended";
  }

  supportsPty(): boolean {
    return true;
  }

  /** Without a terminal a command runs to its end, so that a receipt covers its output. */
  async exec(args: sdk.ExecCommandArgs): Promise<sdk.SandboxExecResult> {
    const [start, cwd] = [Date.now(), this.#path(args.workdir, args.runAs)];
    const argv = args.shell ? [args.shell, args.login ? "-lc" : "-c", args.cmd] : shell(args.cmd);
    const request = { argv, cwd, env: await this.state.manifest.resolveEnvironment() };
    if (args.tty) {
      const { cpuMs } = (await this.session.info()).limits;
      const { id } = await this.session.start({ ...request, limits: { cpuMs }, terminal: { cols: 80, rows: 24 } });
      return this.#watch(id, args.yieldTimeMs ?? 10_000, args.maxOutputTokens);
    }
    const result = await this.session.run(request);
    const [stdout, stderr] = [result.stdout, result.stderr + notes(result)];
    const { text, originalTokenCount } = shared.truncateOutput([stdout, stderr].filter(Boolean).join("\n"), args.maxOutputTokens);
    return { output: text, stdout, stderr, originalTokenCount, exitCode: exitCode(result), wallTimeSeconds: shared.elapsedSeconds(start) };
  }

  async execCommand(args: sdk.ExecCommandArgs): Promise<string> {
    return shared.formatExecResponse(await this.exec(args));
  }

  async writeStdin({ sessionId, chars, yieldTimeMs = 0, maxOutputTokens }: sdk.WriteStdinArgs): Promise<string> {
    const found = (await this.session.processes()).find(({ id, terminal }) => terminal && id === sessionId);
    if (!found) throw new NotFoundError(`there is no terminal ${sessionId}`, { hint: "start a command with tty" });
    if (chars && found.running) await this.session.attach(sessionId).write(chars);
    return shared.formatExecResponse(await this.#watch(sessionId, yieldTimeMs, maxOutputTokens));
  }

  async #watch(id: number, yieldMs: number, maxTokens?: number): Promise<sdk.SandboxExecResult> {
    const start = Date.now();
    const end = start + Math.min(Math.max(yieldMs, 250), 30_000);
    for (let stdout = ""; ; await setTimeout(50)) {
      const state = await this.session.readProcess(id);
      stdout += (state.droppedBytes ? "\n[brig: output was dropped]\n" : "") + state.stdout;
      if (state.running && Date.now() < end && stdout.length < 1 << 20) continue;
      const { text, originalTokenCount } = shared.truncateOutput(stdout, maxTokens);
      const outcome = state.running ? { sessionId: id } : { exitCode: state.exitCode };
      return { output: text, stdout, stderr: "", originalTokenCount, wallTimeSeconds: shared.elapsedSeconds(start), ...outcome };
    }
  }

  async #read(path: string, most: number): Promise<Buffer> {
    const chunks: Uint8Array[] = [];
    let size = 0;
    try {
      for await (const chunk of this.session.streamFile(path)) {
        chunks.push(chunk);
        if ((size += chunk.length) >= most) break;
      }
    } catch (error) {
      throw cause(error) === "missing" ? new sdk.SandboxWorkspaceReadNotFoundError(`there is no file ${path}`, { path }) : error;
    }
    return Buffer.concat(chunks).subarray(0, most);
  }

  async readFile({ path, runAs, maxBytes }: sdk.ReadFileArgs): Promise<Uint8Array> {
    return this.#read(this.#path(path, runAs), maxBytes ?? Infinity);
  }

  async viewImage({ path, runAs }: sdk.ViewImageArgs): Promise<ToolOutputImage> {
    const bytes = await this.#read(this.#path(path, runAs), shared.MAX_VIEW_IMAGE_BYTES + 1);
    shared.assertViewImageByteLength(path, bytes.length);
    return shared.imageOutputFromBytes(path, bytes);
  }

  async listDir({ path, runAs }: sdk.ListDirectoryArgs): Promise<sdk.SandboxDirectoryEntry[]> {
    return (await this.session.listFiles(this.#path(path, runAs))).map(({ name, type }) => ({
      name,
      path: posix.join(path, name),
      type: type === "directory" ? "dir" : type === "file" ? "file" : "other",
    }));
  }

  async pathExists(path: string, runAs?: string): Promise<boolean> {
    return test(this.session, "-e", this.#path(path, runAs));
  }

  async directoryExists(path: string, runAs?: string): Promise<boolean> {
    return test(this.session, "-d", this.#path(path, runAs));
  }

  createEditor(runAs?: string): Editor {
    const at = (path: string) => this.#path(path, runAs, true);
    return {
      createFile: async ({ path, diff }) => {
        if (await test(this.session, "-e", at(path))) throw refuse(`${path} exists: update it, or delete it first`);
        await this.session.writeFile(at(path), applyDiff("", diff, "create"));
      },
      updateFile: async ({ path, diff, moveTo }) => {
        const [from, to] = [at(path), at(moveTo || path)];
        // Bytes that are not UTF-8 would be lost in writing the text back.
        const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(await this.#read(from, Infinity));
        await this.session.writeFile(from, applyDiff(text, diff));
        if (to !== from) await this.session.move(from, to);
      },
      deleteFile: async ({ path }) => {
        if ((await this.session.stat(at(path))).type === "directory") throw refuse(`${path} is a directory`);
        await this.session.remove(at(path));
      },
    };
  }

  /** As in the framework's own clients, a local source is under the working directory or a granted path. */
  async #source(src: string, manifest: sdk.Manifest): Promise<string> {
    const real = await realpath(src);
    for (const root of [".", ...manifest.extraPathGrants.map((grant) => grant.path)]) {
      if (shared.isHostPathWithinRoot(await realpath(root).catch(() => root), real)) return real;
    }
    throw refuse(`${src} is outside the working directory: add it to the manifest's extraPathGrants`);
  }

  async #place(name: string, entry: sdk.Entry, manifest: sdk.Manifest): Promise<void> {
    const path = this.#path(name, undefined, true);
    onlyUser(entry.group);
    if (entry.type === "file") await this.session.writeFile(path, entry.content);
    else if (entry.type === "local_file") await this.session.writeFile(path, createReadStream(await this.#source(entry.src, manifest)));
    else if (entry.type === "local_dir") {
      const [skipped] = (await this.session.copyIn(await this.#source(entry.src, manifest), path)).skipped;
      if (skipped) throw refuse(`${skipped.path} in ${entry.src} cannot be copied (${skipped.reason}): use the workspace option`);
    } else if (entry.type === "dir") {
      await makeDir(this.session, path);
      for (const [child, held] of Object.entries(entry.children ?? {})) await this.#place(posix.join(name, child), held, manifest);
    } else throw refuse(`brig's sandbox client cannot place a ${entry.type}: use file, dir, local_file or local_dir`);
    if (entry.permissions) await this.#must({ argv: ["chmod", (new sdk.Permissions(entry.permissions).toMode() & 0o777).toString(8), path] });
  }

  async materializeEntry({ path, entry, runAs }: sdk.MaterializeEntryArgs): Promise<void> {
    const relative = posix.relative(this.state.manifest.root, this.#path(path, runAs, true));
    await this.#place(relative, entry, this.state.manifest);
    this.state.manifest = shared.mergeManifestEntryDelta(this.state.manifest, relative, entry);
  }

  async applyManifest(manifest: sdk.Manifest, runAs?: string): Promise<void> {
    onlyUser(runAs);
    checkManifest(manifest);
    for (const [path, entry] of Object.entries(manifest.validatedEntries())) await this.#place(path, entry, manifest);
    this.state.manifest = shared.mergeManifestDelta(this.state.manifest, manifest);
  }

  async persistWorkspace(): Promise<Uint8Array> {
    const { manifest } = this.state;
    const excluded = [...manifest.ephemeralPersistencePaths()].map((path) => `--exclude=./${path}`);
    const result = await this.session.run({ argv: ["tar", ...excluded, "-cf", "-", "."], cwd: manifest.root, limits: { keepBytes: mostBytes } });
    if (result.droppedBytes) throw new TooLargeError("the workspace's archive is over 256 MiB", { hint: "use session.snapshot()" });
    if (result.status !== "ok") throw new Error(`tar failed in the sandbox: ${result.stderr}${notes(result)}`);
    return result.stdoutBytes;
  }

  /** The archive is unpacked inside the sandbox, within the session's limits. */
  async hydrateWorkspace(data: sdk.WorkspaceArchiveData): Promise<void> {
    await this.#must({ argv: ["tar", "-xf", "-"], cwd: this.state.manifest.root, stdin: [await shared.toUint8Array(data)] });
  }

  /** Pauses a session with `persist`, and ends any other. */
  async close(): Promise<void> {
    const info = await this.session.info().catch(unlessEnded);
    if (info) await (info.persist ? this.session.pause() : this.session.close()).catch(unlessEnded);
  }
}

/** A sandbox client for the OpenAI Agents SDK's SandboxAgent. It opens each session with these options. */
export class BrigSandboxClient implements sdk.SandboxClient<sdk.SandboxClientOptions, BrigSandboxState> {
  readonly backendId = "brig";
  readonly supportsDefaultOptions = true;
  readonly #client: Client;
  readonly #options: SandboxOptions;

  constructor(client: Client, options: SandboxOptions = {}) {
    this.#client = client;
    this.#options = terms(options);
  }

  #open(key: string): Promise<Session> {
    return this.#client.openSession({ ...this.#options, key: `openai-agents/${key}` });
  }

  /** The default root, /workspace, becomes /box. */
  resolveTrustedManifestForResume(manifest: sdk.Manifest): sdk.Manifest {
    return manifest.root === new sdk.Manifest().root ? Object.assign(sdk.cloneManifest(manifest), { root: "/box" }) : manifest;
  }

  async create(args?: sdk.SandboxClientCreateArgs | sdk.Manifest, more?: sdk.SandboxClientOptions): Promise<BrigSandboxSession> {
    const given = sdk.normalizeSandboxClientCreateArgs(args, more);
    if (Object.keys(given.options ?? {}).length) throw refuse("give the options to BrigSandboxClient, and none to the run");
    // A bare "local" is what the framework passes when the application asks for nothing.
    const { type = "noop", ...where } = given.snapshot ?? {};
    if (type !== "noop" && (type !== "local" || Object.keys(where).length)) {
      throw refuse("brig keeps its own snapshots: use the client's persist or snapshot option");
    }
    const [manifest, brigKey] = [this.resolveTrustedManifestForResume(given.manifest), randomUUID()];
    const session = await this.#open(brigKey);
    const made = new BrigSandboxSession({ manifest, brigKey, brigSession: session.id }, session);
    try {
      await makeDir(session, manifest.root);
      await made.applyManifest(manifest);
    } catch (error) {
      await session.close().catch(unlessEnded);
      throw error;
    }
    return made;
  }

  /** Finds the session, live or paused. One that has ended is an error, since its files are gone. */
  async resume(state: BrigSandboxState): Promise<BrigSandboxSession> {
    checkManifest(state.manifest);
    const gone = new NotFoundError(`the session ${state.brigSession} has ended, or is another owner's`, { hint: "with persist, one outlasts its run" });
    const found = await this.#client.session(state.brigSession, this.#options.owner).catch(unlessEnded);
    if (!found || !(await new BrigSandboxSession(state, found).running())) throw gone;
    // By its key, so that the daemon refuses a session that was opened on other terms.
    const session = await this.#open(state.brigKey);
    if (session.id !== found.id) throw gone;
    return new BrigSandboxSession(state, session);
  }

  async delete(state: BrigSandboxState): Promise<void> {
    await this.#client.session(state.brigSession, this.#options.owner).then((session) => session.close()).catch(unlessEnded);
  }

  canPersistOwnedSessionState(): boolean {
    return true;
  }

  canReusePreservedOwnedSession(): boolean {
    return true;
  }

  async serializeSessionState({ brigSession, brigKey, manifest }: BrigSandboxState): Promise<Record<string, unknown>> {
    return { brigSession, brigKey, manifest: shared.serializeManifestRecord(manifest) };
  }

  async deserializeSessionState({ brigSession, brigKey, manifest }: Record<string, unknown>): Promise<BrigSandboxState> {
    if (typeof brigSession !== "string" || typeof brigKey !== "string") throw refuse("this is not the state of one of brig's sessions");
    return { brigSession, brigKey, manifest: shared.deserializeManifest(manifest as Record<string, unknown>) };
  }
}
