// Connections to a session's ports. Both bodies of the call hold frames: a 32-bit length, and so many bytes.
import { once } from "node:events";
import { createServer, type AddressInfo, type Socket } from "node:net";
import { Duplex as Stream, PassThrough } from "node:stream";
import { Duplex } from "./duplex.ts";
import { ConnectionLostError } from "./errors.ts";
import type { Call, Link } from "./link.ts";
import type { Forwarder } from "./types.ts";

const [end, deaf] = [0xffffffff, 0xfffffffe];
/** How long what has been written may take to arrive, once a connection is closed. */
const lingerMs = 5000;

function mark(length: number): Buffer {
  const header = Buffer.alloc(4);
  header.writeUInt32BE(length);
  return header;
}

/** Yields each frame's length, and then its bytes as they come. */
async function* frames(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer | number> {
  let rest: Buffer = Buffer.alloc(0);
  let left = 0;
  for await (const chunk of chunks) {
    for (rest = Buffer.concat([rest, chunk]); rest.length >= (left ? 1 : 4); ) {
      const piece = rest.subarray(0, left || 4);
      rest = rest.subarray(piece.length);
      const length = left ? undefined : piece.readUInt32BE();
      left = length === undefined ? left - piece.length : length < deaf ? length : 0;
      yield length ?? piece;
    }
  }
}

/** @internal */
export async function dial(link: Link, call: Call): Promise<Stream> {
  const body = new PassThrough();
  const stdin = new Duplex(body);
  const arriving = frames(link.chunks({ ...call, stdin, accept: "application/octet-stream" }));
  await arriving.next().catch((error) => {
    stdin.end();
    throw error;
  });
  body.write(mark(0));
  stdin.begin();

  let wanted = () => {};
  let isDeaf = false;
  const stream = new Stream({
    read: () => wanted(),
    write(chunk: Buffer, _, done) {
      // A server that has stopped reading may still have an answer on its way.
      if (isDeaf) done(stream.readableEnded ? new ConnectionLostError("the server has closed the connection") : null);
      else body.write(Buffer.concat([mark(chunk.length), chunk]), done);
    },
    final: (done) => void body.write(mark(end), done),
    destroy(error, done) {
      body.end();
      wanted();
      setTimeout(() => stdin.end(), lingerMs).unref();
      done(error);
    },
  });
  void (async () => {
    let ended = false;
    try {
      for await (const frame of arriving) {
        if (stream.destroyed) continue;
        if (frame === deaf) isDeaf = true;
        else if (frame === end) [ended] = [true, stream.push(null)];
        else if (typeof frame !== "number") await new Promise<void>((go) => void ((wanted = go), stream.push(frame) && go()));
      }
      if (!ended) throw new ConnectionLostError("the connection to the port was cut");
    } catch (error) {
      if (!ended) stream.destroy(error as Error);
    } finally {
      isDeaf = true;
      body.resume();
      stdin.end();
    }
  })();
  return stream;
}

/** @internal */
export async function forward(connect: () => Promise<Stream>, port: number, host: string): Promise<Forwarder> {
  const open = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (near) => {
    open.add(near.on("close", () => open.delete(near)).on("error", () => {}));
    // A reset, so that what was cut does not look whole.
    const cut = (error: Error) => void ((forwarder.error = error), near.destroyed || near.resetAndDestroy());
    connect().then((far) => {
      if (near.destroyed) return void far.destroy();
      near.on("close", () => void (near.readableEnded && near.writableFinished || far.destroy()));
      near.pipe(far.on("error", cut)).pipe(near);
    }, cut);
  });
  await once(server.listen(port, host), "listening");
  const close = async () => {
    const closed = new Promise((done) => server.close(done));
    for (const near of open) near.destroy();
    await closed;
  };
  const forwarder: Forwarder = { host, port: (server.address() as AddressInfo).port, close, [Symbol.asyncDispose]: close };
  return forwarder;
}
