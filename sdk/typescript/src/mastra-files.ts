import { posix } from "node:path";
import * as mastra from "@mastra/core/workspace";
import { absolute, cause, makeDir, notes, test } from "./sandbox.ts";
import type { Session } from "./session.ts";
import type { FileInfo, Request } from "./types.ts";
import { refuse } from "./wire.ts";

const types: Record<string, string> = { ".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".gif": "image/gif", ".webp": "image/webp", ".pdf": "application/pdf" };
const mostEntries = 100_000;

/** A session's files, for a Mastra workspace. A path is in /box, or absolute, as it is for commands. */
export class BrigFilesystem extends mastra.MastraFilesystem {
  readonly id: string;
  readonly name = "BrigFilesystem";
  readonly provider = "brig";
  status: mastra.ProviderStatus = "pending";
  readonly #session: () => Promise<Session>;

  /** @internal */
  constructor(id: string, session: () => Promise<Session>) {
    super({ name: "BrigFilesystem" });
    this.id = id;
    this.#session = session;
  }

  getInstructions(): string {
    return "These are the files that commands see. A relative path is in /box.";
  }

  async #at<T>(path: string, act: (session: Session, inside: string) => Promise<T>, Missing = mastra.FileNotFoundError): Promise<T> {
    const session = await this.#session();
    try {
      return await act(session, absolute(path));
    } catch (error) {
      const why = cause(error);
      if (why === "denied") throw new mastra.PermissionError(path, "access");
      throw new { missing: Missing, directory: mastra.IsDirectoryError, not_directory: mastra.NotDirectoryError }[why](path);
    }
  }

  async #must(path: string, request: Request): Promise<void> {
    const result = await (await this.#session()).run(request);
    if (result.status !== "ok") throw new mastra.FilesystemError(result.stderr + notes(result), "EIO", path);
  }

  async #needParent(path: string): Promise<void> {
    if (!(await this.exists(posix.dirname(path)))) throw new mastra.DirectoryNotFoundError(posix.dirname(path));
  }

  async #isDirectory(session: Session, path: string, info: FileInfo): Promise<boolean> {
    return info.type !== "symlink" ? info.type === "directory" : test(session, "-d", path);
  }

  async stat(path: string): Promise<mastra.FileStat> {
    return this.#at(path, async (session, inside) => {
      const info = await session.stat(inside);
      let [size, modifiedAt] = [info.size, new Date(info.modified)];
      if (info.type === "symlink") {
        const followed = await session.run({ argv: ["stat", "-Lc", "%s %Y", inside] });
        if (followed.status !== "ok") throw new mastra.FileNotFoundError(path);
        const [bytes, seconds] = followed.stdout.split(" ").map(Number);
        [size, modifiedAt] = [bytes, new Date(seconds * 1000)];
      }
      const type = (await this.#isDirectory(session, inside, info)) ? "directory" : "file";
      return { name: posix.basename(inside), path, type, size, createdAt: modifiedAt, modifiedAt, mimeType: types[posix.extname(inside).toLowerCase()] };
    });
  }

  async #find(path: string): Promise<mastra.FileStat | undefined> {
    try {
      return await this.stat(path);
    } catch (error) {
      if (!(error instanceof mastra.FileNotFoundError || error instanceof mastra.NotDirectoryError)) throw error;
    }
  }

  async exists(path: string): Promise<boolean> {
    return !!(await this.#find(path));
  }

  async readFile(path: string, { encoding }: mastra.ReadOptions = {}): Promise<string | Buffer> {
    const content = await this.#at(path, (session, inside) => session.readFile(inside));
    return encoding ? content.toString(encoding) : content;
  }

  async writeFile(path: string, content: mastra.FileContent, { recursive, overwrite, expectedMtime }: mastra.WriteOptions = {}): Promise<void> {
    if (recursive === false) await this.#needParent(path);
    const found = overwrite === false || expectedMtime ? await this.#find(path) : undefined;
    if (found && overwrite === false) throw new mastra.FileExistsError(path);
    if (found && expectedMtime && +found.modifiedAt !== +expectedMtime) throw new mastra.StaleFileError(path, expectedMtime, found.modifiedAt);
    await this.#at(path, (session, inside) => session.writeFile(inside, content));
  }

  async appendFile(path: string, content: mastra.FileContent): Promise<void> {
    await this.#must(path, { argv: ["sh", "-c", 'mkdir -p "${1%/*}/" && cat >>"$1"', "sh", absolute(path)], stdin: [content] });
  }

  async #remove(path: string, Missing: typeof mastra.FileNotFoundError, force: boolean | undefined, check: (info: FileInfo) => Promise<void> | void) {
    const remove = async (session: Session, inside: string) => {
      await check(await session.stat(inside));
      await session.remove(inside);
    };
    await this.#at(path, remove, Missing).catch((error) => {
      if (!(force && error instanceof Missing)) throw error;
    });
  }

  async deleteFile(path: string, { force }: mastra.RemoveOptions = {}): Promise<void> {
    await this.#remove(path, mastra.FileNotFoundError, force, ({ type }) => {
      if (type === "directory") throw new mastra.IsDirectoryError(path);
    });
  }

  async rmdir(path: string, { force, recursive }: mastra.RemoveOptions = {}): Promise<void> {
    await this.#remove(path, mastra.DirectoryNotFoundError, force, async ({ type }) => {
      if (type !== "directory") throw new mastra.NotDirectoryError(path);
      if (!recursive && (await this.readdir(path)).length) throw new mastra.DirectoryNotEmptyError(path);
    });
  }

  async copyFile(src: string, dest: string, { overwrite, recursive }: mastra.CopyOptions = {}): Promise<void> {
    if ((await this.stat(src)).type === "directory" && !recursive) throw new mastra.IsDirectoryError(src);
    if (overwrite === false && (await this.exists(dest))) throw new mastra.FileExistsError(dest);
    await this.#must(dest, { argv: ["sh", "-c", 'mkdir -p "${2%/*}/" && cp -RHT "$1" "$2"', "sh", absolute(src), absolute(dest)] });
  }

  async moveFile(src: string, dest: string, { overwrite }: mastra.CopyOptions = {}): Promise<void> {
    if (overwrite === false && (await this.exists(dest))) throw new mastra.FileExistsError(dest);
    await this.#at(src, (session, inside) => session.move(inside, absolute(dest)));
  }

  async mkdir(path: string, { recursive }: { recursive?: boolean } = {}): Promise<void> {
    if (recursive === false) await this.#needParent(path);
    if ((await this.#find(path))?.type === "file") throw new mastra.FileExistsError(path);
    await this.#at(path, makeDir);
  }

  async readdir(path: string, { recursive, extension, maxDepth = 100 }: mastra.ListOptions = {}): Promise<mastra.FileEntry[]> {
    const wanted = extension && [extension].flat().map((end) => (end.startsWith(".") ? end : `.${end}`));
    const entries: mastra.FileEntry[] = [];
    const list = async (session: Session, inside: string, prefix = "", depth = 0): Promise<void> => {
      for (const info of await session.listFiles(inside)) {
        const [name, held, isSymlink] = [prefix + info.name, posix.join(inside, info.name), info.type === "symlink"];
        const type = (await this.#isDirectory(session, held, info)) ? "directory" : "file";
        if (type === "file" && wanted && !wanted.includes(posix.extname(name))) continue;
        const symlinkTarget = isSymlink ? (await session.stat(held)).target : undefined;
        if (entries.push({ name, type, size: info.size, isSymlink, symlinkTarget }) > mostEntries) {
          throw refuse(`${path} holds over ${mostEntries} entries: list a part of it`);
        }
        if (recursive && type === "directory" && !isSymlink && depth < maxDepth) await list(session, held, `${name}/`, depth + 1);
      }
    };
    await this.#at(path, list, mastra.DirectoryNotFoundError);
    return entries;
  }
}
