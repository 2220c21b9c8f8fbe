// require and import, over Node's built-in modules and the box's files.
"use strict";
const only = (name, ...keys) => () => Object.fromEntries(keys.map((key) => [key, require(name)[key]]));
const whole = (name) => () => require(name);

const BUILTIN = {
  assert: whole("assert"), crypto: whole("crypto"), events: whole("events"), fs: whole("fs"), path: whole("path"),
  process: whole("process"), readline: whole("readline"), util: whole("util"),
  "assert/strict": () => require("assert").strict,
  "fs/promises": () => require("fs").promises,
  "readline/promises": () => require("readline").promises,
  "timers/promises": () => require("timers").api.promises,
  timers: () => require("timers").api,
  buffer: only("buffer", "Buffer"),
  string_decoder: only("buffer", "StringDecoder"),
  perf_hooks: only("web", "performance"),
  console: () => console,
  module: () => ({ createRequire }),
  os: () => ({ EOL: "\n", tmpdir: () => "/tmp", homedir: () => "/tmp", platform: () => "linux" }),
};

const isFile = (path) => require("fs").existsSync(path) && require("fs").statSync(path).isFile();
const read = (path) => require("fs").readFileSync(path, "utf8").replace(/^\uFEFF/, "");

function findFile(path) {
  const main = isFile(path + "/package.json") && core.parse(read(path + "/package.json")).main;
  const bases = main ? [path, require("path").resolve(path, main)] : [path];
  return bases.flatMap((base) => [base, base + ".js", base + ".json", base + "/index.js"]).find(isFile);
}

function resolve(name, importer) {
  const bare = name.replace(/^node:/, "");
  if (Object.hasOwn(BUILTIN, bare)) return "node:" + bare;
  const path = require("path");
  let dir = importer.startsWith("/") ? path.dirname(importer + "_") : core.program.Dir;
  let found;
  if (/^\.{0,2}(\/|$)/.test(name)) found = findFile(path.resolve(dir, name));
  else for (; !found && dir !== "/"; dir = path.dirname(dir)) found = findFile(`${dir}/node_modules/${name}`);
  if (found) return found;
  const hint = /^[./]/.test(name) ? "" : `: brig's built-in engine has only ${Object.keys(BUILTIN).sort().join(", ")}`;
  throw Object.assign(new Error(`Cannot find module '${name}'${hint}`), { code: "MODULE_NOT_FOUND" });
}

const cache = new Map();

function load(file) {
  if (file === core.main?.filename) return core.main.exports;
  if (cache.has(file)) return cache.get(file).exports;
  const module = { id: file, filename: file, exports: {} };
  cache.set(file, module);
  try {
    if (file.startsWith("node:")) module.exports = BUILTIN[file.slice(5)]();
    else if (file.endsWith(".json")) module.exports = core.parse(read(file));
    else core.compile(read(file), file).call(module.exports, module.exports, createRequire(file), module, file, require("path").dirname(file));
  } catch (error) {
    cache.delete(file);
    throw error;
  }
  return module.exports;
}

function createRequire(from = "") {
  const importer = String(from).replace(/^file:\/\/(.*)/, (_, path) => decodeURI(path));
  return Object.assign((name) => load(resolve(name, importer)), { resolve: (name) => resolve(name, importer), main: core.main });
}

function isCommonJS(file) {
  if (file.startsWith("node:") || /\.(json|cjs)$/.test(file)) return true;
  try {
    return !file.endsWith(".mjs") && Boolean(core.compile(read(file), file));
  } catch {
    return false;
  }
}

/** Returns a module's source, or for CommonJS a module that exports what it does. */
function asESModule(file) {
  if (!isCommonJS(file)) return core.withMeta(read(file), file, false);
  const exported = load(file);
  const names = Object.keys(Object(exported)).filter((key) => key !== "default").map((key) => core.stringify(key));
  const each = names.map((name, i) => `const e${i} = m[${name}]; export { e${i} as ${name} };`);
  return `const m = globalThis[Symbol.for("brig.load")](${core.stringify(file)}); export default m; ${each.join(" ")}`;
}

Object.defineProperty(globalThis, Symbol.for("brig.load"), { value: load });
module.exports = { createRequire, resolveImport: resolve, asESModule };
