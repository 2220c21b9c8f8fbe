/* exported Api, sessionPath */

const sessionPath = (id) => `sessions/${encodeURIComponent(id)}`;

// An Api holds the only copy of the token. A cookie would go to a sandbox's page on another port of this host,
// and storage would outlast the daemon on this one.
class Api {
  #token;

  constructor(token) {
    this.#token = token;
  }

  async #send(method, path, { json, body, owner, ...options } = {}) {
    const headers = { Authorization: `Bearer ${this.#token}` };
    if (owner) headers["Brig-Owner"] = `UTF-8''${encodeURIComponent(owner)}`;
    const request = { method, headers, body: json ? JSON.stringify(json) : body, credentials: "same-origin", cache: "no-store", redirect: "error", ...options };
    const reply = await fetch(`v1/${path}`, request).catch((cause) => {
      throw cause.name === "AbortError" ? cause : new Error("the daemon does not answer");
    });
    if (reply.ok) return reply;
    throw Api.#failure(await reply.json().catch(() => ({ status: reply.status, detail: `the reply has status ${reply.status}` })));
  }

  static #failure({ status, detail, hint }) {
    return Object.assign(new Error(hint ? `${detail} (${hint})` : detail), { status });
  }

  async call(method, path, options) {
    return (await this.#send(method, path, options)).json();
  }

  // follow passes on the bytes of a stream's output events, and returns its result.
  async follow(path, options, onOutput) {
    const reader = (await this.#send("POST", path, options)).body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = ""; ; ) {
      const { value, done } = await reader.read();
      if (done) throw new Error("the connection was cut");
      const events = (rest + value).split("\n\n");
      rest = events.pop();
      for (const event of events) {
        const [, name, text] = /^event: (\w+)\ndata: (.*)$/s.exec(event.trim()) ?? [];
        const data = name && JSON.parse(text);
        if (name === "result") return data;
        if (name === "error") throw Api.#failure(data);
        if (name === "stdout") onOutput(data.base64 ? Uint8Array.from(atob(data.base64), (c) => c.charCodeAt(0)) : new TextEncoder().encode(data.text ?? ""));
      }
    }
  }
}
