// Copies one of the request's files, changes another, and writes one that is not collected.
const fs = require("fs");

fs.mkdirSync("out/deep", { recursive: true });
fs.writeFileSync("out/deep/copy.bin", fs.readFileSync("in/é b.bin"));
fs.writeFileSync("notes.txt", fs.readFileSync("notes.txt", "utf8") + "two\n");
fs.writeFileSync("out/other.txt", "not asked for");
