// Copies directories, a file at a time. Every name, type and size that comes from a sandbox may be a lie.

import { randomUUID } from "node:crypto";
import { constants, type BigIntStats, type Stats } from "node:fs";
import * as fs from "node:fs/promises";
import { posix } from "node:path";
import { InvalidRequestError, NotFoundError, TooLargeError } from "./errors.ts";
import type { Session } from "./session.ts";
import type { Copied, CopyOptions, CopyOutOptions, Json } from "./types.ts";
import * as wire from "./wire.ts";

/** What is wrong with one name. Any other failure, such as a full disk, ends the copy. */
const ofOneName = ["EACCES", "EPERM", "ENAMETOOLONG", "EILSEQ", "EINVAL", "ENOENT", "ELOOP"];
const unsafe = /^\.{0,2}$|[/\0]/;
const unsafeOnWindows = /[\\:*?"<>|\x00-\x1f]|[. ]$|^(con|prn|aux|nul|com.|lpt.|conin\$|conout\$) *(\.|$)/i;
const wholeBytes = 1 << 18;

class Skip extends Error {}

interface Entry {
  name: string;
  type: string;
  mode: number;
}

/** The two steps of a copy. Their names are paths from its top, which is "". */
interface Steps {
  directory(name: string): Promise<Entry[]>;
  file(name: string, executable: boolean): Promise<number>;
}

const typeOf = (info: Stats | BigIntStats) => (info.isSymbolicLink() ? "symlink" : info.isDirectory() ? "directory" : info.isFile() ? "file" : "other");
const under = (top: string, name: string) => (top && name ? `${top}/${name}` : top || name);
const local = (folder: string, name: string) => wire.exact(under(folder, name));

async function walk(session: Session, steps: Steps, { exclude, signal }: CopyOptions): Promise<Copied> {
  const copied: Copied = { files: 0, directories: 0, bytes: 0, skipped: [] };
  const todo: [string, Entry][] = [];
  const enter = async (parent: string) => {
    for (const entry of (await steps.directory(parent)).reverse()) todo.push([under(parent, entry.name), entry]);
  };
  await enter("");
  while (todo.length) {
    const [path, { type, mode }] = todo.pop()!;
    if (exclude?.(path)) continue;
    try {
      if (type === "directory") {
        await enter(path);
        copied.directories++;
      } else if (type === "file") {
        copied.bytes += await steps.file(path, !!(mode & 0o100));
        copied.files++;
      } else throw new Skip({ symlink: "it is a link", unsafe: "its name is not safe here" }[type] ?? "it is neither a file nor a directory");
    } catch (error) {
      const { code, detail, message } = error as Json;
      if (error instanceof NotFoundError) await session.stat(".", { signal }); // which fails if it is the session that has gone
      else if (!(error instanceof Skip || error instanceof InvalidRequestError || ofOneName.includes(code))) throw error;
      copied.skipped.push({ path, reason: detail ?? message });
    }
  }
  return copied;
}

export async function copyIn(session: Session, source: string, top: string, options: CopyOptions): Promise<Copied> {
  wire.checkOptions(options, ["exclude", "signal"]);
  const { signal } = options;
  const found = await fs.stat(local(source, "")).catch(() => undefined);
  if (!found?.isDirectory()) throw wire.refuse(`there is no directory "${source}": for one file, use writeFile`);

  async function directory(path: string): Promise<Entry[]> {
    const entries = [];
    for (const bytes of (await fs.readdir(local(source, path), "buffer")).sort(Buffer.compare)) {
      const name = wire.inexact(bytes);
      const info = await fs.lstat(local(source, under(path, name)));
      entries.push({ name, type: typeOf(info), mode: info.mode });
    }
    if (posix.resolve("/box", under(top, path)) !== "/box") await session.makeDir(under(top, path), { signal });
    return entries;
  }

  async function file(path: string, executable: boolean): Promise<number> {
    const opened = await fs.open(local(source, path), constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    try {
      const info = await opened.stat();
      if (!info.isFile()) throw new Skip("it is no longer a file");
      const content = info.size > wholeBytes ? opened.createReadStream() : await opened.readFile();
      await session.writeFile(under(top, path), content, { executable, signal });
      return "bytesRead" in content ? content.bytesRead : content.length;
    } finally {
      await opened.close();
    }
  }

  return walk(session, { directory, file }, options);
}

export async function copyOut(session: Session, top: string, target: string, options: CopyOutOptions): Promise<Copied> {
  wire.checkOptions(options, ["exclude", "maxBytes", "maxEntries", "signal"]);
  const { signal, maxBytes = 2 ** 30, maxEntries = 100_000 } = options;
  const room = { maxBytes, maxEntries };
  const written = new Set<string>();
  const { type } = await session.stat(top, { signal });
  if (type !== "directory") throw wire.refuse(`"${top}" is of type "${type}", and not a directory: for one file, use streamFile`);
  await fs.mkdir(local(target, ""), { recursive: true });

  function spend(limit: keyof typeof room, amount: number, path: string): void {
    if ((room[limit] -= amount) >= 0) return;
    throw new TooLargeError(`the copy passes ${limit} at ${JSON.stringify(under(top, path))}`, { hint: `raise ${limit}, or exclude what you do not need` });
  }

  /** What has this name here. Each directory on the way has been through this, so none is a link. */
  async function present(path: string, type: string): Promise<BigIntStats | undefined> {
    const info = await fs.lstat(local(target, path), { bigint: true }).catch((error) => (error.code === "ENOENT" ? undefined : Promise.reject(error)));
    if (info && typeOf(info) !== type) throw new Skip(`the target has something of type "${typeOf(info)}" by that name`);
    // As where letter case is ignored.
    if (info?.ino && written.has(`${info.dev} ${info.ino}`)) throw new Skip("the target takes it for the name of another file");
    return info;
  }

  async function directory(path: string): Promise<Entry[]> {
    const isNew = path && !(await present(path, "directory"));
    const entries = await session.listFiles(under(top, path), { signal });
    spend("maxEntries", entries.length, path);
    if (isNew) await fs.mkdir(local(target, path));
    const isUnsafe = (name: string) => unsafe.test(name) || (process.platform === "win32" && unsafeOnWindows.test(name));
    return entries.map((entry) => (isUnsafe(entry.name) ? { ...entry, type: "unsafe" } : entry));
  }

  /** A new file takes the name once it is whole, so nothing is written through a link, hard or soft. */
  async function file(path: string, executable: boolean): Promise<number> {
    const mode = Number((await present(path, "file"))?.mode ?? 0o666) & 0o666;
    const partial = local(target, under(posix.dirname(path), `.brig-${randomUUID()}`));
    const opened = await fs.open(partial, "wx", executable ? mode | ((mode & 0o444) >> 2) : mode);
    try {
      for await (const chunk of session.streamFile(under(top, path), { signal })) {
        spend("maxBytes", chunk.length, path);
        await opened.writeFile(chunk);
      }
      const info = await opened.stat({ bigint: true });
      await opened.close();
      await fs.rename(partial, local(target, path));
      written.add(`${info.dev} ${info.ino}`);
      return Number(info.size);
    } catch (error) {
      await opened.close();
      await fs.rm(partial, { force: true });
      throw error;
    }
  }

  return walk(session, { directory, file }, options);
}
