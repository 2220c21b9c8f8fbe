"use strict";
const EventEmitter = require("events");
const { Argv, Env, Dir } = core.program;

function output(fd) {
  return Object.assign(new EventEmitter(), {
    fd,
    isTTY: false,
    write(data, encoding, callback = encoding) {
      const plain = typeof data === "string" && typeof encoding !== "string";
      core.write(fd, plain || data instanceof Uint8Array ? data : require("buffer").toBytes(data, encoding));
      if (typeof callback === "function") queueMicrotask(callback);
      return true;
    },
    end(data) {
      if (typeof data === "string" || data instanceof Uint8Array) this.write(data);
    },
  });
}

let directory = Dir;
let exiting = false;

function hrtime([seconds, nanos] = [0, 0]) {
  const elapsed = Math.round(core.now() * 1e6) - seconds * 1e9 - nanos;
  return [Math.floor(elapsed / 1e9), elapsed % 1e9];
}
hrtime.bigint = () => BigInt(Math.round(core.now() * 1e6));

const process = Object.assign(new EventEmitter(), {
  argv: [...Argv],
  env: Object.fromEntries(Env.map((pair) => [pair.slice(0, pair.indexOf("=")), pair.slice(pair.indexOf("=") + 1)])),
  platform: "linux",
  versions: {},
  pid: 2,
  exitCode: undefined,
  stdout: output(1),
  stderr: output(2),
  hrtime,
  uptime: () => core.now() / 1000,
  cwd: () => directory,
  chdir(to) {
    require("fs").readdirSync(to);
    directory = require("path").resolve(to);
  },
  nextTick: (callback, ...args) => queueMicrotask(() => callback(...args)),
  abort: () => core.native("exit", 0, 6),
  exit(code) {
    process.exitCode = code ?? process.exitCode;
    if (!exiting && (exiting = true)) process.emit("exit", process.exitCode ?? 0);
    core.native("exit", Number(process.exitCode ?? 0));
  },
});

module.exports = Object.defineProperty(process, "stdin", { get: () => require("stdin").stream, enumerable: true });
