import { parseEvents, type Call, type Link } from "./link.ts";
import type { FileEvent, Watcher } from "./types.ts";
import { name } from "./wire.ts";

/** @internal Returns once the watch has begun. */
export async function watch(link: Link, call: Call): Promise<Watcher> {
  const own = new AbortController();
  const signal = call.signal ? AbortSignal.any([call.signal, own.signal]) : own.signal;
  const events = parseEvents(link.chunks({ ...call, signal, accept: "text/event-stream" }));
  await events.next();
  const close = () => own.abort();
  async function* changes(): AsyncGenerator<FileEvent> {
    try {
      for await (const [, data] of events) yield { kind: data.kind, path: name(data, "path"), directory: !!data.directory };
    } catch (error) {
      if (!own.signal.aborted) throw error;
    } finally {
      close();
    }
  }
  return Object.assign(changes(), { close, [Symbol.asyncDispose]: async () => close() });
}
