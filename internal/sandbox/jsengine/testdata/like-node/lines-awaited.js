import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
let length = 0;
for await (const line of createInterface({ input: process.stdin })) length += line.length;
console.log(length, await sleep(1, "slept"));
