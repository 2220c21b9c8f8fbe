import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { Client, type ClientOptions } from "./client.ts";
import { BrigError } from "./errors.ts";
import { connectionOptions } from "./link.ts";
import { PrivateDaemon, type Address } from "./private.ts";
import * as text from "./text.ts";
import type { CallOptions, Limits, Result, Tier } from "./types.ts";
import { checkOptions, highest, refuse } from "./wire.ts";

/** A name, or a function that takes the framework's context for a call and returns the name. */
export type Identity<Context> = string | ((context: Context) => string | undefined | Promise<string | undefined>);

/** The application's choices. The model can change none of them. */
export interface ToolOptions<Context = unknown> extends ClientOptions {
  /** Your own customer. */
  owner?: Identity<Context>;
  /** The key of the owner's session. Leave it out for a fresh sandbox on each call. */
  conversation?: Identity<Context>;
  grants?: string[];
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

const ownOptions = "owner conversation grants minTier limits strict idleMs lifetimeMs maxChars images name onResult".split(" ");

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

function shared(provider: string, config?: string): Promise<Address> {
  const key = JSON.stringify([provider, config && resolve(config)]);
  let daemon = daemons.get(key);
  if (!daemon) {
    daemons.set(key, (daemon = new PrivateDaemon(provider, config)));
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
  readonly #client: () => Promise<Client>;
  #description?: string;

  constructor(options: ToolOptions<Context> = {}) {
    checkOptions(options, [...connectionOptions, ...ownOptions]);
    if (!Array.isArray(options.grants ?? []) || !((options.maxChars ?? 1) >= 1)) {
      throw refuse("grants must be a list of names, and maxChars at least 1");
    }
    this.name = options.name ?? "execute_code";
    this.#options = options;
    const minTier = (this.#floor = highest(options.minTier || "container"));
    const { url, token, publicKey, provider, config, verify, retries, capacityWaitMs, fetch } = options;
    const client = new Client({ url, token, publicKey, provider, config, verify, retries, capacityWaitMs, fetch, minTier });
    this.#client = async () => (provider ? new Client({ ...(await shared(provider, config)), verify, retries, capacityWaitMs, fetch, minTier }) : client);
  }

  /** Asks the daemon for the languages and the granted routes. */
  async describe(): Promise<string> {
    const { grants = [] } = this.#options;
    return (this.#description ??= text.describe(await (await this.#client()).info(), this.#floor, grants, "conversation" in this.#options));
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
    const { grants, limits, strict, idleMs, lifetimeMs } = this.#options;
    const terms = { grants, limits, strict, owner: await this.#identity("owner", context) };
    const key = await this.#identity("conversation", context);
    const { language, code } = (input ?? {}) as Partial<ToolInput>;
    if (typeof language !== "string" || typeof code !== "string") return refuse("give language and code, both as strings");
    const request = { language, code, nonce: randomUUID() };
    const mendable = only("invalid_request", "unsupported", "too_large", "not_found", "at_capacity");
    const client = await this.#client();
    if (!key) return client.run({ ...request, ...terms }, options).catch(mendable);
    const session = await client.openSession({ ...terms, key, idleMs, lifetimeMs }, options).catch(only("at_capacity"));
    return session instanceof BrigError ? session : session.run(request, options).catch(mendable);
  }
}

function only(...codes: string[]): (error: unknown) => BrigError {
  return (error) => {
    if (error instanceof BrigError && codes.includes(error.code)) return error;
    throw error;
  };
}
