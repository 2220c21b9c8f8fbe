// A Trigger.dev chat agent, driven by Trigger.dev's offline harness, which must be imported first.
import { mockChatAgent } from "@trigger.dev/sdk/ai/test";
import { chat } from "@trigger.dev/sdk/ai";
import { stepCountIs, streamText, type LanguageModel } from "ai";
import { executeCode } from "brig-sandbox/trigger";
import { scripted } from "./scripted.ts";

// Your database. clientData comes from the browser, so it must not name the owner.
const chats: Record<string, { user: string; model: LanguageModel }> = {
  "trigger-1": { user: "ann", model: scripted("x = 40", "x + 2") },
  "trigger-2": { user: "bob", model: scripted("x + 2") },
};

const analyst = chat.agent({
  id: "analyst",
  tools: async (event) => ({ executeCode: await executeCode(event, { owner: chats[event.chatId].user }) }),
  run: async ({ chatId, messages, tools, signal }) =>
    streamText({ model: chats[chatId].model, messages, tools, abortSignal: signal, stopWhen: stepCountIs(10) }),
});

for (const [chatId, { user }] of Object.entries(chats)) {
  const harness = mockChatAgent(analyst, { chatId });
  const turn = await harness.sendMessage({ id: "1", role: "user", parts: [{ type: "text", text: "Add 2." }] });
  console.log(`== ${user}\n` + turn.chunks.map((chunk) => (chunk.type === "text-delta" ? chunk.delta : "")).join(""));
  await harness.close();
}
