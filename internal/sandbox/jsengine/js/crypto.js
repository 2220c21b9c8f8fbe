"use strict";
const { Buffer, toBytes, exact } = require("buffer");

function getRandomValues(view) {
  const bytes = toBytes(view);
  for (let at = 0; at < bytes.length; at += 1 << 16) bytes.set(new Uint8Array(core.native("random", bytes.length - at)), at);
  return view;
}

const randomBytes = (size) => getRandomValues(Buffer.alloc(size));

function hash(algorithm, pieces) {
  try {
    return new Buffer(core.native("hash", algorithm.toLowerCase().replace("-", ""), exact(Buffer.concat(pieces))));
  } catch (message) {
    throw new Error(message);
  }
}

function accumulator(finish) {
  const pieces = [];
  return {
    update(data, encoding) { return pieces.push(toBytes(data, encoding).slice()), this; },
    digest: (encoding) => (encoding ? finish(pieces).toString(encoding) : finish(pieces)),
  };
}

function createHmac(algorithm, secret) {
  const key = new Uint8Array(/384|512/.test(algorithm) ? 128 : 64);
  key.set(toBytes(secret).length > key.length ? hash(algorithm, [toBytes(secret)]) : toBytes(secret));
  const padded = (pad) => key.map((byte) => byte ^ pad);
  return accumulator((pieces) => hash(algorithm, [padded(0x5c), hash(algorithm, [padded(0x36), ...pieces])]));
}

module.exports = {
  getRandomValues, randomBytes, createHmac,
  createHash: (algorithm) => accumulator((pieces) => hash(algorithm, pieces)),
  randomInt: (from, to) => (to === undefined ? module.exports.randomInt(0, from) : from + Number(randomBytes(8).readBigUInt64LE() % BigInt(to - from))),
  randomUUID() {
    const bytes = randomBytes(16);
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    return bytes.toString("hex").replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  },
  subtle: { digest: async (algorithm, data) => hash(algorithm.name ?? algorithm, [toBytes(data)]).buffer },
};
