// The calls about snapshots, and the care of those that the SDK makes for its own use.

import { bodyOf } from "./content.ts";
import { NotFoundError, VerificationError } from "./errors.ts";
import type { Link } from "./link.ts";
import { compare, pairs } from "./receipts.ts";
import type { CallOptions, Content, Json, Receipt, Snapshot } from "./types.ts";
import { having, segment } from "./wire.ts";
import { directory, pack } from "./workspace.ts";

const path = "/v1/snapshots";

/**
 * By session, and for all clients, which are often made for each request.
 * A session that has paused needs the snapshot that it started from, to tell its changes.
 */
const lent = new Map<string, { snapshot: Snapshot; scope: unknown }>();

export const checkSnapshot = (record: Json, reply: Json) => compare("snapshot", pairs(reply, record.snapshot ?? {}, "id", "sha256", "kept"));

const about = (snapshot: string | Snapshot, owner?: string) => (typeof snapshot === "string" ? { id: snapshot, owner } : { id: snapshot.id, owner: owner ?? snapshot.owner });

export class Snapshots {
  readonly #link: Link;

  constructor(link: Link) {
    this.#link = link;
  }

  async all(owner: string | undefined, { signal }: CallOptions): Promise<Snapshot[]> {
    return having(await this.#link.json({ method: "GET", path, owner, signal }), "snapshots").snapshots ?? [];
  }

  async remove(snapshot: string | Snapshot, whose?: string, { signal }: CallOptions = {}): Promise<void> {
    const { id, owner } = about(snapshot, whose);
    await this.#link.json({ method: "DELETE", path: `${path}/${segment(id)}`, owner, signal });
  }

  async receipts(snapshot: string | Snapshot, whose: string | undefined, { signal }: CallOptions): Promise<Receipt[]> {
    const { id, owner } = about(snapshot, whose);
    const keys = await this.#link.keys({ signal });
    const receipts = having(await this.#link.json({ method: "GET", path: `${path}/${segment(id)}/receipts`, owner, signal }), "receipts").receipts ?? [];
    if (keys && keys.verifyLineage(receipts).at(-1)!.snapshot?.id !== id) throw new VerificationError("the receipts lead to another snapshot");
    return receipts;
  }

  async upload(source: Content, owner: string | undefined, { signal }: CallOptions): Promise<Snapshot> {
    const body = typeof source === "string" ? pack.bind(null, directory(source)) : bodyOf(source);
    const keys = await this.#link.keys({ signal });
    const reply = having(await this.#link.json({ method: "POST", path, owner, body, signal }), "id", "kept", "sha256");
    const record = keys?.open(reply.receipt);
    if (record) {
      compare("upload", { kind: ["snapshot", record.kind], owner: [owner, record.owner] });
      checkSnapshot(record, reply);
    }
    return reply as Snapshot;
  }

  lend(snapshot: Snapshot, session: string): void {
    lent.set(session, { snapshot, scope: this.#link.scope });
  }

  /** Removes it unless a session has it. A failure must not cost the caller a result, and it expires anyway. */
  async discard(snapshot?: Snapshot): Promise<void> {
    if (snapshot && ![...lent.values()].some((loan) => loan.snapshot === snapshot)) await this.remove(snapshot).catch(() => {});
  }

  async takeBack(session: string): Promise<void> {
    const snapshot = lent.get(session)?.snapshot;
    lent.delete(session);
    await this.discard(snapshot);
  }

  /** Takes back from sessions that ended without a close. Those that go on move to the end of the line. */
  async sweep(most: number): Promise<void> {
    for (const [session, { snapshot }] of [...lent].filter(([, { scope }]) => scope === this.#link.scope).slice(0, most)) {
      const state = await this.#link.json({ method: "GET", path: `/v1/sessions/${segment(session)}`, owner: snapshot.owner }).then(
        (info) => info.state,
        (error) => error instanceof NotFoundError && "ended",
      );
      if (!state) return;
      if (state === "ended") await this.takeBack(session);
      else if (lent.delete(session)) this.lend(snapshot, session);
    }
  }
}
