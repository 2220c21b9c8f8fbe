export { Client, type ClientOptions } from "./client.ts";
export * from "./errors.ts";
export type { Handle } from "./handle.ts";
export { Keys } from "./receipts.ts";
export type { Session } from "./session.ts";
export { CodeTool, type Identity, type ToolInput, type ToolOptions, type ToolOutput } from "./tool.ts";
export type * from "./types.ts";
export { applyChanges, makePatch } from "./workspace.ts";
