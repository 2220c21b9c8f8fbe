import { tool, type FunctionTool } from "@openai/agents";
import { CodeTool, parameters, type ToolOptions } from "./tool.ts";

/** A tool for the OpenAI Agents SDK. A function given as `owner` or `conversation` receives the `context` passed to run. */
export async function executeCode<Context = unknown>(
  options: ToolOptions<Context> = {},
): Promise<FunctionTool<Context, ReturnType<typeof parameters>, unknown>> {
  const core = new CodeTool(options);
  return tool<ReturnType<typeof parameters>, Context, unknown>({
    name: core.name,
    description: await core.describe(),
    parameters: parameters(),
    errorFunction: null, // what the model can mend is already text
    async execute(input, run, details) {
      const { text, images } = await core.call(input, run?.context as Context, { signal: details?.signal });
      const parts = images.map((image) => ({ type: "image", image: `data:${image.mime};base64,${image.base64}` }));
      return parts.length ? [{ type: "text", text }, ...parts] : text;
    },
  });
}
