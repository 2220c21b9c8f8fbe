import type { RunnableConfig } from "@langchain/core/runnables";
import { tool, type DynamicStructuredTool } from "@langchain/core/tools";
import { CodeTool, parameters, type ToolOptions } from "./tool.ts";

/** A tool for LangChain and LangGraph. A function given as `owner` or `conversation` receives the call's config. */
export async function executeCode(options: ToolOptions<RunnableConfig> = {}): Promise<DynamicStructuredTool> {
  const core = new CodeTool(options);
  return tool(
    async (input: unknown, config: RunnableConfig) => {
      const { text, images } = await core.call(input, config, { signal: config.signal });
      const blocks = images.map((image) => ({ type: "image", mimeType: image.mime, data: image.base64 }));
      return blocks.length ? [{ type: "text", text }, ...blocks] : text;
    },
    { name: core.name, description: await core.describe(), schema: parameters() },
  );
}
