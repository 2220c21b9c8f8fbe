// Checks the terminal's grid against known sequences, and then against random ones.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

const Screen = new Function(`"use strict"; ${readFileSync("page/screen.js", "utf8")}; return Screen;`)();
const text = (lines) => lines.map((line) => line.map((cell) => cell.text).join("").trimEnd()).join("|");

for (const [input, want, answers = ""] of [
  ["ab\r\ncd\bX", "ab|cX|"],
  ["abcdef\r\ng", "abcdef|g|"],
  ["abcdefg", "abcdef|g|"],
  ["1\r\n2\r\n3\r\n4", "2|3|4"],
  ["abcde门e\u0301x", "abcde|门e\u0301x|"],
  ["abcd^[1;2H^[2P^[1@", "a d||"],
  ["abc\r\ndef\r\nghi^[2;2H^[J", "abc|d|"],
  ["abc\r\ndef\r\nghi^[2;2H^[1J", "|  f|ghi"],
  ["1\r\n2\r\n3^[1;2r^[2H\nx", "2|x|3"],
  ["1\r\n2\r\n3^[2H^[L", "1||2"],
  ["1\r\n2\r\n3^[H^[M", "2|3|"],
  ["1^[H^Mx", "x|1|"],
  ["a^[?1049hbig^[?1049lb", "ab||"],
  ["^(0lq^(Bq^[2b", "┌─qqq||"],
  ["a^]0;title\x07b^]52;c;aGk=^\\c^P+q544e^\\d^[>4;2me^[21t", "abcde||"],
  ["a\r\nbc^[6n", "a|bc|", "\x1b[2;3R"],
]) {
  for (const pieces of [[input], [...input]]) {
    let replies = "";
    const screen = new Screen(6, 3, (reply) => (replies += reply));
    for (const piece of pieces) screen.write(piece.replaceAll("^", "\x1b"));
    assert.deepEqual([text(screen.lines), replies], [want, answers], input);
  }
}

const coloured = new Screen(6, 3, () => {});
coloured.write("\x1b[1;38;5;196;48;2;1;2;3ma\x1b[0;38:2::4:5:6mb\x1b[mc");
assert.deepEqual(coloured.lines[0].slice(0, 3).map((cell) => ({ ...cell.style })), [{ bold: true, colour: "rgb(255,0,0)", background: "rgb(1,2,3)" }, { colour: "rgb(4,5,6)" }, {}]);

const narrowed = new Screen(6, 3, () => {});
narrowed.write("abcde\r\nfghij");
narrowed.resize(3);
narrowed.write("\rX");
narrowed.resize(8);
assert.equal(text(narrowed.lines), "abcde|Xgh|");

let seed = 1;
const pick = (list) => list[(seed = (seed * 48271) % 2147483647) % list.length];
const tokens = [..."\x1b\x07\x18\b\t\n\r;:?(]\\0147门\u0301😀@ABCDEFGHJKLMPSTXZbcdhlmnrsu", "99999999999", "?1049", "38;", ...Array(20).fill("\x1b[")];
const screen = new Screen(9, 5, (reply) => assert.match(reply, /^\x1b\[[\d;?]+[Rcn]$/));
for (let i = 0; i < 100_000; i++) {
  screen.write(pick(tokens));
  if (i % 499 === 0) screen.resize(pick([2, 9, 20]));
  const { lines, cols, x, y, past } = screen;
  assert.ok(lines.length === 5 && x >= 0 && x < cols && y >= 0 && y < 5 && past.length <= Screen.history, `step ${i}`);
  assert.ok(lines.every((line) => line.length === cols && line.every((cell) => cell.text.length < 10)), `step ${i}`);
}
