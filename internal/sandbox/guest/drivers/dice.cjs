// Gives each copy of a restored interpreter random numbers of its own.
"use strict";

const { closeSync, openSync, readSync, rmSync, writeFileSync } = require("node:fs");
const { process, BigInt, Buffer, Error, Math, Uint32Array } = globalThis;

// V8's generator cannot be reseeded, and libraries keep the Math.random that they find. So they find one that can change.
let draw = Math.random;
Math.random = { random: () => draw() }.random;

// The generator is sfc32, of which two words make a number.
function generator() {
  const [s, entropy] = [new Uint32Array(4), openSync("/dev/urandom")];
  readSync(entropy, s);
  closeSync(entropy);
  function word() {
    const sum = (s[0] + s[1] + s[3]++) >>> 0;
    s[0] = s[1] ^ (s[1] >>> 9);
    s[1] = s[2] + (s[2] << 3);
    s[2] = ((s[2] << 21) | (s[2] >>> 11)) + sum;
    return sum;
  }
  return () => ((word() >>> 5) * 2 ** 26 + (word() >>> 6)) / 2 ** 53;
}

// For each processor: its number in ELF, and that of the relocation that stores a symbol's address.
const MACHINES = { x64: [62, 1], arm64: [183, 257] };

// Returns a shared library with no code, whose one initialiser is a function of the program that loads it.
function libraryThatCalls(name) {
  if (!MACHINES[process.arch]) throw new Error(`OpenSSL cannot be reseeded on ${process.arch}`);
  const [machine, absolute] = MACHINES[process.arch];
  const [SEGMENTS, DYNAMIC, HASH, SYMBOLS, RELOCATION, INITIALISER, NAMES, END] = [64, 232, 408, 432, 480, 504, 512, 576];
  const file = Buffer.alloc(END);
  const words = (at, ...values) => values.forEach((value, i) => file.writeBigUInt64LE(BigInt(value), at + 8 * i));
  const halves = (low, high) => low + high * 2 ** 32;
  const segment = (i, type, at, size, alignment) => words(SEGMENTS + 56 * i, halves(type, 6), at, at, at, size, size, alignment);
  file.write("\x7fELF\x02\x01\x01", "latin1");
  words(16, halves(3 + (machine << 16), 1), 0, SEGMENTS, 0, halves(0, 64 + (56 << 16)), 3);
  segment(0, 1, 0, END, 1 << 16); // all of the file
  segment(1, 2, DYNAMIC, HASH - DYNAMIC, 8);
  segment(2, 0x6474e551, 0, 0, 16); // no executable stack
  const tags = { 4: HASH, 5: NAMES, 6: SYMBOLS, 7: RELOCATION, 8: 24, 9: 24, 10: END - NAMES, 11: 24, 25: INITIALISER, 27: 8 };
  let at = DYNAMIC;
  for (const tag in tags) words((at += 16) - 16, tag, tags[tag]);
  words(HASH, halves(1, 2)); // one empty bucket, and two symbols
  words(SYMBOLS + 24, halves(1, 0x12)); // a function from elsewhere, with the first name
  words(RELOCATION, INITIALISER, halves(absolute, 1));
  file.write(name, NAMES + 1);
  return file;
}

// Keys, nonces and random bytes all come from OpenSSL, on several threads. Node offers the call that reseeds it only to addons.
function reseedOpenSSL() {
  const name = `/dev/shm/.reseed-${draw()}.node`;
  try {
    writeFileSync(name, libraryThatCalls("RAND_poll"), { flag: "wx" });
    process.dlopen({ exports: {} }, name);
  } catch (error) {
    if (!/did not self-register/.test(error.message)) throw error;
  } finally {
    rmSync(name, { force: true });
  }
}

// These two functions draw ahead, for 128 and 1,024 calls.
function useUpCaches() {
  if (!process.moduleLoadList.includes("NativeModule internal/crypto/random")) return;
  const { randomInt, randomUUID } = require("internal/crypto/random");
  for (let i = 0; i < 128; i++) randomUUID();
  for (let i = 0; i < 1024; i++) randomInt(2);
}

module.exports = function reseed() {
  draw = generator();
  if (!process.versions.openssl) return;
  reseedOpenSSL();
  useUpCaches();
};
