// Prints a random number, and whether it finds the markers named by its first argument.
// With "leave" it makes them first, and stays.
const fs = require("fs");

const [name, mode] = process.argv.slice(2);
if (mode === "leave") {
  fs.writeFileSync(name, "");
  Object.prototype[name] = true;
  setTimeout(() => {}, 999000);
}
const found = [fs.existsSync(name), name in {}];
console.log(`${Math.random()} ${found.every(Boolean) ? "all" : found.some(Boolean) ? found : "none"}`);
