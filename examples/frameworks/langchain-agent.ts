// One LangChain tool serves all users. Each gets a sandbox of their own for each thread.
import type { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { fakeModel } from "@langchain/core/testing";
import { executeCode } from "brig-sandbox/langchain";
import { AIMessage, createAgent } from "langchain";

const tool = await executeCode({
  owner: (config) => config.configurable?.user_id,
  conversation: (config) => config.configurable?.thread_id,
});

async function chat(model: BaseChatModel, user_id: string, thread_id: string, prompt: string): Promise<string | undefined> {
  const agent = createAgent({ model, tools: [tool] });
  const state = await agent.invoke({ messages: [{ role: "user", content: prompt }] }, { configurable: { user_id, thread_id } });
  return state.messages.at(-1)?.text;
}

/** Stands in for your model: runs each cell, then repeats the tool's description and its last result. */
function scripted(...cells: string[]): BaseChatModel {
  const model = fakeModel();
  for (const code of cells) model.respondWithTools([{ name: tool.name, args: { language: "python", code } }]);
  return model.respond((messages) => new AIMessage(`${tool.description}\n${messages.at(-1)?.text}`));
}

console.log("== ann\n" + (await chat(scripted("x = 40", "x + 2"), "ann", "langchain-1", "Add 2 to 40.")));
console.log("== bob\n" + (await chat(scripted("x + 2"), "bob", "langchain-1", "Add 2 to x.")));
