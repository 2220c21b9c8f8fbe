"use strict";

function normalize(path) {
  const parts = [];
  for (const part of path.split("/")) {
    if (part === ".." && parts.length > 0 && parts.at(-1) !== "..") parts.pop();
    else if (part !== "" && part !== "." && (part !== ".." || path[0] !== "/")) parts.push(part);
  }
  const body = parts.join("/") + (parts.length > 0 && path.endsWith("/") ? "/" : "");
  return path[0] === "/" ? "/" + body : body || ".";
}

const trimmed = (path) => path.replace(/(?<=[^/])\/+$/, "");

function resolve(...paths) {
  return trimmed(normalize(paths.reduce((base, path) => (path[0] === "/" ? path : base + "/" + path), require("process").cwd())));
}

function basename(path, suffix) {
  const base = trimmed(path).split("/").at(-1);
  return suffix && base !== suffix && base.endsWith(suffix) ? base.slice(0, -suffix.length) : base;
}

function dirname(path) {
  const i = trimmed(path).lastIndexOf("/");
  return i < 0 ? "." : path.slice(0, i) || "/";
}

const extname = (path) => (basename(path) === ".." ? "" : (/(?<=.)\.[^.]*$/.exec(basename(path))?.[0] ?? ""));

function relative(from, to) {
  const [a, b] = [from, to].map((path) => resolve(path).split("/").filter(Boolean));
  while (a.length > 0 && a[0] === b[0]) a.shift(), b.shift();
  return [...a.fill(".."), ...b].join("/");
}

module.exports = {
  sep: "/", delimiter: ":", normalize, resolve, basename, dirname, extname, relative,
  join: (...paths) => normalize(paths.filter(Boolean).join("/")),
  isAbsolute: (path) => path[0] === "/",
  parse: (path) => ({
    root: path[0] === "/" ? "/" : "", dir: path.includes("/") ? dirname(path) : "",
    base: basename(path), ext: extname(path), name: basename(path, extname(path)),
  }),
};
module.exports.posix = module.exports;
