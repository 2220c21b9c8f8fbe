import { randomUUID } from "node:crypto";
import * as mastra from "@mastra/core/workspace";
import type { Client } from "./client.ts";
import { BrigFilesystem } from "./mastra-files.ts";
import { BrigProcesses, invocation } from "./mastra-processes.ts";
import { absolute, exitCode, makeDir, notes, terms, unlessEnded, within, type SandboxOptions } from "./sandbox.ts";
import type { Session } from "./session.ts";
import type { Result, Snapshot } from "./types.ts";
import { refuse } from "./wire.ts";

export { BrigFilesystem };

export interface BrigSandboxOptions extends SandboxOptions, Omit<mastra.MastraSandboxOptions, "processes"> {
  /** The key of the owner's session: the same one finds the same files. The default is a new one. */
  id?: string;
}

/** A sandbox for a Mastra workspace. `filesystem` has its files. Stopping pauses it, and destroying ends it. */
export class BrigSandbox extends mastra.MastraSandbox {
  readonly id: string;
  readonly name = "BrigSandbox";
  readonly provider = "brig";
  status: mastra.ProviderStatus = "pending";
  declare readonly processes: BrigProcesses;
  readonly filesystem: BrigFilesystem;
  /** What snapshot() saved last. Another sandbox starts from it, given it as `snapshot`. */
  lastSnapshot?: Snapshot;
  readonly #client: Client;
  readonly #options: SandboxOptions;
  #session?: Session;

  constructor(client: Client, options: BrigSandboxOptions = {}) {
    const { id, env, workingDirectory = "/box", onStart, onStop, onDestroy, ...rest } = options;
    super({ name: "BrigSandbox", env, workingDirectory, onStart, onStop, onDestroy, processes: new BrigProcesses() });
    if ("id" in options && !id) throw refuse("id must not be empty: that would put all users in one sandbox");
    this.id = id ?? randomUUID();
    this.#client = client;
    this.#options = terms(rest);
    this.filesystem = new BrigFilesystem(this.id, () => this.session());
  }

  async #open(): Promise<Session> {
    const found = await this.#client.openSession({ ...this.#options, key: this.id });
    // The earlier object knows how long the chain of receipts is.
    return (this.#session = found.id === this.#session?.id ? this.#session : found);
  }

  /** brig's session. After its idle time or lifetime, this is a fresh one. */
  async session(): Promise<Session> {
    await this.ensureRunning();
    return this.#open();
  }

  async start(): Promise<void> {
    await makeDir(await this.#open(), this.workingDirectory ?? ".");
  }

  async stop(): Promise<void> {
    await this.#session?.pause().catch(unlessEnded);
  }

  async destroy(): Promise<void> {
    await this.#session?.close().catch(unlessEnded);
  }

  async snapshot(): Promise<void> {
    this.lastSnapshot = await (await this.session()).snapshot();
  }

  getInstructions(): string {
    return `Commands run in an isolated Linux sandbox, in ${this.workingDirectory}. Its files last from one command to the next.`;
  }

  async writeFiles(files: mastra.SandboxFileInput[], { abortSignal: signal }: { abortSignal?: AbortSignal } = {}): Promise<void> {
    const session = await this.session();
    for (const { path, content, mode } of files) {
      await session.writeFile(absolute(path), content, { signal });
      if (mode === undefined) continue;
      const { status, stderr } = await session.run({ argv: ["chmod", mode.toString(8), absolute(path)] }, { signal });
      if (status !== "ok") throw new Error(`cannot set the mode of ${path}: ${stderr}`);
    }
  }

  async executeCommand(command: string, args: string[] = [], options: mastra.ExecuteCommandOptions = {}): Promise<mastra.CommandResult> {
    const [session, start, signal] = [await this.session(), Date.now(), options.abortSignal];
    const limits = options.timeout ? within((await session.info()).limits, options.timeout) : {};
    const request = { ...invocation(this, command, args, options), limits };
    const heard = { stdout: options.onStdout, stderr: options.onStderr };
    const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
    let result: Result | undefined;
    try {
      for await (const event of session.stream(request, { signal })) {
        if (event.type === "result") result = event.result;
        else if (event.type !== "display") heard[event.type]?.(decoders[event.type].decode(event.data, { stream: true }));
      }
    } catch (error) {
      if (!signal?.aborted) throw error;
    }
    const ran = { command, args, executionTimeMs: Date.now() - start };
    if (!result) return { ...ran, success: false, exitCode: 130, stdout: "", stderr: "", killed: true };
    const { status, stdout, stderr } = result;
    return { ...ran, success: status === "ok", exitCode: exitCode(result), stdout, stderr: stderr + notes(result), timedOut: status === "wall_limit" };
  }
}
