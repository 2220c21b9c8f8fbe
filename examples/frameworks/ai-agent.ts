// A request handler with the Vercel AI SDK. The owner and the chat find the same sandbox from any process.
import { generateText, stepCountIs, type LanguageModel } from "ai";
import { executeCode } from "brig-sandbox/ai";
import { scripted } from "./scripted.ts";

async function chat(model: LanguageModel, owner: string, conversation: string, prompt: string): Promise<string> {
  const tools = { executeCode: await executeCode({ owner, conversation }) };
  return (await generateText({ model, prompt, tools, stopWhen: stepCountIs(10) })).text;
}

console.log("== ann\n" + (await chat(scripted("x = 40", "x + 2"), "ann", "ai-1", "Add 2 to 40.")));
console.log("== bob\n" + (await chat(scripted("x + 2"), "bob", "ai-1", "Add 2 to x.")));
