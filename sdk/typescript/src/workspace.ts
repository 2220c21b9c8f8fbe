// A directory on its way to a daemon that cannot see it, and its changes on their way back.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants, existsSync, realpathSync, statSync, type Stats } from "node:fs";
import * as fs from "node:fs/promises";
import { buffer, text } from "node:stream/consumers";
import { BrigError, InternalError, UnreachableError } from "./errors.ts";
import { binary, installHint } from "./private.ts";
import type { FileChange } from "./types.ts";
import { fromProblem, refuse, sentChange } from "./wire.ts";

const block = 512;
const chunkBytes = 1 << 18;
const slash = Buffer.from("/");
const none: Buffer = Buffer.alloc(0);

export function directory(folder: string): string {
  if (!existsSync(folder) || !statSync(folder).isDirectory()) throw refuse(`workspace: there is no directory ${JSON.stringify(folder)}`);
  return realpathSync(folder);
}

const padding = (size: number) => Buffer.alloc((block - (size % block)) % block);

/** In GNU's format, where a long name is an entry of its own and a number may be binary. */
function* header(type: string, name: Buffer, { mode = 0, mtimeMs = 0, size = 0 }: Partial<Stats>, target = none): Generator<Buffer> {
  for (const [long, value] of Object.entries({ L: name, K: target })) {
    if (value.length > 100) yield* [...header(long, Buffer.from("././@LongLink"), { size: value.length }), value, padding(value.length)];
  }
  const h = Buffer.alloc(block);
  const number = (at: number, value: number) => {
    if (value < 8 ** 11) return h.write(value.toString(8).padStart(11, "0"), at);
    h[at] = 0x80;
    return h.writeBigUInt64BE(BigInt(value), at + 4);
  };
  name.copy(h, 0, 0, 100);
  h.write((mode & 0o777).toString(8).padStart(7, "0"), 100);
  number(124, size);
  number(136, Math.max(0, Math.floor(mtimeMs / 1000)));
  h.write(" ".repeat(8) + type, 148);
  target.copy(h, 157, 0, 100);
  h.write("ustar  ", 257);
  h.write(h.reduce((sum, byte) => sum + byte, 0).toString(8).padStart(6, "0") + "\0", 148);
  yield h;
}

async function* content(path: Buffer, size: number): AsyncGenerator<Buffer> {
  const file = await fs.open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    for (let left = size; left > 0; ) {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(Math.min(left, chunkBytes)), 0, Math.min(left, chunkBytes), null);
      if (!bytesRead) throw refuse(`"${path}" shrank while it was read: try again`);
      left -= bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
  } finally {
    await file.close();
  }
  yield padding(size);
}

async function* entries(top: Buffer, parent = none): AsyncGenerator<Buffer> {
  for (const child of (await fs.readdir(Buffer.concat([top, parent]), "buffer")).sort(Buffer.compare)) {
    const [name, path] = [Buffer.concat([parent, child]), Buffer.concat([top, parent, child])];
    const info = await fs.lstat(path);
    const { mode, mtimeMs } = info;
    if (info.isSymbolicLink()) yield* header("2", name, { mode, mtimeMs }, await fs.readlink(path, "buffer"));
    else if (info.isDirectory()) {
      yield* header("5", name, { mode, mtimeMs });
      yield* entries(top, Buffer.concat([name, slash]));
    } else if (info.isFile()) {
      yield* header("0", name, info);
      yield* content(path, info.size);
    }
  }
}

/** A directory as a tar. It follows no link, and leaves out sockets, FIFOs and devices. */
export async function* pack(folder: string): AsyncGenerator<Buffer> {
  const pieces: Buffer[] = [];
  let size = 0;
  try {
    for await (const piece of entries(Buffer.from(`${folder}/`))) {
      pieces.push(piece);
      if ((size += piece.length) < chunkBytes) continue;
      yield Buffer.concat(pieces.splice(0));
      size = 0;
    }
  } catch (error) {
    throw error instanceof BrigError ? error : refuse(`the workspace cannot be read: ${(error as Error).message}`);
  }
  yield Buffer.concat([...pieces, Buffer.alloc(2 * block)]);
}

/** The changes as a patch for `git apply`, without .git. It reads the old files from `folder`. */
export const makePatch = (folder: string, changes: FileChange[]): Promise<Buffer> => brig("patch", folder, changes);

/**
 * Makes all of the changes in `folder`, or none. It skips .git and goes through no link.
 * If a file has changed there since the sandbox saw it, it throws a ConflictError.
 */
export async function applyChanges(folder: string, changes: FileChange[]): Promise<void> {
  await brig("apply", folder, changes);
}

async function brig(verb: string, folder: string, changes: FileChange[]): Promise<Buffer> {
  const [program, listed] = [binary(), JSON.stringify(changes.map(sentChange))];
  const child = spawn(program, ["workspace", verb, "--json", directory(folder)], { windowsHide: true });
  await once(child, "spawn").catch((cause) => {
    throw new UnreachableError(`${program} cannot be started: ${cause.message}`, { hint: installHint, nothingRan: true, cause });
  });
  child.stdin.on("error", () => {}).end(listed); // its exit code says why it did not read
  const [out, said, [code]] = await Promise.all([buffer(child.stdout), text(child.stderr), once(child, "close")]);
  if (code === 0) return out;
  let problem;
  try {
    problem = JSON.parse(out.toString().trim().split("\n").at(-1)!);
  } catch {
    throw new InternalError(`${program} workspace ${verb} failed: ${said.trim()}`);
  }
  throw fromProblem(problem);
}
