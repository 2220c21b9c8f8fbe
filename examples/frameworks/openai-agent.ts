// One tool of the OpenAI Agents SDK serves all users. Each gets a sandbox of their own for each chat.
import { Agent, run, setTracingDisabled, type Model } from "@openai/agents";
import { assistantMessage, functionCall, modelResponder, ScriptedModel } from "@openai/agents/testing";
import { executeCode } from "brig-sandbox/openai-agents";

setTracingDisabled(true);

interface Visit {
  user: string;
  chat: string;
}

const tool = await executeCode<Visit>({ owner: (visit) => visit.user, conversation: (visit) => visit.chat });

async function chat(model: Model, context: Visit, prompt: string): Promise<string | undefined> {
  return (await run(new Agent<Visit>({ name: "analyst", model, tools: [tool] }), prompt, { context })).finalOutput;
}

/** Stands in for your model: runs each cell, then repeats the tool's description and its last result. */
function scripted(...cells: string[]): Model {
  return new ScriptedModel([
    ...cells.map((code, i) => [functionCall(tool.name, { language: "python", code }, { callId: `call-${i}` })]),
    modelResponder(({ request }) => {
      const { output } = request.input.at(-1) as { output: { text: string } };
      return [assistantMessage(`${tool.description}\n${output.text}`)];
    }),
  ]);
}

console.log("== ann\n" + (await chat(scripted("x = 40", "x + 2"), { user: "ann", chat: "openai-1" }, "Add 2 to 40.")));
console.log("== bob\n" + (await chat(scripted("x + 2"), { user: "bob", chat: "openai-1" }, "Add 2 to x.")));
