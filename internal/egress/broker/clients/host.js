/* exported makeHost */

/**
 * @typedef {object} Reply
 * @property {number} status
 * @property {Record<string, string>} headers with names in lower case
 * @property {() => Uint8Array | null | Promise<Uint8Array | null>} read the body's next piece; null at
 *   its end; throws if the reply was cut
 * @property {() => void} [close] abandons the rest of the body
 *
 * @typedef {{query?: Record<string, unknown>, headers?: Record<string, string>, stream?: boolean}} Options
 */

/**
 * Builds the `host` global from the language alone, so that it runs on any engine.
 *
 * @param {string[]} grants
 * @param {(grant: string, method: string, target: string, headers: Record<string, string>,
 *   body: string | Uint8Array | null) => Reply | Promise<Reply>} send makes one HTTP request
 * @param {(bytes: Uint8Array) => string} decode reads UTF-8
 */
function makeHost(grants, send, decode) {
  "use strict";
  const NEWLINE = 10;

  /** @param {Uint8Array[]} pieces */
  function join(pieces) {
    if (pieces.length === 1) return pieces[0];
    const all = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
    let at = 0;
    for (const piece of pieces) {
      all.set(piece, at);
      at += piece.length;
    }
    return all;
  }

  /** @param {Reply} reply */
  async function* piecesOf(reply) {
    let ended = false;
    try {
      for (let piece; (piece = await reply.read()); ) yield piece;
      ended = true;
    } finally {
      if (!ended) reply.close?.();
    }
  }

  class HostResponse {
    #reply;
    #body;

    /** @param {Reply} reply @param {Uint8Array | null} body null while it streams */
    constructor(reply, body) {
      this.status = reply.status;
      this.ok = reply.status >= 200 && reply.status < 300;
      this.headers = reply.headers;
      this.#reply = reply;
      this.#body = body;
    }

    bytes() {
      if (!this.#body) throw new TypeError("this response is a stream: read it with lines() or chunks()");
      return new Uint8Array(this.#body);
    }

    text() {
      return decode(this.#body ?? this.bytes());
    }

    json() {
      return JSON.parse(this.text());
    }

    async *chunks() {
      yield* this.#body ? [this.#body] : piecesOf(this.#reply);
    }

    async *lines() {
      let line = [];
      for await (const piece of this.chunks()) {
        let start = 0;
        for (let end; (end = piece.indexOf(NEWLINE, start)) >= 0; start = end + 1) {
          yield decode(join([...line, piece.slice(start, end)])).replace(/\r$/, "");
          line = [];
        }
        if (start < piece.length) line.push(piece.slice(start));
      }
      if (line.length > 0) yield decode(join(line));
    }
  }

  /** @param {string} path @param {Record<string, unknown>} query */
  function targetOf(path, query) {
    const pairs = Object.entries(query).flatMap(([key, values]) =>
      [values]
        .flat()
        .filter((value) => value !== undefined && value !== null)
        .map((value) => `${encodeURIComponent(key)}=${encodeURIComponent(String(value))}`),
    );
    const target = path.replace(/[^!-~]+/g, encodeURIComponent);
    return pairs.length === 0 ? target : target + (path.includes("?") ? "&" : "?") + pairs.join("&");
  }

  /**
   * @param {string} grant @param {string} method @param {string} path
   * @param {unknown} [body] a string or bytes as they are; anything else as JSON
   * @param {Options} [options]
   */
  async function request(grant, method, path, body, options = {}) {
    if (!grants.includes(grant)) {
      throw new Error(`there is no grant ${JSON.stringify(grant)}: this code has ${grants.join(", ")}`);
    }
    const { query = {}, headers: given = {}, stream = false, ...rest } = options;
    for (const name of Object.keys(rest)) {
      throw new TypeError(`there is no option ${JSON.stringify(name)}: use query, headers or stream`);
    }
    const headers = Object.fromEntries(Object.entries(given).map(([k, v]) => [k.toLowerCase(), String(v)]));
    let content = null;
    if (typeof body === "string") content = body;
    else if (body instanceof ArrayBuffer) content = new Uint8Array(body);
    else if (ArrayBuffer.isView(body)) content = new Uint8Array(body.buffer, body.byteOffset, body.byteLength);
    else if (body !== undefined && body !== null) {
      content = JSON.stringify(body);
      headers["content-type"] ??= "application/json";
    }
    const reply = await send(grant, method.toUpperCase(), targetOf(path, query), headers, content);
    if (stream) return new HostResponse(reply, null);
    const pieces = [];
    for (let piece; (piece = await reply.read()); ) pieces.push(piece);
    return new HostResponse(reply, join(pieces));
  }

  /** @param {string} method @returns {(grant: string, path: string, options?: Options) => Promise<HostResponse>} */
  const bare = (method) => (grant, path, options) => request(grant, method, path, null, options);
  /** @param {string} method @returns {(grant: string, path: string, body?: unknown, options?: Options) => Promise<HostResponse>} */
  const laden = (method) => (grant, path, body, options) => request(grant, method, path, body, options);

  return {
    grants: [...grants],
    get owner() {
      return globalThis.process?.env.BRIG_OWNER ?? "";
    },
    request,
    get: bare("GET"),
    head: bare("HEAD"),
    delete: bare("DELETE"),
    post: laden("POST"),
    put: laden("PUT"),
    patch: laden("PATCH"),
  };
}
