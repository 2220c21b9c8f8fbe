// How a script ends: with nothing left to do, or with an error that nobody caught.
"use strict";
const process = require("process");
let warned = false;

module.exports.drained = () => {
  if (!warned && (warned = true) && process.emit("beforeExit", process.exitCode ?? 0)) return;
  process.exit(process.exitCode ?? (core.unsettled ? 13 : 0));
};

module.exports.uncaught = (error) => {
  if (process.emit("uncaughtException", error)) return;
  core.write(2, (error instanceof Error ? "" : "Uncaught ") + require("inspect").inspect(error) + "\n");
  process.exit(1);
};
