import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { Client, type ClientOptions } from "./client.ts";
import { BrigError } from "./errors.ts";
import { connectionOptions } from "./link.ts";
import { allowed, PrivateDaemon, type Address } from "./private.ts";
import * as text from "./text.ts";
import type { CallOptions, FileChange, Info, Limits, Result, Tier } from "./types.ts";
import { checkOptions, highest, names, refuse } from "./wire.ts";
import { directory } from "./workspace.ts";

/** A name, or a function that takes the framework's context for a call and returns the name. */
export type Identity<Context> = string | ((context: Context) => string | undefined | Promise<string | undefined>);

/** The application's choices. The model can change none of them. */
export interface ToolOptions<Context = unknown> extends ClientOptions {
  /** Your own customer. */
  owner?: Identity<Context>;
  /** The key of the owner's session. Leave it out for a fresh sandbox on each call. */
  conversation?: Identity<Context>;
  grants?: string[];
  /** With "packages" the model may install packages, and the default limits are higher. */
  networks?: string[];
  image?: string;
  writable?: boolean;
  user?: string;
  /** A directory that the model sees at /box, and cannot change. */
  workspace?: string;
  /** Keeps a conversation's files while it is idle, and across restarts. */
  persist?: boolean;
  /** The default is "container". */
  minTier?: Tier;
  limits?: Limits;
  strict?: boolean;
  idleMs?: number;
  lifetimeMs?: number;
  /** The output in one result. The default is 16,000. */
  maxChars?: number;
  /** False keeps images from a model that cannot take them. */
  images?: boolean;
  /** The default is "execute_code". */
  name?: string;
  /** Receives each whole result, with its receipt. */
  onResult?: (result: Result) => unknown;
}

const ownOptions = "owner conversation grants networks image writable user workspace persist minTier limits strict idleMs lifetimeMs maxChars images name onResult".split(" ");

/** An install counts against the limits, and without a writable root its files count as memory. */
const toInstall = { cpuMs: 120_000, wallMs: 240_000, memoryBytes: 2 ** 30, diskBytes: 2 ** 30 };

export interface ToolInput {
  language: string;
  code: string;
}

/** It is plain JSON, because frameworks store it. */
export interface ToolOutput {
  text: string;
  images: { mime: string; base64: string }[];
}

/** The JSON Schema of ToolInput. */
export const parameters = (about = "One of the languages in the tool's description") => ({
  type: "object" as const,
  properties: {
    language: { type: "string" as const, description: about },
    code: { type: "string" as const, description: "The source code to run" },
  },
  required: ["language", "code"] as ("language" | "code")[],
  additionalProperties: false as const,
});

// Tools are often made for each request, and must find the same sessions.
const daemons = new Map<string, PrivateDaemon>();

function shared(provider: string, config?: string, allow: string[] = []): Promise<Address> {
  const key = JSON.stringify([provider, config && resolve(config), allow.toSorted()]);
  let daemon = daemons.get(key);
  if (!daemon) {
    daemons.set(key, (daemon = new PrivateDaemon(provider, config, allow)));
    void daemon.exited.then(() => daemons.delete(key));
  }
  return daemon.address;
}

/**
 * The execute_code tool, apart from any framework. Each adapter is a few lines over it.
 * A mistake that the model can mend comes back as text. Any other error is thrown.
 */
export class CodeTool<Context = unknown> {
  readonly name: string;
  readonly #options: ToolOptions<Context>;
  readonly #floor?: Tier;
  readonly #client: Client;
  #info?: Info;

  constructor(options: ToolOptions<Context> = {}) {
    checkOptions(options, [...connectionOptions, ...ownOptions]);
    if (!Array.isArray(options.grants ?? []) || !((options.maxChars ?? 1) >= 1)) {
      throw refuse("grants must be a list of names, and maxChars at least 1");
    }
    this.name = options.name ?? "execute_code";
    if (options.persist && !("conversation" in options)) throw refuse("persist keeps a conversation's files: give a conversation too");
    if (options.user && !options.writable) throw refuse("user applies only in a writable sandbox: add writable");
    const networks = [...new Set([...names("networks", options.networks), ...(options.allow?.length ? [allowed] : [])])];
    this.#options = { ...options, networks, workspace: options.workspace == null ? undefined : directory(options.workspace) };
    const minTier = (this.#floor = highest(options.minTier || "container"));
    const { url, token, publicKey, provider, config, allow, verify, retries, capacityWaitMs, fetch } = options;
    const start = provider ? () => shared(provider, config, allow) : undefined;
    this.#client = new Client({ url, token, publicKey, provider, config, allow, verify, retries, capacityWaitMs, fetch, minTier }, start);
  }

  /** Asks the daemon for the languages, the packages, the networks and the granted routes. */
  async describe(): Promise<string> {
    return text.describe((this.#info ??= await this.#client.info()), this.#floor, this.#options, "conversation" in this.#options);
  }

  /** What the conversation has changed in its workspace. Without one, each result has its own. */
  async changes(context?: Context, options: CallOptions = {}): Promise<FileChange[]> {
    const key = await this.#identity("conversation", context as Context);
    if (!key) throw refuse("only a conversation keeps its changes: take each call's from onResult");
    const { idleMs, lifetimeMs, persist } = this.#options;
    const terms = await this.#terms(context as Context, options);
    return (await this.#client.openSession({ ...terms, key, idleMs, lifetimeMs, persist }, options)).changes(options);
  }

  async #terms(context: Context, options: CallOptions) {
    const { grants, strict, networks, image, writable, workspace } = this.#options;
    const limits = { ...this.#options.limits };
    if (networks?.includes("packages")) {
      const { maxLimits } = (this.#info ??= await this.#client.info(options));
      for (const name of Object.keys(toInstall) as (keyof typeof toInstall)[]) {
        // A writable root has a larger disk by default.
        if (!(writable && name === "diskBytes")) limits[name] ||= Math.min(toInstall[name], maxLimits[name] ?? Infinity);
      }
    }
    return { grants, strict, networks, image, writable, workspace, limits, owner: await this.#identity("owner", context) };
  }

  async #identity(option: "owner" | "conversation", context: Context): Promise<string | undefined> {
    if (!(option in this.#options)) return undefined;
    const given = this.#options[option];
    const name = typeof given === "function" ? await given(context) : given;
    // A missing name would put every user in one sandbox.
    if (!name || typeof name !== "string") throw refuse(`the tool's ${option} must be a string that is not empty, and is ${JSON.stringify(name)}`);
    return name;
  }

  /** `input` is the model's, and only its language and code are read. */
  async call(input: unknown, context?: Context, options: CallOptions = {}): Promise<ToolOutput> {
    const outcome = await this.#run(input, context as Context, options);
    if (outcome instanceof BrigError) return { text: text.renderError(outcome), images: [] };
    const { onResult, maxChars = 16_000, images = true } = this.#options;
    await onResult?.(outcome);
    return { text: text.render(outcome, maxChars), images: images ? text.images(outcome) : [] };
  }

  async #run(input: unknown, context: Context, options: CallOptions): Promise<Result | BrigError> {
    const { user, idleMs, lifetimeMs, persist } = this.#options;
    const terms = await this.#terms(context, options);
    const key = await this.#identity("conversation", context);
    const { language, code } = (input ?? {}) as Partial<ToolInput>;
    if (typeof language !== "string" || typeof code !== "string") return refuse("give language and code, both as strings");
    const request = { language, code, user, nonce: randomUUID() };
    const mendable = only("invalid_request", "unsupported", "too_large", "not_found", "at_capacity");
    if (!key) return this.#client.run({ ...request, ...terms }, options).catch(mendable);
    const session = await this.#client.openSession({ ...terms, key, idleMs, lifetimeMs, persist }, options).catch(only("at_capacity"));
    const shell = /^(bash|sh|shell)$/i.test(language.trim()) || undefined;
    return session instanceof BrigError ? session : session.run({ ...request, shell }, options).catch(mendable);
  }
}

function only(...codes: string[]): (error: unknown) => BrigError {
  return (error) => {
    if (error instanceof BrigError && codes.includes(error.code)) return error;
    throw error;
  };
}
