/* global makeHost, require, process, Buffer, URL */

// This follows host.js in one module, which Node loads with --require.
{
  /** @type {import("node:http").Agent | undefined} */
  let agent;

  /** @type {Parameters<typeof makeHost>[1]} */
  const send = (grant, method, path, headers, body) =>
    new Promise((resolve, reject) => {
      const http = require("node:http"); // here, so that code which makes no call does not wait for it
      agent ??= new http.Agent({ keepAlive: true, maxSockets: 16 });
      const { hostname, port } = new URL(process.env[`BRIG_GRANT_${grant.toUpperCase().replaceAll("-", "_")}_URL`] ?? "");
      if (body !== null) headers["content-length"] = String(Buffer.byteLength(body));
      const request = http.request({ agent, hostname, port, method, path, headers }, (reply) => {
        const pieces = reply[Symbol.asyncIterator]();
        resolve({
          status: reply.statusCode ?? 0,
          headers: /** @type {Record<string, string>} */ (reply.headers),
          read: async () => (await pieces.next()).value ?? null,
          close: () => void reply.destroy(),
        });
      });
      request.on("error", reject).end(body ?? undefined);
    });

  /** @param {Uint8Array} bytes */
  const decode = (bytes) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString();

  const value = makeHost((process.env.BRIG_GRANTS ?? "").split(",").filter(Boolean), send, decode);
  Object.defineProperty(globalThis, "host", { value, writable: true, configurable: true });
}
