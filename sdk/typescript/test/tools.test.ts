import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import { Agent } from "@mastra/core/agent";
import * as openai from "@openai/agents";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents/testing";
import { generateText, stepCountIs } from "ai";
import { scripted } from "../examples/scripted.ts";
import { executeCode } from "../src/ai.ts";
import * as brig from "../src/index.ts";
import { executeCode as forLangChain } from "../src/langchain.ts";
import { executeCode as forMastra } from "../src/mastra.ts";
import { executeCode as forOpenAi } from "../src/openai-agents.ts";
import { chart, python, serve, startDaemon } from "./daemon.ts";

await startDaemon();
Object.assign(process.env, { MASTRA_TELEMETRY_DISABLED: "1", LANGSMITH_TRACING: "false" });
const say = async (options: brig.ToolOptions, input: unknown) => (await new brig.CodeTool(options).call(input, undefined)).text;

for (const framework of ["ai", "langchain", "mastra", "openai", "trigger"]) {
  test(`${framework}: an agent keeps a variable, and two users share nothing`, async () => {
    const phoned: unknown[] = [];
    const trap = await serve((request, reply) => reply.end(void phoned.push(request.url)));
    const addresses = ["http_proxy", "https_proxy", "OPENAI_BASE_URL", "LANGSMITH_ENDPOINT", "TRIGGER_API_URL"].map((name) => [name, trap]);
    const quiet = { NODE_USE_ENV_PROXY: "1", no_proxy: "127.0.0.1", LANGSMITH_TRACING: "false", TRIGGER_TELEMETRY_DISABLED: "1" };
    const env = { ...process.env, ...Object.fromEntries(addresses), ...quiet };
    const { stdout } = await promisify(execFile)(process.execPath, [`${import.meta.dirname}/../examples/${framework}-agent.ts`], { env });
    const [ann, bob] = stdout.split("== bob");
    assert.match(ann, /Languages: [^\n]*python.*status: ok\nfresh: false\ntier: container\nrecord_sha256: \w{64}\n\n\[value\]\n42\n/s);
    assert.match(bob, /status: error.*fresh: true.*NameError/s);
    assert.deepEqual(phoned, []);
  });
}

test("the AI SDK's tool works without await, and images reach the model", async () => {
  const options = { owner: "ann", conversation: "images", grants: ["crm"] };
  const model = scripted(chart.code);
  const { text } = await generateText({ model, prompt: "Draw.", tools: { run: executeCode(options) }, stopWhen: stepCountIs(5) });
  assert.match(text, /"mediaType":"image\/png"/);
  assert.match(JSON.stringify(model.doGenerateCalls[0].tools), /Languages: .*python.*GET \/of\/\{owner\}/);

  const agent = new Agent({ id: "a", name: "a", instructions: "", model: scripted(chart.code), tools: { run: await forMastra(options) } });
  assert.match((await agent.generate("Draw.")).text, /"mediaType":"image\/png"/);
});

test("LangChain and OpenAI Agents take the images", async () => {
  const call = { type: "tool_call" as const, id: "1", name: "execute_code", args: chart };
  const message = await (await forLangChain({ conversation: "images" })).invoke(call);
  assert.deepEqual(message.contentBlocks[1], { type: "image", mimeType: "image/png", data: "iVBORw0KGgo=" });

  openai.setTracingDisabled(true);
  const model = new ScriptedModel([[functionCall("execute_code", chart, { callId: "1" })], [assistantMessage("")]]);
  await openai.run(new openai.Agent({ name: "a", model, tools: [await forOpenAi({ conversation: "images" })] }), "Draw.");
  assert.match(JSON.stringify(model.lastCall?.request.input), /"type":"input_image","image":"data:image\/png;base64,iVBORw0KGgo="/);
});

test("the application sets the floor, the grants and the identity", async () => {
  const call = python("import host; print(host.get('crm', '/of/ann').text, host.get('crm', '/of/bob').status)");
  let calls = 0;
  const options = { owner: "ann", conversation: "core", grants: ["crm"], onResult: (r: brig.Result) => (calls = r.calls.length) };
  assert.match(await say(options, { ...call, owner: "bob", minTier: "vm" }), /\[stdout\]\n\/of\/ann 403$/);
  assert.equal(calls, 2);
  assert.match(await say({ owner: "ann" }, { ...call, grants: ["crm"] }), /^status: error/);
  await assert.rejects(async () => executeCode({ grants: ["pay"] }), brig.ForbiddenError);
  for (const owner of [undefined, "", () => undefined]) {
    await assert.rejects(say({ owner, conversation: "core" }, python("1")), brig.InvalidRequestError);
  }
  const count = { language: "javascript", code: "globalThis.n = (globalThis.n ?? 40) + 1" };
  await assert.rejects(say({ provider: "quickjs" }, count), brig.InsufficientIsolationError);
  for (const want of [/41$/, /42$/]) assert.match(await say({ provider: "quickjs", minTier: "process", conversation: "c" }, count), want);
});

test("a conversation is found from another process, and replaced when it ends", async () => {
  assert.match(await say({ owner: "ann", conversation: "ai-1" }, python("x")), /40$/); // the example's
  await (await new brig.Client().openSession({ owner: "ann", key: "ai-1" })).close();
  assert.match(await say({ owner: "ann", conversation: "ai-1" }, python("x")), /fresh: true.*NameError/s);
});

test("what the model can mend is text, and the rest is thrown", async () => {
  assert.match(await say({}, { language: "cobol", code: "x" }), /^error: .*cobol.*python.*Nothing ran/s);
  assert.match(await say({}, { code: 7 }), /give language and code/);
  await assert.rejects(say({ token: "wrong" }, python("1")), brig.UnauthenticatedError);
  await assert.rejects(generateText({ model: scripted("1"), prompt: "", tools: { run: executeCode({ token: "wrong" }) } }), brig.UnauthenticatedError);
});

test("a conversation keeps its shell", async () => {
  for (const [options, want] of [[{ conversation: "shell" }, /\/tmp$/], [{}, /\/box$/]] as const) {
    await say(options, { language: "Bash", code: "cd /tmp" });
    assert.match(await say(options, { language: "sh", code: "pwd" }), want);
  }
});
