import * as path from "path";
const answer: number = await Promise.resolve(42);
console.log(answer, path.sep, require("fs").existsSync("data.json"));
process.exitCode = 5;
