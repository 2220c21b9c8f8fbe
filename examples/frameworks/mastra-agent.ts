// One Mastra tool serves all users. The resource and the thread pick the sandbox.
import { Agent } from "@mastra/core/agent";
import type { MastraModelConfig } from "@mastra/core/llm";
import { executeCode } from "brig-sandbox/mastra";
import { scripted } from "./scripted.ts";

process.env.MASTRA_TELEMETRY_DISABLED = "1";

const tools = {
  executeCode: await executeCode({ owner: ({ agent }) => agent?.resourceId, conversation: ({ agent }) => agent?.threadId }),
};

async function chat(model: MastraModelConfig, resource: string, thread: string, prompt: string): Promise<string> {
  const agent = new Agent({ id: "analyst", name: "Analyst", instructions: "Compute exact answers.", model, tools });
  return (await agent.generate(prompt, { memory: { resource, thread } })).text;
}

console.log("== ann\n" + (await chat(scripted("x = 40", "x + 2"), "ann", "mastra-1", "Add 2 to 40.")));
console.log("== bob\n" + (await chat(scripted("x + 2"), "bob", "mastra-1", "Add 2 to x.")));
