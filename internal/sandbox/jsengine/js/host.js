// The `host` global, over the requests of grants.go.
"use strict";
const { exact, toBytes, toText } = require("buffer");
const NAMES = "BRIG_GRANTS=";

// A program has only so many streams, so further requests wait their turn.
let free = 32;
const waiting = [];
const leave = () => (waiting.length > 0 ? waiting.shift()() : free++);
const perform = (...args) => new Promise((resolve, reject) => core.start(resolve, reject, ...args));

async function send(grant, method, target, headers, body) {
  if (free > 0) free--;
  else await new Promise((resolve) => waiting.push(resolve));
  let head;
  try {
    head = core.parse(await perform("request", grant, method, target, core.stringify(headers), body instanceof Uint8Array ? exact(body) : body));
  } finally {
    if (!head?.stream) leave();
  }
  let first = head.body ? toBytes(head.body, "base64") : null;
  let stream = head.stream;
  const close = () => {
    if (stream) core.native("abandon", stream), leave();
    stream = 0;
  };
  async function read() {
    let piece = first;
    first = null;
    try {
      if (stream) piece = await perform("body", stream);
    } finally {
      if (!piece) close();
    }
    return piece ? toBytes(piece) : null;
  }
  return { status: head.status, headers: head.headers, read, close };
}

const makeHost = core.native("evaluate", core.native("source", "make-host"), "brig:make-host", 0);
const grants = core.program.Env.find((pair) => pair.startsWith(NAMES)).slice(NAMES.length).split(",");
module.exports = makeHost(grants, send, (bytes) => toText(bytes));
