// The console's less common methods.
"use strict";
const { inspect, format } = require("inspect");
const counts = new Map();
const timers = new Map();

function table(data, chosen) {
  if (Object(data) !== data) return console.log(data);
  const entries = Object.entries(data);
  const keys = chosen ?? [...new Set(entries.flatMap(([, row]) => (Object(row) === row ? Object.keys(row) : [])))];
  const hasValues = entries.some(([, row]) => Object(row) !== row);
  const cell = (value) => inspect(value, { depth: 0, breakLength: Infinity });
  const rows = [
    ["(index)", ...keys, ...(hasValues ? ["Values"] : [])],
    ...entries.map(([index, row]) => [
      index,
      ...keys.map((key) => (Object(row) === row && key in row ? cell(row[key]) : "")),
      ...(hasValues ? [Object(row) === row ? "" : cell(row)] : []),
    ]),
  ];
  const widths = rows[0].map((_, i) => rows.reduce((most, row) => Math.max(most, row[i].length), 0));
  const rule = (left, middle, right) => left + widths.map((width) => "─".repeat(width + 2)).join(middle) + right;
  const [head, ...body] = rows.map((row) => `│ ${row.map((text, i) => text.padEnd(widths[i])).join(" │ ")} │`);
  console.log([rule("┌", "┬", "┐"), head, rule("├", "┼", "┤"), ...body, rule("└", "┴", "┘")].join("\n"));
}

function group(...label) {
  if (label.length > 0) console.log(...label);
  core.indent = (core.indent ?? "") + "  ";
}

const timeLog = (label = "default", ...rest) => console.log("%s: %sms", label, (core.now() - timers.get(label)).toFixed(3), ...rest);

module.exports = {
  table, group, timeLog,
  groupCollapsed: group,
  groupEnd: () => void (core.indent = core.indent?.slice(2)),
  assert: (holds, ...message) => void (holds || console.error("Assertion failed" + (message.length > 0 ? ": " + format(...message) : ""))),
  clear() {},
  count: (label = "default") => console.log("%s: %d", label, counts.set(label, (counts.get(label) ?? 0) + 1).get(label)),
  countReset: (label = "default") => void counts.delete(label),
  dir: (value, options) => console.log(inspect(value, options)),
  time: (label = "default") => void timers.set(label, core.now()),
  timeEnd: (label = "default") => (timeLog(label), void timers.delete(label)),
  trace: (...message) => console.error(require("trace").describe(Object.assign(new Error(format(...message)), { name: "Trace" }))),
};
