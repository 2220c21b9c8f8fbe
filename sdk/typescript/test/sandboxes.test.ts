import assert from "node:assert/strict";
import { test } from "node:test";
import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { Agent } from "@mastra/core/agent";
import * as mastra from "@mastra/core/workspace";
import { run, RunState, setTracingDisabled, tool } from "@openai/agents";
import { Manifest, SandboxAgent } from "@openai/agents/sandbox";
import { assistantMessage, functionCall, modelResponder, ScriptedModel } from "@openai/agents/testing";
import { MockLanguageModelV4 } from "ai/test";
import { createDeepAgent } from "deepagents";
import { BrigSandbox as DeepSandbox } from "../src/deepagents.ts";
import { Client } from "../src/index.ts";
import { BrigSandbox } from "../src/mastra-workspace.ts";
import { BrigSandboxClient } from "../src/openai-sandbox.ts";
import { startDaemon } from "./daemon.ts";

Object.assign(process.env, { MASTRA_TELEMETRY_DISABLED: "1", LANGSMITH_TRACING: "false" });
setTracingDisabled(true);
await startDaemon();
const client = new Client();
const draw = String.raw`printf '\211PNG\r\n\032\n' >a.png`;
const png = /iVBORw0KGgo=/;

test("a deep agent edits, runs and sees an image", async (t) => {
  const session = await client.openSession();
  t.after(() => session.close());
  const backend = new DeepSandbox(session);
  const calls = {
    write_file: { file_path: "/box/a.sh", content: "echo $((40 + 1))" },
    edit_file: { file_path: "/box/a.sh", old_string: "1", new_string: "2" },
    execute: { command: `[[ -f a.sh ]] && sh a.sh && ${draw}` },
    grep: { pattern: "40", path: "/box" },
    ls: { path: "/box" },
    read_file: { file_path: "/box/a.png" },
  };
  const model = fakeModel();
  for (const [name, args] of Object.entries(calls)) model.respondWithTools([{ name, args, id: name }]);
  model.respond(new AIMessage("done"));
  const { messages } = await createDeepAgent({ model, backend }).invoke({ messages: [{ role: "user", content: "Go." }] });
  const said = (name: string) => JSON.stringify(messages.find((message) => message.name === name)?.content);
  for (const [name, want] of Object.entries({ execute: /42/, grep: /40 \+ 2/, ls: /a\.png/, read_file: png })) assert.match(said(name), want);

  const errors = (await backend.downloadFiles(["a.sh", "b", "/box", "a.sh/b"])).map(({ error }) => error);
  assert.deepEqual(errors, [null, "file_not_found", "is_directory", "invalid_path"]);
  assert.equal((await backend.uploadFiles([["/usr/a", Buffer.of(1)]]))[0].error, "permission_denied");
});

test("an OpenAI sandbox agent runs, waits for approval, and goes on in its files", async () => {
  let seen = "";
  const model = new ScriptedModel([
    [functionCall("exec_command", { cmd: `echo $(($(cat d/n) + N)) >sum; ${draw}` }, { callId: "1" })],
    [functionCall("ask", {}, { callId: "2" })],
    [functionCall("exec_command", { cmd: "cat sum; pwd" }, { callId: "3" })],
    [functionCall("view_image", { path: "a.png" }, { callId: "4" })],
    modelResponder(({ request }) => {
      seen = JSON.stringify(request.input);
      return [assistantMessage("done")];
    }),
  ]);
  const parameters = { type: "object" as const, properties: {}, required: [], additionalProperties: false as const };
  const ask = tool({ name: "ask", description: "Asks.", parameters, needsApproval: true, execute: () => "yes" });
  const defaultManifest = new Manifest({ entries: { d: { type: "dir", children: { n: { type: "file", content: "40" } } } }, environment: { N: "2" } });
  const agent = new SandboxAgent({ name: "coder", model, defaultManifest, tools: [ask] });
  const sandbox = { client: new BrigSandboxClient(client, { owner: "ann" }) };
  const state = await RunState.fromString(agent, (await run(agent, "Go.", { sandbox })).state.toString());
  state.approve(state.getInterruptions()[0]);
  await run(agent, state, { sandbox });
  assert.match(seen, /42\\n\/box/);
  assert.match(seen, png);
});

test("an OpenAI session is patched, archived, and resumed by its owner alone", async () => {
  const ann = new BrigSandboxClient(client, { owner: "ann", persist: true });
  const first = await ann.create(new Manifest({ entries: { p: { type: "local_file", src: "package.json", permissions: 0o700 } } }));
  const editor = first.createEditor();
  await editor.createFile({ type: "create_file", path: "a", diff: "+41\n" });
  await editor.updateFile({ type: "update_file", path: "a", diff: "@@\n-41\n+42\n", moveTo: "b" });
  assert.match((await first.exec({ cmd: "stat -c %a p; ls" })).stdout, /^700\nb\np\n$/);
  const { sessionId } = await first.exec({ cmd: "test -t 0 && read n && echo $((n + 2))", tty: true, yieldTimeMs: 0 });
  assert.match(await first.writeStdin({ sessionId: sessionId!, chars: "40\n", yieldTimeMs: 30_000 }), /exited with code 0[^]*40\s+42/);
  await assert.rejects(first.exec({ cmd: "id", runAs: "root" }), /one user/);
  await assert.rejects(first.materializeEntry({ path: "x", entry: { type: "local_file", src: process.execPath } }), /outside/);
  const archive = await first.persistWorkspace();
  await first.close();
  assert.equal((await first.session.info()).state, "paused");

  const state = await ann.deserializeSessionState(JSON.parse(JSON.stringify(await ann.serializeSessionState(first.state))));
  const bob = new BrigSandboxClient(client, { owner: "bob" });
  await assert.rejects(bob.resume(state), { code: "not_found" });
  await assert.rejects(new BrigSandboxClient(client, { owner: "ann", persist: true, grants: ["crm"] }).resume(state), { code: "invalid_request" });
  const copy = await bob.create();
  await copy.hydrateWorkspace(archive);
  for (const session of [await ann.resume(state), copy]) assert.match(String(await session.readFile({ path: "b" })), /^42/);
  await Promise.all([ann.delete(state), copy.close()]);
  await assert.rejects(ann.resume(state), { code: "not_found" });
});

test("a Mastra agent edits, runs and sees an image", async (t) => {
  const sandbox = new BrigSandbox(client, { env: { N: "40" } });
  const workspace = new mastra.Workspace({ sandbox, filesystem: sandbox.filesystem });
  t.after(() => workspace.destroy());
  const calls = Object.entries({
    write_file: { path: "a.sh", content: "echo sum $((N + 1))" },
    edit_file: { path: "a.sh", old_string: "1", new_string: "2" },
    execute_command: { command: `sh a.sh && ${draw}` },
    read_file: { path: "a.png" },
  });
  const usage = { inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 }, outputTokens: { total: 0, text: 0, reasoning: 0 } };
  let seen = "";
  const model = new MockLanguageModelV4({
    async doGenerate({ prompt }) {
      seen = JSON.stringify(prompt);
      const [name, input] = calls.shift() ?? [];
      if (!name) return { content: [{ type: "text", text: "done" }], usage, warnings: [], finishReason: { unified: "stop", raw: "" } };
      const call = { type: "tool-call" as const, toolCallId: name, toolName: `mastra_workspace_${name}`, input: JSON.stringify(input) };
      return { content: [call], usage, warnings: [], finishReason: { unified: "tool-calls", raw: "" } };
    },
  });
  await new Agent({ id: "coder", name: "Coder", instructions: "Code.", model, workspace }).generate("Go.", { maxSteps: 9 });
  assert.match(seen, /sum 42/);
  assert.match(seen, png);
});

test("a Mastra sandbox has files, processes, a pause and a snapshot", async () => {
  const sandbox = new BrigSandbox(client, { owner: "ann", id: "chat" });
  const files = sandbox.filesystem;
  await files.appendFile("d/a.txt", "4");
  await files.appendFile("d/a.txt", "2");
  await files.copyFile("d", "e", { recursive: true });
  await files.moveFile("e/a.txt", "e/b.md");
  assert.deepEqual((await files.readdir(".", { recursive: true, extension: "md" })).map(({ name }) => name).sort(), ["d", "e", "e/b.md"]);
  await assert.rejects(files.writeFile("e/b.md", "", { overwrite: false }), mastra.FileExistsError);
  await assert.rejects(files.writeFile("e/b.md", "", { expectedMtime: new Date(0) }), mastra.StaleFileError);
  await assert.rejects(files.rmdir("e"), mastra.DirectoryNotEmptyError);
  await assert.rejects(files.deleteFile("e"), mastra.IsDirectoryError);
  await files.rmdir("e", { recursive: true });
  await assert.rejects(files.readFile("e/b.md"), mastra.FileNotFoundError);

  await sandbox.executeCommand("ln -s .. d/up");
  const link = (await files.readdir("d", { recursive: true })).find(({ isSymlink }) => isSymlink);
  assert.deepEqual([link?.name, link?.type, link?.symlinkTarget], ["up", "directory", "/box"]);
  assert.equal((await sandbox.executeCommand("echo", ["it's $0"])).stdout, "it's $0\n");
  assert.equal((await sandbox.executeCommand("sleep 20", [], { timeout: 100 })).timedOut, true);
  const [cat, sleep] = [await sandbox.processes.spawn("cat"), await sandbox.processes.spawn("sleep 20", { timeout: 100 })];
  await cat.sendStdin("é");
  await cat.closeStdin();
  assert.deepEqual([(await cat.wait()).stdout, (await sleep.wait()).timedOut], ["é", true]);

  await sandbox.snapshot();
  await sandbox._stop();
  const [again, copy] = [new BrigSandbox(client, { owner: "ann", id: "chat" }), new BrigSandbox(client, { owner: "ann", snapshot: sandbox.lastSnapshot })];
  const bobs = new BrigSandbox(client, { owner: "bob", id: "chat" });
  for (const { filesystem } of [again, copy]) assert.equal(await filesystem.readFile("d/a.txt", { encoding: "utf8" }), "42");
  assert.equal(await bobs.filesystem.exists("d"), false);
  await Promise.all([again, copy, bobs].map((each) => each._destroy()));
  await assert.rejects(again.executeCommand("true"));
});
