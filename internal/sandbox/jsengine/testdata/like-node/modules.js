import fs, { readFileSync } from "fs";
import * as path from "node:path";
import twice from "./lib/twice.js";
import { half } from "./lib/half.mjs";
console.log(fs.readFileSync === readFileSync, path.sep, twice(21), half(84), (await import("./lib/half.mjs")).half === half);
await import("absent").catch(() => console.log("no such module"));
