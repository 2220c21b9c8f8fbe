import { spawn, type ChildProcessWithoutNullStreams as Child } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import type { Socket } from "node:net";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { UnreachableError } from "./errors.ts";

export interface Address {
  url: string;
  token: string;
  publicKey?: string;
}

/** The network that "brig serve --allow" makes. */
export const allowed = "command-line";
export const installHint = "install the package for this platform, put brig on PATH, or set BRIG_BINARY";

export function binary(): string {
  const packed = join(dirname(fileURLToPath(import.meta.url)), "..", "bin", process.platform === "win32" ? "brig.exe" : "brig");
  return process.env.BRIG_BINARY || (existsSync(packed) ? packed : "brig");
}

const running = new Set<Child>();

/** No event comes while this process exits, so it asks Linux. */
function isAlive({ pid }: Child): boolean {
  try {
    return !/\) [ZX] [^)]*$/.test(readFileSync(`/proc/${pid}/stat`, "latin1"));
  } catch {
    return false;
  }
}

/** The next process must find the sessions with `persist` saved. */
function stopAll(): void {
  for (const child of running) [child.stdin, child.stderr].forEach((pipe) => pipe.destroy());
  const never = new Int32Array(new SharedArrayBuffer(4));
  while ([...running].some(isAlive)) Atomics.wait(never, 0, 0, 5);
}

/** A daemon of this process's own. It exits when its stdin closes: at stop(), or when this process ends. */
export class PrivateDaemon {
  readonly address: Promise<Address>;
  readonly exited: Promise<void>;
  readonly stop: () => Promise<void>;

  constructor(provider: string, config?: string, allow: string[] = []) {
    const program = binary();
    const args = ["serve", "--private", `--provider=${provider}`, ...(config ? [`--config=${config}`] : []), ...allow.map((host) => `--allow=${host}`)];
    // Its own session keeps a terminal's Ctrl-C, which the application may survive, from ending it.
    const child = spawn(program, args, { detached: true, windowsHide: true });
    if (!process.listeners("exit").includes(stopAll)) process.on("exit", stopAll);
    running.add(child.on("exit", () => running.delete(child)));
    const handles = [child, ...([child.stdin, child.stdout, child.stderr] as Socket[])];
    let said = "";
    let hint = "";
    child.stderr.on("data", (chunk) => (said = (said + chunk).slice(0, 4000)));
    child.stdin.on("error", () => {}); // it has gone, which "close" reports
    child.on("error", (error) => {
      said = error.message;
      hint = installHint;
    });
    this.exited = new Promise((resolve) => child.on("close", () => resolve()));
    this.address = new Promise((resolve, reject) => {
      void this.exited.then(() => reject(new UnreachableError(`${program} did not start: ${said.trim()}`, { hint, nothingRan: true })));
      createInterface(child.stdout).once("line", (line) => {
        try {
          const { url, token, public_key: publicKey } = JSON.parse(line);
          resolve({ url, token, publicKey });
          // From here on it does not keep the application alive.
          if (child.stdin.writable) handles.forEach((handle) => handle.unref());
        } catch {
          said = `it printed ${line.slice(0, 200)}`;
          child.kill();
        }
      });
    });
    this.stop = () => {
      handles.forEach((handle) => handle.ref());
      child.stdin.end();
      return this.exited;
    };
  }
}
