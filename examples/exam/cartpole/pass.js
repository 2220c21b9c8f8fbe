// Keeps the pole up, and brings the cart back.
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const [x, v, theta, omega] = line.split(" ").map(Number);
  console.log(40 * theta + 5 * omega + x + v);
});
