/* exported $, make, setText, visible, bytes, duration, timeOfDay, statusPill, fillTable, Chart */

const $ = (id) => document.getElementById(id);

// Strings among the children become text. Nothing in this page parses markup, and its policy forbids that.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

// Leaving equal text alone keeps a selection in it.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// visible spells out the characters that could hide a name's letters, or turn them around.
const visible = (text) => String(text).replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  const scaled = size / 1024 ** power;
  return `${scaled.toFixed(power && scaled < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function duration(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 10_000) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 120_000) return `${Math.round(ms / 1000)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

const timeFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const timeOfDay = (time) => timeFormat.format(new Date(time));

const statusPill = (status) => make("span", `pill ${status === "ok" ? "good" : status.endsWith("_limit") ? "warm" : "bad"}`, status);

const filledWith = new WeakMap();

// fillTable shows items under columns, each a title, a class and a function from an item to a cell's content.
function fillTable(place, items, whenEmpty, columns) {
  const state = JSON.stringify(items);
  if (filledWith.get(place) === state) return;
  filledWith.set(place, state);
  const head = make("thead", "", make("tr", "", ...columns.map(([title, className]) => make("th", className, title))));
  const rows = items.map((item) => make("tr", "", ...columns.map(([, className, content]) => make("td", className, ...[content(item)].flat()))));
  place.replaceChildren(items.length ? make("table", "", head, make("tbody", "", ...rows)) : make("p", "empty", whenEmpty));
}

// A Chart draws the latest samples, from zero up to the greatest or to least, whichever is more.
class Chart {
  static length = 120;
  samples = [];

  constructor(least) {
    const shape = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
    [this.least, this.element, this.area, this.line] = [least, shape("svg"), shape("polygon"), shape("polyline")];
    for (const [name, value] of [["class", "chart"], ["viewBox", "0 0 100 100"], ["preserveAspectRatio", "none"], ["aria-hidden", "true"]]) {
      this.element.setAttribute(name, value);
    }
    this.element.append(this.area, this.line);
  }

  add(sample) {
    this.samples = [...this.samples.slice(1 - Chart.length), sample];
    const count = this.samples.length, top = Math.max(this.least, ...this.samples), step = 100 / Math.max(count - 1, 15);
    const x = (i) => (100 - (count - 1 - i) * step).toFixed(1);
    const points = this.samples.map((value, i) => `${x(i)},${(100 - (100 * value) / top).toFixed(1)}`).join(" ");
    this.line.setAttribute("points", points);
    this.area.setAttribute("points", `${x(0)},100 ${points} 100,100`);
  }
}
