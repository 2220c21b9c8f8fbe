/* exported Screen */

const plain = Object.freeze({});
const palette = "1b2740 ff7583 56dd9c ffcf70 6aa9ff d99bff 4cc9f0 dce5f3 7787a3 ff9aa5 8cf0bf ffe3a3 9cc5ff e8c0ff 90e2ff ffffff".split(" ");
const lineDrawing = Object.fromEntries([..."`afgjklmnqtuvwx~"].map((c, i) => [c, "◆▒°±┘┐┌└┼─├┤┴┬│·"[i]]));
const combining = /[\p{Mn}\p{Me}\p{Cf}]/u;
const doubleWidth = /[\p{Emoji_Presentation}\u1100-\u115f\u2e80-\u303e\u3041-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe6f\uff00-\uff60\uffe0-\uffe6\u{20000}-\u{3fffd}]/u;
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

function indexedColour(n) {
  if (n < 16) return `#${palette[n]}`;
  const level = (step) => (step ? 55 + 40 * step : 0);
  const parts = n < 232 ? [36, 6, 1].map((unit) => level(Math.floor((n - 16) / unit) % 6)) : Array(3).fill(8 + 10 * (Math.min(n, 255) - 232));
  return `rgb(${parts})`;
}

// A Screen is the grid of an xterm, with what shells, pagers and editors use of it. Titles, links, the clipboard
// and the mouse are left out, so all that a program can do is to draw in the grid, and ask where the cursor is.
// A cell is {text, style}, and a wide character's second cell has no text.
class Screen {
  static history = 1000;
  // past holds the lines that have scrolled off, until the view takes them.
  past = [];
  #state = "text";
  #sequence = "";

  constructor(cols, rows, reply) {
    Object.assign(this, { cols, rows, reply });
    this.#reset();
  }

  #reset() {
    Object.assign(this, { x: 0, y: 0, top: 0, bottom: this.rows - 1, style: plain, saved: null, main: null, last: " ", full: false });
    Object.assign(this, { wraps: true, inserts: false, drawing: false, showsCursor: true, applicationKeys: false, bracketsPaste: false });
    this.lines = this.#blankLines(this.rows);
  }

  #blanks(count) {
    return Array(count).fill({ text: " ", style: this.style.background ? { background: this.style.background } : plain });
  }

  #blankLines(count) {
    return Array.from({ length: count }, () => this.#blanks(this.cols));
  }

  // resize changes the width. Lines are not wrapped again: each keeps what no longer fits, until it is written to.
  resize(cols) {
    for (const line of [...this.lines, ...(this.main ?? [])]) {
      line.push(...(line.beyond ?? []));
      while (line.length < cols) line.push({ text: " ", style: plain });
      line.beyond = line.splice(cols);
    }
    this.cols = cols;
    this.#move(this.x, this.y);
  }

  write(text) {
    for (const c of text) {
      const code = c.codePointAt(0);
      if (code === 0x1b) this.#state = "escape";
      else if (code === 0x18 || code === 0x1a) this.#state = "text";
      else if (this.#state === "string") this.#state = code === 7 ? "text" : "string";
      else if (code < 0x20 || (code >= 0x7f && code < 0xa0)) this.#control(c);
      else if (this.#state === "text") this.#print((this.drawing && lineDrawing[c]) || c);
      else if (this.#state === "escape") this.#escape(c);
      else if (this.#state === "designate") [this.#state, this.drawing] = ["text", this.#sequence === "(" ? c === "0" : this.drawing];
      else if (code < 0x40) this.#sequence = (this.#sequence + c).slice(0, 128);
      else this.#command(c);
    }
  }

  #move(x, y) {
    [this.x, this.y, this.full] = [clamp(x, 0, this.cols - 1), clamp(y, 0, this.rows - 1), false];
  }

  #print(text) {
    const simple = text < "\u00a0";
    if (!simple && combining.test(text)) {
      const line = this.lines[this.y];
      let at = Math.max(0, this.full ? this.x : this.x - 1);
      if (at > 0 && !line[at].text) at--;
      if (line[at].text && line[at].text.length < 8) line[at] = { ...line[at], text: line[at].text + text };
      return;
    }
    const width = !simple && doubleWidth.test(text) ? 2 : 1;
    if (this.wraps && (this.full || this.x + width > this.cols)) {
      this.x = 0;
      this.#lineFeed();
    }
    const line = this.lines[this.y], x = Math.min(this.x, this.cols - width);
    if (this.inserts) this.#shift(x, width);
    [line[x], line.beyond] = [{ text, style: this.style, wide: width === 2 }, null];
    if (width === 2) line[x + 1] = { text: "", style: this.style };
    this.#move(x + width, this.y);
    [this.full, this.last] = [x + width === this.cols, text];
  }

  // shift moves the rest of the line to the right, or by a negative count to the left.
  #shift(x, count) {
    const line = this.lines[this.y], size = Math.min(Math.abs(count), this.cols - x);
    if (count > 0) line.splice(x, 0, ...this.#blanks(size));
    else line.push(...this.#blanks(line.splice(x, size).length));
    line.length = this.cols;
  }

  // scroll moves the lines from top to the region's bottom up, or by a negative count down. It returns those that left.
  #scroll(top, count) {
    const size = Math.min(Math.abs(count), this.bottom - top + 1);
    const gone = this.lines.splice(count > 0 ? top : this.bottom - size + 1, size);
    this.lines.splice(count > 0 ? this.bottom - size + 1 : top, 0, ...this.#blankLines(size));
    return gone;
  }

  #lineFeed() {
    if (this.y === this.bottom) {
      const gone = this.#scroll(this.top, 1);
      if (this.top === 0 && !this.main && this.past.push(...gone) > Screen.history) this.past.shift();
    }
    this.#move(this.x, this.y === this.bottom ? this.y : this.y + 1);
  }

  #control(c) {
    if (c === "\r") this.#move(0, this.y);
    else if (c === "\b") this.#move(this.x - 1, this.y);
    else if (c === "\t") this.#move((this.x | 7) + 1, this.y);
    else if ("\n\v\f".includes(c)) this.#lineFeed();
  }

  #save() {
    this.saved = { x: this.x, y: this.y, style: this.style };
  }

  #restore() {
    this.style = this.saved?.style ?? plain;
    this.#move(this.saved?.x ?? 0, this.saved?.y ?? 0);
  }

  #escape(c) {
    [this.#state, this.#sequence] = ["text", ""];
    if (c === "[") this.#state = "command";
    else if ("]PX^_".includes(c)) this.#state = "string";
    else if (c < "0") [this.#state, this.#sequence] = ["designate", c];
    else if (c === "7") this.#save();
    else if (c === "8") this.#restore();
    else if (c === "c") this.#reset();
    else if (c === "D") this.#lineFeed();
    else if (c === "E") this.write("\r\n");
    else if (c === "M" && this.y === this.top) this.#scroll(this.top, -1);
    else if (c === "M") this.#move(this.x, this.y - 1);
  }

  #command(name) {
    this.#state = "text";
    const [, prefix, list] = /^(\??)([\d;:]*)$/.exec(this.#sequence) ?? [];
    if (list === undefined) return;
    const numbers = list.split(";").map((part) => Math.min(parseInt(part) || 0, 9999));
    const { x, y } = this, [first, second] = numbers, n = first || 1, inRegion = y >= this.top && y <= this.bottom;
    switch (prefix + name) {
      case "A": return this.#move(x, Math.max(y - n, inRegion ? this.top : 0));
      case "B": case "e": return this.#move(x, Math.min(y + n, inRegion ? this.bottom : this.rows));
      case "C": case "a": return this.#move(x + n, y);
      case "D": return this.#move(x - n, y);
      case "E": return this.#move(0, y + n);
      case "F": return this.#move(0, y - n);
      case "G": case "`": return this.#move(n - 1, y);
      case "H": case "f": return this.#move((second || 1) - 1, n - 1);
      case "Z": return this.#move((Math.ceil(x / 8) - n) * 8, y);
      case "d": return this.#move(x, n - 1);
      case "J": return this.#eraseScreen(first);
      case "K": return this.#eraseLine(first);
      case "X": return this.#erase(x, x + n);
      case "@": return this.#shift(x, n);
      case "P": return this.#shift(x, -n);
      case "L": return inRegion && this.#scroll(y, -n);
      case "M": return inRegion && this.#scroll(y, n);
      case "S": return this.#scroll(this.top, n);
      case "T": return this.#scroll(this.top, -n);
      case "b": return this.write(this.last.repeat(Math.min(n, this.cols)));
      case "m": return this.#restyle(list.split(";"));
      case "r": return this.#setRegion(n - 1, Math.min(second || this.rows, this.rows) - 1);
      case "s": return this.#save();
      case "u": return this.#restore();
      case "c": return this.reply("\x1b[?1;2c");
      case "n": return this.reply(first === 6 ? `\x1b[${y + 1};${x + 1}R` : "\x1b[0n");
      case "h": case "l": case "?h": case "?l": return numbers.forEach((mode) => this.#setMode(prefix + mode, name === "h"));
    }
  }

  #erase(from, to) {
    this.lines[this.y].fill(this.#blanks(1)[0], from, to).beyond = null;
  }

  #eraseLine(part) {
    this.#erase(part === 0 ? this.x : 0, part === 1 ? this.x + 1 : this.cols);
  }

  #eraseScreen(part) {
    if (part > 2) return;
    this.#eraseLine(part);
    this.lines = this.lines.map((line, y) => ((y > this.y && part !== 1) || (y < this.y && part !== 0) ? this.#blanks(this.cols) : line));
  }

  #setRegion(top, bottom) {
    if (top >= bottom) return;
    Object.assign(this, { top, bottom });
    this.#move(0, 0);
  }

  #setMode(mode, on) {
    const flag = { 4: "inserts", "?1": "applicationKeys", "?7": "wraps", "?25": "showsCursor", "?2004": "bracketsPaste" }[mode];
    if (flag) this[flag] = on;
    if (!["?47", "?1047", "?1049"].includes(mode) || on === Boolean(this.main)) return;
    if (mode === "?1049" && on) this.#save();
    [this.lines, this.main] = on ? [this.#blankLines(this.rows), this.lines] : [this.main, null];
    if (mode === "?1049" && !on) this.#restore();
  }

  #restyle(parts) {
    let style = { ...this.style };
    while (parts.length) {
      const [n, ...joined] = parts.shift().split(":").map(Number);
      const side = (n >= 40 && n < 50) || n >= 100 ? "background" : "colour";
      if (n === 0) style = {};
      else if (n < 10) style[["", "bold", "faint", "italic", "underline"][n] ?? (n === 7 ? "inverse" : "other")] = joined[0] !== 0;
      else if (n === 22) style.bold = style.faint = false;
      else if (n === 23 || n === 24 || n === 27) style[{ 23: "italic", 24: "underline", 27: "inverse" }[n]] = false;
      else if (n === 39 || n === 49) style[side] = undefined;
      else if (n === 38 || n === 48 || n === 58) {
        const [kind, ...values] = joined.length ? joined : parts.splice(0, parts[0] === "5" ? 2 : 4).map((part) => parseInt(part) || 0);
        if (n !== 58) style[side] = kind === 5 ? indexedColour(values[0] ?? 0) : `rgb(${values.slice(-3)})`;
      } else if (n % 10 < 8 && ((n >= 30 && n < 50) || (n >= 90 && n < 110))) style[side] = indexedColour((n % 10) + (n >= 90 ? 8 : 0));
    }
    this.style = style;
  }
}
