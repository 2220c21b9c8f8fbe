import { executeCode as forAiSdk, type ExecuteCode } from "./ai.ts";
import type { ToolOptions } from "./tool.ts";

/**
 * A tool for Trigger.dev's `chat.agent`. Pass it the event that the agent's `tools` function receives: the
 * conversation is that chat, whichever run or machine takes the turn.
 */
export async function executeCode(event: { chatId: string }, options: ToolOptions = {}): Promise<ExecuteCode> {
  return forAiSdk({ conversation: event.chatId, ...options });
}
