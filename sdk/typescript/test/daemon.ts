import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";

export const repo = process.env.BRIG_TEST_REPO ?? join(import.meta.dirname, "../../..");
export const brig = join(process.env.BRIG_TEST_BIN ?? join(repo, "bin"), "brig");
export const vectors = (name: string, file = "v1.json") => JSON.parse(readFileSync(join(repo, "testdata", name, file), "utf8"));
export const python = (code: string) => ({ language: "python", code });
export const chart = python("class P:\n def _repr_png_(self): return b'\\x89PNG\\r\\n\\x1a\\n'\nP()");

/** Starts a loopback server. */
export async function serve(answer: RequestListener): Promise<string> {
  const server = createServer(answer).on("connect", (request, socket) => {
    server.emit("request", request, { end: () => socket.destroy() });
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Starts a real daemon, and points the environment at it. */
export async function startDaemon(settings = ""): Promise<string> {
  const home = mkdtempSync(join(tmpdir(), "brig-sdk-"));
  const api = await serve((request, reply) => reply.end(request.url));
  writeFileSync(join(home, "daemon.toml"), `[grants.crm]\nbase_url='${api}'\nroutes=['GET /of/{owner}']\ncallers=['app']\n${settings}`);
  Object.assign(process.env, { BRIG_HOME: home, BRIG_BINARY: brig });
  const token = execFileSync(brig, ["token", "add", "app"], { encoding: "utf8", stdio: "pipe" }).trim();
  const flags = ["--provider=native", "--listen=127.0.0.1:0", "--exit-with-stdin", "--log-level=warn", `--config=${home}/daemon.toml`];
  const child = spawn(brig, ["serve", ...flags], { stdio: ["pipe", "pipe", "inherit"] });
  after(async () => {
    child.stdin.end();
    await once(child, "exit");
    rmSync(home, { recursive: true });
  });
  const { url, public_key } = JSON.parse((await once(createInterface(child.stdout), "line"))[0]);
  Object.assign(process.env, { BRIG_URL: url, BRIG_TOKEN: token, BRIG_PUBLIC_KEY: public_key });
  return url;
}
