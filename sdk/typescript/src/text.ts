// The words that a model sees. The MCP server and the Python SDK say the same, by shared test vectors.

import { ForbiddenError, type BrigError } from "./errors.ts";
import type { Info, Request, Result, Tier } from "./types.ts";
import { encode, rank } from "./wire.ts";

const advice = new Map([
  ["compile_error", "The code did not compile. Fix what the compiler reports."],
  ["cpu_limit", "The code used up its CPU time. Use a faster method, or split the work over several calls."],
  ["wall_limit", "The code ran out of time. Do not wait or sleep for long, or split the work over several calls."],
  ["memory_limit", "The code ran out of memory. Work on smaller pieces of the data."],
  ["output_limit", "The code printed too much. Print a summary."],
  ["disk_limit", "The disk is full. Delete files, or write less."],
]);
const fresh = "Each call gets a fresh sandbox: nothing is kept between calls. Print what you need to see.";
const keeps =
  "Files in /box, Bash's directory and variables, and Python, JavaScript and TypeScript variables, are kept between calls unless a result says " +
  '"fresh: true". Except in Bash, the last expression is shown.';

export const purpose = (hasNetwork: boolean) => `Run code in a sandbox${hasNetwork ? "" : " with no network"}, and return its output.`;

type Offer = Pick<Request, "grants" | "networks" | "image" | "workspace">;

function named<T extends { name: string }>(kind: string, name: string, offered: T[]): T {
  const found = offered.find((item) => item.name === name);
  if (found) return found;
  const yours = offered.map((item) => item.name).join(", ") || "none";
  throw new ForbiddenError(`there is no ${kind} "${name}" for this caller: yours are ${yours}`, { nothingRan: true });
}

/** It says nothing where it cannot tell which root the code will get. */
function installed(info: Info, floor?: Tier, image?: string): string[] {
  const isFirst = info.providers.length > 0 && rank(info.providers[0].tier) >= rank(floor);
  const packages = (image ? named("image", image, info.images).packages : isFirst ? info.packages : undefined) ?? {};
  return Object.keys(packages).sort().flatMap((name) => (packages[name].length ? `Installed for ${name}: ${packages[name].join(", ")}.` : []));
}

export function describe(info: Info, floor: Tier | undefined, { grants = [], networks = [], image, workspace }: Offer, kept: boolean): string {
  const languages = new Set(info.providers.flatMap((p) => (rank(p.tier) >= rank(floor) ? p.languages : [])));
  const lines = [...installed(info, floor, image), ...networks.map((name) => named("network", name, info.networks).description)];
  if (networks.length) lines.push("It reaches nothing else.");
  if (lines.length && !networks.includes("packages")) lines.push("It cannot install packages.");
  if (workspace) lines.push("/box holds the user's project. What you change there is handed to the user at the end.");
  lines.unshift(purpose(networks.length > 0), `Languages: ${[...languages].sort().join(", ") || "none"}.`, kept ? keeps : fresh);
  const routes = grants.map((name) => {
    const grant = info.grants.find((offered) => offered.name === name);
    if (grant) return grant.description.trim();
    throw new ForbiddenError(`there is no grant "${name}" for this caller: check [grants] in brig's configuration`, { nothingRan: true });
  });
  return [lines.join("\n"), ...routes].join("\n\n");
}

const oneLine = (text: string) => text.split(/[\s\x85]+/).filter(Boolean).join(" ");

/** The code chose the names, so they stay on one line. */
function fetched({ packages }: Result): string {
  const names = [...new Set(packages.flatMap((p) => (p.refused ? [] : oneLine(`${p.name} ${p.version ?? ""}`))))];
  return [...names.slice(0, 20), ...(names.length > 20 ? [`and ${names.length - 20} more`] : [])].join(", ");
}

/** brig's own lines come first, where the code's output cannot precede them. */
export function render(result: Result, maxChars: number): string {
  const { status, signal, exitCode, error } = result;
  const thrown = error ? error.traceback || `${error.name}: ${error.message}` : "";
  const lines = Object.entries({
    status: status + (signal ? ` (signal ${signal})` : exitCode ? ` (exit code ${exitCode})` : ""),
    fresh: String(result.fresh),
    tier: result.tier,
    record_sha256: result.recordSha256,
    limits_hit: result.limitsHit.join(", "),
    dropped_bytes: result.droppedBytes,
    advice: advice.get(status),
    hint: oneLine(result.hint),
    packages: fetched(result),
  }).flatMap(([name, value]) => (value ? `${name}: ${value}` : []));
  const parts = Object.entries({
    stdout: result.stdout,
    stderr: result.stderr,
    value: result.value,
    error: result.stderr.includes(thrown) ? "" : thrown, // as a program's is
    displays: result.displays.map((d) => (["text/plain", "text/markdown"].includes(d.mime) ? `${d.mime}\n${d.text}` : d.mime)).join("\n"),
  }).map(([name, text]) => {
    const chars = [...text];
    while (chars.at(-1) === "\n") chars.pop(); // /\n+$/ takes quadratic time on output that the code chooses
    return { name, chars };
  });
  const most = share(parts.map(({ chars }) => chars.length), maxChars);
  return [lines.join("\n"), ...parts.flatMap(({ name, chars }) => (chars.length ? `[${name}]\n${cut(chars, most)}` : []))].join("\n\n");
}

/** The most that any one part may keep, so that a flood of output leaves room for the error. */
function share(sizes: number[], budget: number): number {
  let left = budget;
  for (const [i, size] of sizes.toSorted((a, b) => a - b).entries()) {
    const each = Math.floor(left / (sizes.length - i));
    if (size > each) return each;
    left -= size;
  }
  return budget;
}

function cut(chars: string[], most: number): string {
  if (chars.length <= most) return chars.join("");
  const [head, tail] = [chars.slice(0, Math.ceil(most / 2)), chars.slice(chars.length - Math.floor(most / 2))];
  return `${head.join("")}\n[... ${chars.length - most} characters cut ...]\n${tail.join("")}`;
}

export function renderError({ code, detail, hint, nothingRan }: BrigError): string {
  const none = code === "at_capacity" ? "Nothing ran. Try again shortly." : "Nothing ran.";
  const effect = nothingRan ? none : "The call may have had an effect. Check before you repeat it.";
  return `error: ${code}\n${cut([...detail], 2000)}\n${hint && `hint: ${hint}\n`}${effect}`;
}

/** Goes by the bytes, not by what the code called them: a model's API refuses a conversation for one bad image. */
export function images(result: Result): { mime: string; base64: string }[] {
  return result.displays
    .flatMap(({ data }) => {
      const start = Buffer.from(data.subarray(0, 8)).toString("hex");
      const mime = start === "89504e470d0a1a0a" ? "image/png" : start.startsWith("ffd8ff") && "image/jpeg";
      return mime && data.length <= 3 << 20 ? { mime, data } : [];
    })
    .slice(0, 4)
    .map(({ mime, data }) => ({ mime, base64: encode(data) }));
}
