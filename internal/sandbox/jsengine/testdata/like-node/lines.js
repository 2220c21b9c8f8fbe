const lines = [];
require("readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => lines.push(line))
  .on("close", () => console.log(lines.length, lines.slice(0, 3), lines.at(-1), lines.join("").length, require.main === module));
