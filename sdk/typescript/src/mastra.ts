import { createTool, type Tool, type ToolExecutionContext } from "@mastra/core/tools";
import { CodeTool, parameters, type ToolOptions, type ToolOutput } from "./tool.ts";

/** A tool for Mastra. A function given as `owner` or `conversation` receives the tool's execution context. */
export async function executeCode(options: ToolOptions<ToolExecutionContext> = {}): Promise<Tool> {
  const core = new CodeTool(options);
  return createTool({
    id: core.name,
    description: await core.describe(),
    inputSchema: parameters(),
    execute: (input, context) => core.call(input, context as ToolExecutionContext, { signal: context?.abortSignal }),
    toModelOutput(output) {
      const { text, images } = output as ToolOutput;
      const media = images.map((image) => ({ type: "media", mediaType: image.mime, data: image.base64 }));
      return media.length ? { type: "content", value: [{ type: "text", text }, ...media] } : { type: "text", value: text };
    },
  }) as Tool;
}
