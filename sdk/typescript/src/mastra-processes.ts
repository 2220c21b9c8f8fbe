import { posix } from "node:path";
import * as mastra from "@mastra/core/workspace";
import type { Handle } from "./handle.ts";
import type { BrigSandbox } from "./mastra-workspace.ts";
import { shell } from "./sandbox.ts";
import type { Request } from "./types.ts";

/** Mastra's command is for a shell, and its arguments are literal. */
export function invocation(sandbox: mastra.MastraSandbox, command: string, args: string[], options: mastra.ExecuteCommandOptions): Request {
  const env = Object.entries({ ...sandbox.getEnv(), ...options.env }).filter((pair): pair is [string, string] => pair[1] !== undefined);
  const line = [command, ...args.map((arg) => `'${arg.replaceAll("'", `'\\''`)}'`)].join(" ");
  return { argv: shell(line), cwd: posix.resolve("/box", sandbox.workingDirectory ?? ".", options.cwd ?? "."), env: Object.fromEntries(env) };
}

class Process extends mastra.ProcessHandle {
  readonly pid: string;
  exitCode: number | undefined;
  readonly #handle: Handle;
  readonly #ended: Promise<mastra.CommandResult>;
  #killed = false;

  constructor(pid: string, handle: Handle, options: mastra.SpawnProcessOptions) {
    super(options);
    this.pid = pid;
    this.#handle = handle;
    this.#ended = this.#follow(options.timeout);
    this.#ended.catch(() => (this.exitCode = -1)); // wait() has the error
  }

  async #follow(timeout?: number): Promise<mastra.CommandResult> {
    const [start, decoders] = [Date.now(), { stdout: new TextDecoder(), stderr: new TextDecoder() }];
    let timedOut = false;
    const expire = () => {
      timedOut = true;
      this.kill().catch(() => {}); // it has ended, or following it fails too
    };
    const timer = timeout ? setTimeout(expire, Math.min(timeout, 2 ** 31 - 1)) : undefined;
    try {
      for await (const { type, data } of this.#handle) {
        this[type === "stdout" ? "emitStdout" : "emitStderr"](decoders[type].decode(data, { stream: true }));
      }
      const exitCode = (this.exitCode = (await this.#handle.wait()).exitCode);
      return { success: !exitCode, exitCode, stdout: this.stdout, stderr: this.stderr, executionTimeMs: Date.now() - start, timedOut, killed: this.#killed };
    } finally {
      clearTimeout(timer);
    }
  }

  wait(): Promise<mastra.CommandResult> {
    return this.#ended;
  }

  async kill(): Promise<boolean> {
    if (this.exitCode !== undefined) return false;
    this.#killed = true;
    await this.#handle.signal(9);
    return true;
  }

  sendStdin(data: string): Promise<void> {
    return this.#handle.write(data);
  }

  closeStdin(): Promise<void> {
    return this.#handle.closeStdin();
  }
}

/** The background commands that this object started. */
export class BrigProcesses extends mastra.SandboxProcessManager<BrigSandbox> {
  /** brig's own ids start again in a fresh session. */
  #started = 0;

  async spawn(command: string, options: mastra.SpawnProcessOptions = {}): Promise<mastra.ProcessHandle> {
    const session = await this.sandbox.session();
    const { id } = await session.start({ ...invocation(this.sandbox, command, [], options), interactive: options.stdinMode !== "ignore" });
    const process = new Process(String(++this.#started), session.attach(id), options);
    this._tracked.set(process.pid, process);
    return process;
  }

  async list(): Promise<mastra.ProcessInfo[]> {
    return [...this._tracked.values()].map(({ pid, command, exitCode }) => ({ pid, command, exitCode, running: exitCode === undefined }));
  }
}
