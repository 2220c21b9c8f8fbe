"use strict";
const EventEmitter = require("events");
const { toBytes, toText, wrap, StringDecoder } = require("buffer");
const { resolve, dirname } = require("path");

const REASONS = {
  ENOENT: "no such file or directory", EEXIST: "file already exists", EISDIR: "illegal operation on a directory",
  ENOTDIR: "not a directory", ENOTEMPTY: "directory not empty", ENOSPC: "no space left on device",
  EROFS: "read-only file system", EACCES: "permission denied", EBADF: "bad file descriptor",
};
const failure = (code, syscall, path) => Object.assign(new Error(`${code}: ${REASONS[code] ?? "failed"}, ${syscall} '${path}'`), { code, syscall, path });

/** Runs an action on a path's absolute form, and turns an errno that it throws into Node's kind of Error. */
function on(path, syscall, action) {
  try {
    return action(resolve(String(path)));
  } catch (thrown) {
    throw typeof thrown === "string" ? failure(thrown, syscall, path) : thrown;
  }
}

class Stats {
  #type;

  constructor({ name, type, size, mode, modified }) {
    this.#type = type;
    Object.assign(this, { name, size, mode: mode | (this.isDirectory() ? 0o40000 : 0o100000), mtime: new Date(modified), mtimeMs: Date.parse(modified) });
  }

  isFile() { return this.#type === "file"; }
  isDirectory() { return this.#type === "directory"; }
  isSymbolicLink() { return false; }
}

const STANDARD = { "/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2 };
const descriptors = new Map();
let lastDescriptor = 9;
const optionsOf = (options) => (typeof options === "string" ? { encoding: options } : (options ?? {}));

function opened(fd) {
  if (!descriptors.has(fd)) throw failure("EBADF", "use", fd);
  return descriptors.get(fd);
}

/** Gives an action a descriptor, whether it was passed one or a path. */
function withDescriptor(file, flag, action) {
  if (typeof file === "number") return action(file);
  const fd = fs.openSync(file, flag);
  try {
    return action(fd);
  } finally {
    fs.closeSync(fd);
  }
}

function readPiece(fd, most, position) {
  if (fd === 0) return require("stdin").readSync(most);
  const file = opened(fd);
  const positioned = position !== undefined && position !== null && position >= 0;
  const piece = new Uint8Array(on(file.path, "read", (name) => core.native("readAt", name, positioned ? Number(position) : file.at, most)));
  if (!positioned) file.at += piece.length;
  return piece;
}

const fs = {
  constants: { F_OK: 0, R_OK: 4, W_OK: 2, X_OK: 1 },
  existsSync(path) {
    try {
      return Boolean(fs.statSync(path));
    } catch {
      return false;
    }
  },
  statSync(path, { throwIfNoEntry = true } = {}) {
    if (throwIfNoEntry || fs.existsSync(path)) return on(path, "stat", (name) => new Stats(core.parse(core.native("stat", name))));
  },
  lstatSync: (path, options) => fs.statSync(path, options),
  accessSync: (path) => void fs.statSync(path),
  realpathSync: (path) => (fs.accessSync(path), resolve(path)),
  openSync(path, flag = "r") {
    if (Object.hasOwn(STANDARD, path)) return STANDARD[path];
    return on(path, "open", (name) => {
      const exists = fs.existsSync(name);
      if (flag.includes("x") && exists) throw "EEXIST";
      if (flag[0] === "r") core.native("stat", name);
      else if (flag[0] === "w" || !exists) core.native("truncate", name, 0);
      descriptors.set(++lastDescriptor, { path: name, at: 0, appends: flag[0] === "a" });
      return lastDescriptor;
    });
  },
  closeSync: (fd) => void descriptors.delete(fd),
  readSync(fd, buffer, offset = 0, length = buffer.byteLength - offset, position) {
    if (typeof offset === "object") return fs.readSync(fd, buffer, offset.offset, offset.length, offset.position);
    const piece = readPiece(fd, length, position);
    toBytes(buffer).set(piece, offset);
    return piece.length;
  },
  writeSync(fd, data, ...rest) {
    const [offset = 0, length = data.byteLength - offset, position] = typeof data === "string" ? [0, Infinity, rest[0]] : rest;
    const bytes = toBytes(data, typeof data === "string" ? rest[1] : undefined).subarray(offset, offset + length);
    if (fd === 1 || fd === 2) return core.write(fd, bytes), bytes.length;
    const file = opened(fd);
    let at = file.appends ? -1 : (position ?? file.at);
    on(file.path, "write", (name) => core.inPieces(bytes, (piece) => (at = core.native("writeAt", name, at, piece))));
    if (position === undefined || position === null) file.at = Math.max(at, 0);
    return bytes.length;
  },
  readFileSync(file, options) {
    const pieces = [];
    withDescriptor(file, "r", (fd) => {
      for (let piece; (piece = readPiece(fd, 1 << 20)).length > 0; ) pieces.push(piece);
    });
    const { encoding } = optionsOf(options);
    return encoding ? toText(core.join(pieces), encoding) : wrap(core.join(pieces));
  },
  writeFileSync(file, data, options) {
    const { encoding, flag = "w" } = optionsOf(options);
    const bytes = toBytes(data, encoding);
    withDescriptor(file, flag, (fd) => fs.writeSync(fd, bytes));
  },
  appendFileSync: (file, data, options) => fs.writeFileSync(file, data, { flag: "a", ...optionsOf(options) }),
  copyFileSync: (from, to) => fs.writeFileSync(to, fs.readFileSync(from)),
  truncateSync: (path, size = 0) => on(path, "truncate", (name) => core.native("truncate", name, size)),
  renameSync: (from, to) => on(from, "rename", (name) => core.native("rename", name, resolve(to))),
  unlinkSync: (path) => on(path, "unlink", (name) => core.native("remove", name)),
  rmdirSync: (path, options) => (options?.recursive ? fs.rmSync(path, options) : fs.unlinkSync(path)),
  rmSync(path, { recursive = false, force = false } = {}) {
    if (force && !fs.existsSync(path)) return;
    if (fs.statSync(path).isDirectory()) {
      if (!recursive) throw failure("EISDIR", "rm", path);
      for (const name of fs.readdirSync(path)) fs.rmSync(`${path}/${name}`, { recursive });
    }
    fs.unlinkSync(path);
  },
  mkdirSync(path, { recursive = false } = {}) {
    if (recursive && fs.statSync(path, { throwIfNoEntry: false })?.isDirectory()) return;
    if (recursive) fs.mkdirSync(dirname(resolve(path)), { recursive });
    on(path, "mkdir", (name) => core.native("mkdir", name));
  },
  mkdtempSync(prefix) {
    const path = prefix + require("crypto").randomBytes(3).toString("hex");
    return fs.mkdirSync(path), path;
  },
  readdirSync(path, options) {
    const { withFileTypes, recursive } = optionsOf(options);
    const entries = on(path, "scandir", (name) => core.parse(core.native("list", name))).map((entry) => new Stats(entry));
    return entries.flatMap((entry) => {
      const below = recursive && entry.isDirectory() ? fs.readdirSync(`${path}/${entry.name}`, options) : [];
      if (withFileTypes) return [Object.assign(entry, { parentPath: path }), ...below];
      return [entry.name, ...below.map((name) => `${entry.name}/${name}`)];
    });
  },
  createReadStream(path, options) {
    if (STANDARD[path] === 0 || options?.fd === 0) return require("stdin").stream;
    let decoder = optionsOf(options).encoding && new StringDecoder(optionsOf(options).encoding);
    const stream = Object.assign(new EventEmitter(), {
      resume: () => stream, pause: () => stream,
      setEncoding: (encoding) => ((decoder = new StringDecoder(encoding)), stream),
      pipe: (to) => (stream.on("data", (piece) => to.write(piece)), to),
      async *[Symbol.asyncIterator]() { yield decoder ? decoder.end(fs.readFileSync(path)) : fs.readFileSync(path); },
    });
    stream[Symbol.asyncIterator]().next().then(
      ({ value }) => (stream.emit("data", value), stream.emit("end"), stream.emit("close")),
      (error) => stream.emit("error", error),
    );
    return stream;
  },
  createWriteStream(path, options) {
    const fd = fs.openSync(path, options?.flags ?? "w");
    const stream = Object.assign(new EventEmitter(), {
      write: (data) => (fs.writeSync(fd, data), true),
      end(...args) {
        for (const arg of args) typeof arg === "function" ? stream.once("finish", arg) : stream.write(arg);
        queueMicrotask(() => (stream.emit("finish"), stream.emit("close")));
      },
    });
    return stream;
  },
  promises: {},
};

for (const name of "access appendFile copyFile lstat mkdir mkdtemp readFile readdir realpath rename rm rmdir stat truncate unlink writeFile".split(" ")) {
  fs.promises[name] = async (...args) => fs[name + "Sync"](...args);
  fs[name] = (...args) => {
    const callback = args.pop();
    fs.promises[name](...args).then((result) => callback(null, result), callback);
  };
}

module.exports = fs;
