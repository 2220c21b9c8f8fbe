// Follows the prelude in a Node that is started ahead, and holds it until its script is there. It writes one byte
// to stdout and reads the message of recipe.go from stdin, since one more descriptor would renumber Node's own.
"use strict";
{
  const fs = require("node:fs");
  const read = (size) => {
    const data = Buffer.alloc(size);
    for (let at = 0; at < size; ) at += fs.readSync(0, data, at, size - at) || process.exit(0);
    return data.toString();
  };
  require("node:net"); // for process.stdout; it takes a while to load
  fs.writeSync(1, "R");
  const message = read(Number(read(8)));
  process.argv.push(...message.slice(1).split("\0").slice(0, -1));
  if (message[0] === "0") {
    fs.closeSync(0);
    fs.openSync("/dev/null", "r");
  }
}
