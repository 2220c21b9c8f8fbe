// Tracebacks with only the code's own frames, at the lines that its author wrote.
"use strict";
const MARKER = "//# sourceMappingURL=data:application/json;base64,";
const DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/** Each cell's `code` as written and `script` as run, by the name in its frames. */
const cells = new Map();

function decodeSegment(segment) {
  const numbers = [];
  let value = 0;
  let shift = 0;
  for (const letter of segment) {
    const digit = DIGITS.indexOf(letter);
    value += (digit & 31) << shift;
    shift += 5;
    if (digit < 32) numbers.push(value & 1 ? -(value >> 1) : value >> 1), (value = shift = 0);
  }
  return numbers;
}

/** Follows a script's inline source map, if it has one, to a file (null for itself) and a line. */
function origin(script, line, column) {
  const at = script.lastIndexOf(MARKER);
  if (at < 0) return [null, line];
  const map = core.parse(require("web").atob(script.slice(at + MARKER.length)));
  let [source, original, found] = [0, 0, null];
  map.mappings.split(";", line).forEach((segments, i) => {
    let start = 0;
    for (const [skip, sourceStep = 0, lineStep = 0] of segments.split(",").filter(Boolean).map(decodeSegment)) {
      start += skip, source += sourceStep, original += lineStep;
      if (i === line - 1 && (!found || start < column)) found = [map.sources[source].replace(/^box:/, ""), original + 1];
    }
  });
  return found ?? [null, line];
}

function frame(text) {
  const place = /(<cell \d+>|\/[^():]+):(\d+)(?::(\d+))?/.exec(text);
  if (!place) return text;
  const [whole, file, line, column = 1] = place;
  try {
    const cell = cells.get(file);
    const [source, original] = origin(cell?.script ?? require("fs").readFileSync(file, "utf8"), +line, +column);
    if (!cell) return source ? text.replace(whole, () => `${source}:${original}`) : text;
    return `${text.replace(whole, () => `${file}:${original}`)}\n        ${cell.code.split("\n")[original - 1].trim().slice(0, 200)}`;
  } catch {
    return text; // the file has gone, or has changed
  }
}

function describe(error) {
  const frames = String(error.stack ?? "").split("\n").filter((line) => /^\s+at /.test(line) && !/brig:|\(native\)/.test(line));
  const name = error.name === "Error" ? (error.constructor?.name ?? "Error") : error.name;
  return [error.message ? `${name}: ${error.message}` : name, ...frames.slice(0, 10).map(frame)].join("\n");
}

module.exports = { describe, cells };
