import { createRequire } from "node:module";

console.log(import.meta.url.startsWith("file:///"), createRequire(import.meta.url)("path").sep);
