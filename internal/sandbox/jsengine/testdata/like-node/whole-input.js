const fs = require("fs");
const first = Buffer.alloc(2);
console.log(fs.readSync(0, first), first.toString(), fs.readFileSync(0, "utf8").length, process.argv.slice(2), process.env.MODE);
