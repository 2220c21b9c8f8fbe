import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { brig, chart, python, startDaemon } from "./daemon.ts";

const url = await startDaemon();
const live = async () => /^brig_sessions_active (\d+)/m.exec(await (await fetch(`${url}/metrics`)).text())?.[1];
const stdio = (...args: string[]) => new StdioClientTransport({ command: brig, args: ["mcp", ...args], env: process.env as Record<string, string> });
const transports: Record<string, () => Transport> = {
  stdio: () => stdio("--provider", "native"),
  "stdio to a daemon": () => stdio("--url", url),
  http: () =>
    new StreamableHTTPClientTransport(new URL("/mcp", url), { requestInit: { headers: { authorization: `Bearer ${process.env.BRIG_TOKEN}` } } }),
};

async function connect(transport: Transport) {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(transport);
  return {
    client,
    call: async (name: string, input: Record<string, string>) =>
      (await client.callTool({ name, arguments: input })).content as { text: string; mimeType: string }[],
    async close() {
      if (transport instanceof StreamableHTTPClientTransport) await transport.terminateSession();
      await client.close();
    },
  };
}

for (const [name, transport] of Object.entries(transports)) {
  test(`the official client, over ${name}`, async () => {
    const [one, two] = [await connect(transport()), await connect(transport())];
    try {
      assert.match((await one.client.listTools()).tools[0].description!, /Languages: .*python/);
      await one.call("write_file", { path: "n", text: "40" });
      await one.call("execute_code", python("x = int(open('n').read())"));
      assert.match((await one.call("execute_code", python("x + 2")))[0].text, /fresh: false\ntier: container\n.*42$/s);
      assert.match((await one.call("read_file", { path: "n" }))[0].text, /\n40$/);
      assert.equal((await one.call("execute_code", chart))[1].mimeType, "image/png");
      assert.match((await two.call("execute_code", python("x")))[0].text, /NameError/);
      assert.equal(await live(), name === "stdio" ? "0" : "2");
    } finally {
      await Promise.all([one.close(), two.close()]);
    }
    assert.equal(await live(), "0");
  });
}
