import { jsonSchema, type Tool, type ToolExecutionOptions } from "ai";
import { purpose } from "./text.ts";
import { CodeTool, parameters, type ToolInput, type ToolOptions, type ToolOutput } from "./tool.ts";

export type ExecuteCode = Tool<ToolInput, ToolOutput>;

/**
 * A tool for the Vercel AI SDK. Await it, and its description lists the languages and the granted routes.
 * It also works as it is: the AI SDK cannot wait for a description, so the list then comes in the input's schema.
 */
export function executeCode(options: ToolOptions<ToolExecutionOptions<unknown>> = {}): ExecuteCode & PromiseLike<ExecuteCode> {
  const core = new CodeTool(options);
  const tool: ExecuteCode = {
    description: purpose(!!(options.networks?.length || options.allow?.length)),
    // A schema remembers its promise, so each step gets a new one: a daemon that was down may be back.
    get inputSchema() {
      return jsonSchema<ToolInput>(async () => parameters(await core.describe()));
    },
    execute: (input, context) => core.call(input, context, { signal: context.abortSignal }),
    toModelOutput: ({ output: { text, images } }) => {
      const files = images.map((image) => ({ type: "file" as const, mediaType: image.mime, data: { type: "data" as const, data: image.base64 } }));
      return files.length ? { type: "content", value: [{ type: "text", text }, ...files] } : { type: "text", value: text };
    },
  };
  const described = async () => ({ ...tool, description: await core.describe(), inputSchema: jsonSchema(parameters()) }) as ExecuteCode;
  const then: PromiseLike<ExecuteCode>["then"] = (resolve, reject) => described().then(resolve, reject);
  return Object.defineProperty(tool, "then", { value: then }) as ExecuteCode & PromiseLike<ExecuteCode>;
}
