// Holds Node, loaded with --require, until its script is there. The exchange on descriptor 3 is start.py's.
"use strict";
const fs = require("node:fs");

process.execArgv.splice(process.execArgv.indexOf(`--require=${__filename}`), 1);
// Worker threads inherit --require, and have nothing to wait for.
if (require("node:worker_threads").isMainThread) {
  void process.stdout; // made on first use, which takes a while
  fs.writeSync(3, "R");
  const data = Buffer.alloc(1 << 17);
  let size = 0;
  while (size < 8 || size < 8 + Number(data.toString("ascii", 0, 8))) {
    const read = fs.readSync(3, data, size, data.length - size);
    if (read === 0) process.exit(0);
    size += read;
  }
  fs.closeSync(3);
  process.argv.push(...data.toString("utf8", 8, size).split("\0").slice(0, -1));
}
