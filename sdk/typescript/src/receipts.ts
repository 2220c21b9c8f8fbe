import { createHash, createPublicKey, verify, type KeyObject } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { VerificationError } from "./errors.ts";
import type { Json, Receipt } from "./types.ts";
import { content, decode, exact, highest, name, rank, reading, refuse } from "./wire.ts";

const payloadType = "application/vnd.in-toto+json";
const format = [payloadType, "https://in-toto.io/Statement/v1", "https://github.com/brig-sandbox/brig/receipt/v1"];

/**
 * The public keys that you trust, from the PEM that `brig key` prints. Documents are the JSON of the HTTP API.
 * Each method returns what the receipt says, its `predicate`, or throws a VerificationError.
 */
export class Keys {
  readonly #byId = new Map<string, KeyObject>();

  constructor(pem: string) {
    const damaged = () => refuse('a public key is missing, damaged or not Ed25519: use what "brig key" prints');
    const blocks = pem.match(/-----BEGIN PUBLIC KEY-----[^-]+-----END PUBLIC KEY-----/g);
    if (blocks?.length !== pem.split("-----BEGIN").length - 1) throw damaged();
    for (const block of blocks) {
      let key;
      try {
        key = createPublicKey(block);
      } catch {
        throw damaged();
      }
      if (key.asymmetricKeyType !== "ed25519") throw damaged();
      this.#byId.set(sum(decode(key.export({ format: "jwk" }).x)), key);
    }
  }

  /** Checks the signature and the format, and nothing else. */
  open(receipt: Receipt | undefined): Json {
    if (!receipt) throw new VerificationError("there is no receipt");
    return reading(() => {
      const payload = decode(receipt.payload);
      const signature = receipt.signatures.find((s) => this.#byId.has(s.keyid));
      if (!signature) throw new VerificationError("the receipt is not signed by a trusted key", { hint: 'compare with "brig key"' });
      const message = Buffer.concat([Buffer.from(`DSSEv1 ${payloadType.length} ${payloadType} ${payload.length} `), payload]);
      if (!verify(null, message, this.#byId.get(signature.keyid)!, decode(signature.sig))) {
        throw new VerificationError("the signature does not match the payload");
      }
      const statement = JSON.parse(payload.toString());
      if (!isDeepStrictEqual([receipt.payloadType, statement._type, statement.predicateType], format)) {
        throw new VerificationError("the receipt is in a format that this release does not read");
      }
      return statement.predicate;
    }, VerificationError);
  }

  /**
   * Checks that result is the signed answer to request. Without a new nonce, an old answer passes too.
   * Live stdin is not compared: the receipt has the digest of only as much as the sandbox took.
   */
  verifyRun(request: Json, result: Json, { liveStdin = false } = {}): Json {
    const record = this.open(result.receipt);
    if (record.kind !== "run") throw new VerificationError(`the receipt is of kind "${record.kind}", and not of a run`);
    reading(() => checkResult(record, result), VerificationError);
    reading(() => checkRequest(record, request, liveStdin), VerificationError);
    return record;
  }

  /** Checks a judgement or an exam's result. Members that the receipt's report lacks are not vouched for. */
  verifyReport(document: Json): Json {
    const record = this.open(document.receipt);
    if (!record.report || !holds(record.report, document)) {
      throw new VerificationError(`the ${record.kind} is not what the receipt records`);
    }
    return record;
  }

  /** Checks that receipts are one whole session in order or, if not `closed`, the start of one. */
  verifyChain(receipts: Receipt[], { closed = true } = {}): Json[] {
    const records = receipts.map((receipt) => this.open(receipt));
    records.forEach(({ session }, i) => {
      const place = [records[0].session?.id, i, i ? sum(decode(receipts[i - 1].payload)) : undefined];
      if (!isDeepStrictEqual([session?.id, session?.sequence, session?.previous], place) || records[i - 1]?.kind === "close") {
        throw new VerificationError(`receipt ${i + 1} is out of place: a call is missing, repeated or reordered`);
      }
    });
    if (closed && records.at(-1)?.kind !== "close") {
      throw new VerificationError("the chain has no closing receipt, so its last calls may be missing");
    }
    return records;
  }

  /**
   * Follows a fork back to its root: a session up to a snapshot, then one that started from that, and so on.
   * The root may be an upload. The last session may still be open, or may be one run.
   */
  verifyLineage(receipts: Receipt[]): Json[] {
    if (!receipts.length) throw new VerificationError("there is no receipt");
    const records = receipts.map((receipt) => this.open(receipt));
    for (let start = 0, end = 1; start < records.length; start = end++) {
      const { session, sandbox } = records[start];
      if (session) {
        while (end < records.length && records[end].session?.id === session.id) end++;
        this.verifyChain(receipts.slice(start, end), { closed: false });
      }
      const origin = sandbox?.snapshot;
      if (start === 0 && origin) throw new VerificationError(`the receipts of snapshot "${origin.id}" are missing from the start`);
      if (start > 0 && !(origin && made(origin, records[start - 1], receipts[start - 1]))) {
        throw new VerificationError(`receipt ${start + 1} does not start from a snapshot that the one before made`);
      }
    }
    return records;
  }
}

const made = (origin: Json, { kind, error, snapshot }: Json, receipt: Receipt) =>
  kind === "snapshot" && !error && isDeepStrictEqual([snapshot?.id, snapshot?.sha256, sum(decode(receipt.payload))], [origin.id, origin.sha256, origin.parent]);

export const sum = (data: string | Uint8Array) => createHash("sha256").update(data).digest("hex");

/** Limits as the daemon reads them: it keeps a time to the nearest nanosecond, and zero is the default. */
export function nonzero(members?: Json): Json {
  const read = Object.entries(members ?? {}).map(([name, value]) => [name, name.endsWith("_ms") ? Math.round(value * 1e6) / 1e6 : value]);
  return Object.fromEntries(read.filter(([, value]) => value));
}

const text = (value?: string) => value && sum(value);
const netstring = (data: Buffer) => [Buffer.from(`${data.length}:`), data, Buffer.from(",")];
const list = (fields?: string[]) => (fields?.length ? sum(Buffer.concat(fields.map(exact).flatMap(netstring))) : undefined);

export const env = (variables?: Record<string, string>) =>
  list(Object.entries(variables ?? {}).sort(([a], [b]) => Buffer.compare(Buffer.from(a), Buffer.from(b))).flat());

function file(item: Json): string[] {
  // Only one of them is hashed.
  if (item.text && item.base64) throw new VerificationError("a file has both text and base64");
  return [name(item), sum(content(item)), `${!!item.executable}`];
}

const files = (items?: Json[]) => list(items?.flatMap((item) => [...file(item), `${!!item.after_compile}`]));

/** Each field is named with its value when absent, which also gives its type. */
function rows(items: Json[] | undefined, absent: Record<string, string | number>): string | undefined {
  const field = (value: unknown, zero: unknown) => {
    if (typeof value !== typeof zero) throw new TypeError(`${JSON.stringify(value)} is not a ${typeof zero}`);
    return `${value}`;
  };
  return list(items?.flatMap((item) => Object.entries(absent).map(([name, zero]) => field(item[name] ?? zero, zero))));
}

/** Pairs of what was sent or returned, and what was signed. */
export type Fields = Record<string, [unknown, unknown]>;

/** An absent member is zero, false or empty. */
export function compare(of: string, fields: Fields): void {
  const empty = (value: unknown) => !value || (typeof value === "object" && Object.keys(value).length === 0);
  for (const [name, [got, signed]] of Object.entries(fields)) {
    if (!(empty(got) && empty(signed)) && !isDeepStrictEqual(got, signed)) {
      throw new VerificationError(`the ${of}'s ${name} is not what the receipt records`);
    }
  }
}

export const pairs = (got: Json, signed: Json, ...names: string[]): Fields =>
  Object.fromEntries(names.map((name) => [name, [got[name], signed[name]]]));

function checkResult(record: Json, result: Json): void {
  const signed = record.result;
  const { error } = result;
  const stream = (name: string, exact = `${name}_base64`): Fields => ({
    [name]: [sum(content(result, name, exact)), signed[name].returned_sha256 ?? signed[name].sha256],
    [exact]: [result[exact] && sum(result[name]), signed[name].text_sha256],
  });
  const calls = result.calls?.flatMap((c: Json) => [c.grant, c.method, c.route ?? "", `${c.status}`, c.refused ?? "", `${c.omitted ?? 0}`]);
  const displays = result.displays?.flatMap((d: Json) => [d.mime, sum(d.text ?? ""), sum(decode(d.base64))]);
  const changes = result.changes?.flatMap((c: Json) => [c.kind, ...file(c.file), `${!!c.link}`, c.before_sha256 ?? "", `${!!c.conflict}`]);
  compare("result", {
    record_sha256: [result.record_sha256, sum(decode(result.receipt.payload))],
    ...pairs(result, record.sandbox, "tier", "provider", "enforced"),
    ...pairs(result, signed, "status", "exit_code", "signal", "dropped_bytes", "fresh", "warm", "usage", "limits_hit", "files_omitted"),
    ...stream("stdout"),
    ...stream("stderr"),
    compile_output: [text(result.compile_output), signed.compile_output_sha256],
    value: [text(result.value), signed.value_sha256],
    error: [error && list([error.name, error.message, error.traceback]), signed.error_sha256],
    displays: [list(displays), signed.displays_sha256],
    files: [files(result.files), signed.files?.sha256],
    calls: [list(calls), signed.calls?.sha256],
    connections: [rows(result.connections, { host: "", port: 0, bytes: 0, sent_bytes: 0, refused: "", count: 0 }), signed.connections?.sha256],
    packages: [rows(result.packages, { ecosystem: "", name: "", version: "", sha256: "", refused: "" }), signed.packages?.sha256],
    hint: [text(result.hint), signed.hint_sha256],
    changes: [list(changes), signed.changes_sha256],
  });
}

export function checkRequest(record: Json, request: Json, liveStdin = false): void {
  const signed = record.request;
  if (Math.min(rank(record.sandbox.tier), rank(signed.min_tier)) < rank(highest(request.min_tier))) {
    throw new VerificationError("the receipt's tier or floor is below the request's floor");
  }
  const fields: Fields = {
    ...pairs(request, record, "nonce", "owner"),
    ...pairs(request, signed, "language", "strict", "cold", "cwd", "interpreter", "interactive", "terminal", "shell"),
    ...pairs(request, signed, "image", "writable", "user", "snapshot", "changes"),
    workspace: [text(request.workspace), signed.workspace_sha256],
    code: [sum(request.code ?? ""), signed.code_sha256],
    stdin: [sum(content(request, "stdin", "stdin_base64")), signed.stdin_sha256],
    env: [env(request.env), signed.env_sha256],
    files: [files(request.files), signed.files?.sha256],
    limits: [nonzero(request.limits), nonzero(signed.limits)],
  };
  for (const name of ["args", "argv", "grants", "collect", "networks"]) fields[name] = [list(request[name]), signed[name]?.sha256];
  for (const name of ["owner", "grants", "networks"]) {
    if (record.session && !request[name]?.length) delete fields[name]; // it is the session's
  }
  if (liveStdin) delete fields.stdin;
  compare("request", fields);
}

function holds(want: unknown, got: unknown): boolean {
  if (Array.isArray(want)) return Array.isArray(got) && got.length === want.length && want.every((item, i) => holds(item, got[i]));
  if (want === null || typeof want !== "object") return want === (got ?? null);
  if (got === null || typeof got !== "object") return false;
  const members: Json = got;
  return Object.entries(want).every(([name, value]) => {
    if (name.endsWith("_sha256")) {
      const hashed = members[name.slice(0, -"_sha256".length)];
      if (typeof hashed === "string" || (hashed == null && !(name in members))) {
        return value === sum(hashed ?? "") && value === (members[name] ?? value);
      }
    }
    return holds(value, members[name]);
  });
}
