const fs = require("node:fs");
const path = require("path");
fs.mkdirSync("a/b", { recursive: true });
fs.writeFileSync("a/b/one.txt", "é");
fs.appendFileSync("a/b/one.txt", Buffer.from([33]));
fs.writeFileSync("/tmp/large", Buffer.alloc(3 << 20, 7));
fs.renameSync("a/b/one.txt", "a/two.txt");
console.log(fs.readFileSync("/box/a/two.txt", "utf8"), fs.readdirSync("a"), fs.statSync("/tmp/large").size, fs.readFileSync("/tmp/large").at(-1));
for (const bad of [() => fs.readFileSync("absent"), () => fs.mkdirSync("a"), () => fs.rmdirSync("a"), () => fs.readFileSync("a"), () => fs.readdirSync("a/two.txt")]) {
  try { bad(); } catch (error) { console.log(error.code); }
}
for (let i = 0; i < 600; i++) fs.writeFileSync(`a/b/${i}`, "");
console.log(fs.readdirSync("a/b").length);
fs.rmSync("a", { recursive: true });
console.log(fs.existsSync("a"), path.join(__dirname, "x/../y.z"), path.parse("/p/q.tar.gz"), path.relative("/a/b", "/a/c"), path.basename(__filename));
fs.promises.readFile("data.json", "utf8").then((text) => console.log(text, require("./data.json"), require("./lib/twice")(21)));
