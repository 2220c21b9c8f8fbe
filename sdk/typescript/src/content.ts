import type { Hash } from "node:crypto";
import { Readable } from "node:stream";
import type { Content } from "./types.ts";
import { isWhole, refuse } from "./wire.ts";

/** What is in memory anyway stays whole, so that it can be sent again. */
export function bodyOf(content: Content, hash?: Hash): Uint8Array | AsyncIterable<Uint8Array> {
  if (!isWhole(content)) return streamOf(content, hash);
  const whole = typeof content === "string" ? Buffer.from(content) : content;
  hash?.update(whole);
  return whole;
}

/** Gives no empty chunk, and reads nothing until it is iterated. */
export function streamOf(content: Exclude<Content, string | Uint8Array>, hash?: Hash): AsyncIterable<Uint8Array> {
  if (!(content instanceof Blob || Symbol.iterator in Object(content) || Symbol.asyncIterator in Object(content))) {
    throw refuse("this is not content: give text, bytes, a Blob, a stream or an iterable");
  }
  // A stream that fails while its call waits would end the process. Iterating it throws that error.
  if (content instanceof Readable) content.on("error", () => {});
  return (async function* () {
    for await (const piece of content instanceof Blob ? content.stream() : content) {
      const chunk = typeof piece === "string" ? Buffer.from(piece) : piece;
      if (!(chunk instanceof Uint8Array)) throw new TypeError("a piece of the content is neither text nor bytes");
      hash?.update(chunk);
      if (chunk.length) yield chunk;
    }
  })();
}
