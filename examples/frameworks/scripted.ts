import { simulateReadableStream } from "ai";
import { MockLanguageModelV4 } from "ai/test";

type Request = Parameters<MockLanguageModelV4["doGenerate"]>[0];

/** Stands in for your AI SDK model: runs each cell, then repeats the tool's description and its last result. */
export function scripted(...cells: string[]): MockLanguageModelV4 {
  const usage = {
    inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
    outputTokens: { total: 0, text: 0, reasoning: 0 },
  };
  function next({ prompt, tools }: Request) {
    const [tool, code, last] = [tools?.[0], cells.shift(), prompt.at(-1)];
    if (tool?.type !== "function") throw new Error("the model was given no tool");
    if (code) {
      const input = JSON.stringify({ language: "python", code });
      const part = { type: "tool-call" as const, toolCallId: `call-${cells.length}`, toolName: tool.name, input };
      return { part, usage, finishReason: { unified: "tool-calls" as const, raw: "" } };
    }
    const output = last?.role === "tool" && last.content[0].type === "tool-result" ? last.content[0].output : undefined;
    const text = `${tool.description}\n${output?.type === "text" ? output.value : JSON.stringify(output)}`;
    return { part: { type: "text" as const, text }, usage, finishReason: { unified: "stop" as const, raw: "" } };
  }
  return new MockLanguageModelV4({
    async doGenerate(request) {
      const { part, ...end } = next(request);
      return { content: [part], warnings: [], ...end };
    },
    async doStream(request) {
      const { part, ...end } = next(request);
      const id = "answer";
      const parts =
        part.type === "text"
          ? ([{ type: "text-start", id }, { type: "text-delta", id, delta: part.text }, { type: "text-end", id }] as const)
          : [part];
      return { stream: simulateReadableStream({ chunks: [...parts, { type: "finish" as const, ...end }] }) };
    },
  });
}
