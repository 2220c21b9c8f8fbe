// Fields have the names that they have in the HTTP API, in camel case.

export type Tier = "process" | "container" | "kernel" | "vm";

/** A document as the daemon sends or takes it. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type Json = Record<string, any>;

/** Later releases may add values. */
type Open<T extends string> = T | (string & {});

/** All but text and bytes is sent as it is read, such as `createReadStream(name)` or `process.stdin`. */
export type Content = string | Uint8Array | Blob | Iterable<Uint8Array | string> | AsyncIterable<Uint8Array | string>;

export interface Limits {
  cpuMs?: number;
  extraCpuMs?: number;
  wallMs?: number;
  memoryBytes?: number;
  processes?: number;
  diskBytes?: number;
  outputBytes?: number;
  keepBytes?: number;
  stackBytes?: number;
  openFiles?: number;
  fileBytes?: number;
}

export interface InputFile {
  path: string;
  content: string | Uint8Array;
  executable?: boolean;
  afterCompile?: boolean;
}

interface Terms {
  limits?: Limits;
  minTier?: Tier;
  strict?: boolean;
  owner?: string;
}

interface Ground extends Terms {
  /** The operator's networks that the code may use. "packages" lets it install packages. */
  networks?: string[];
  image?: string;
  /** The whole root takes writes, in a private layer on disk. */
  writable?: boolean;
  snapshot?: string | Snapshot;
  /** A directory of this machine that the code sees at /box, and cannot change. A remote daemon gets a copy. */
  workspace?: string;
}

/** Give `language` and `code`, or `argv`. */
export interface Request extends Ground {
  language?: string;
  code?: string;
  args?: string[];
  argv?: string[];
  files?: Record<string, string | Uint8Array> | InputFile[];
  stdin?: Content;
  /** Relative to /box, or absolute. */
  cwd?: string;
  /** Only in a writable sandbox. */
  user?: string;
  /** Asks for the result's `changes`. A workspace implies it. */
  changes?: boolean;
  env?: Record<string, string>;
  cold?: boolean;
  /** Runs the program on a terminal. All of its output is then stdout, as raw bytes. */
  terminal?: Terminal;
  grants?: string[];
  collect?: string[];
  nonce?: string;
}

/** The size of a terminal, in characters. */
export interface Terminal {
  cols: number;
  rows: number;
}

export interface CellRequest extends Request {
  /** Runs Bash in a kept shell, which remembers its directory, variables and functions. */
  shell?: boolean;
  /** Names a further set of variables in the session. */
  interpreter?: string;
}

export interface StartRequest extends Request {
  /** Keeps stdin open for a Handle, and makes the program wait while its output is unread. */
  interactive?: boolean;
}

/** Cells that name no interpreter use "python", "javascript" and "bash". */
export interface Interpreter {
  name: string;
  cwd?: string;
  env?: Record<string, string>;
  /** Names those of `env` that a snapshot or a pause leaves out, unless it keeps memory. */
  secrets?: string[];
}

export interface SessionInfo {
  id: string;
  caller: string;
  owner: string;
  tier: Tier;
  state: Open<"running" | "paused" | "ended">;
  limits: Limits;
  opened: string;
  deadline: string;
  grants: string[];
  networks: string[];
  image: string;
  writable: boolean;
  persist: boolean;
  /** What it got back from a snapshot or a pause, or if it is paused, what is saved. */
  restored?: Kept;
  /** Its sandbox's CPU time so far and memory now, where that is measured from outside. */
  usage?: Usage;
  /** Why it is paused or has ended, in a word and in a clause. */
  reason: string;
  detail: string;
  ended?: string;
}

/** What a daemon is doing: for an admin all of it, and for anyone else that caller's own part. */
export interface Activity {
  caller: string;
  admin: boolean;
  sessions: SessionInfo[];
  runs: RunInfo[];
  ended: SessionInfo[];
  results: RunInfo[];
  queue: Queue;
  callers: CallerUsage[];
  /** Those of a fleet. One with an error did not answer. */
  workers: { id: string; queue: Queue; callers: CallerUsage[]; error?: string }[];
}

export interface RunInfo {
  id: string;
  caller: string;
  owner?: string;
  session?: string;
  language?: string;
  provider: string;
  tier: Tier;
  started: string;
  ended?: string;
  usage: Usage;
  /** Once it has ended, it has its result's status or its error's code. */
  status?: Result["status"];
  error?: string;
}

export interface Queue {
  running: number;
  waiting: number;
  capacity: number;
}

export interface CallerUsage {
  caller: string;
  runs: number;
  sessions: number;
  cpuMs: number;
  trafficBytes: number;
  memoryByteSeconds: number;
  diskByteSeconds: number;
  /** The limits of its live sandboxes, added up. */
  memoryBytes: number;
  diskBytes: number;
  residentBytes: number;
  writtenBytes: number;
  snapshots: number;
  snapshotBytes: number;
  periodCpuMs: number;
  periodTrafficBytes: number;
  periodEnds?: string;
  quota: { cpuMs?: number; trafficBytes?: number; memoryBytes?: number; diskBytes?: number; snapshotBytes?: number };
}

interface Tenure {
  idleMs?: number;
  lifetimeMs?: number;
  /** When idle it pauses instead of ending, and it outlasts a private daemon. */
  persist?: boolean;
}

export interface SessionRequest extends Ground, Tenure {
  /** Finds the live session of this owner and key, if there is one. */
  key?: string;
  grants?: string[];
}

export type Kept = "files" | "memory";

export interface SnapshotRequest {
  /** Where less can be kept, nothing is made. The default is "files". */
  minKept?: Kept;
  name?: string;
}

export type ForkRequest = Tenure & Pick<SnapshotRequest, "minKept">;

/** A state that runs and sessions can start from. A listing has no receipts. */
export interface Snapshot {
  id: string;
  kept: Kept;
  bytes: number;
  sha256: string;
  created: string;
  expires: string;
  name?: string;
  owner?: string;
  image?: string;
  writable?: boolean;
  receipt?: Receipt;
}

/** Untrusted code chose its name and content: write it with `applyChanges`. */
export interface FileChange {
  kind: Open<"added" | "modified" | "deleted">;
  file: { path: string; content: Uint8Array; executable: boolean };
  /** The content is the target of a symbolic link. */
  link: boolean;
  beforeSha256: string;
  conflict: boolean;
}

/** One that the code made, or with `refused` tried to. `bytes` went both ways, and `sentBytes` of them out. */
export interface Connection {
  host: string;
  port?: number;
  bytes: number;
  sentBytes: number;
  refused?: string;
  count?: number;
}

/** A file that the code fetched from the package mirror, or with `refused` tried to. */
export interface Package {
  ecosystem: string;
  name: string;
  version?: string;
  sha256?: string;
  refused?: string;
}

export interface Submission extends Terms {
  language?: string;
  code?: string;
  /** A solution of several files, in place of `code`. */
  sources?: Request["files"];
  /** The one of `sources` that starts the program, or the name of the file of `code`. */
  main?: string;
  /** For a problem that takes its tests' outputs. */
  outputs?: Request["files"];
  nonce?: string;
  jobs?: number;
  failFast?: boolean;
}

/** Tests given in place: `cases`, or `testCode` with the solution's `functions` that it uses. */
export type InlineTests =
  | { cases: { input: string; answer: string; name?: string }[]; compare?: string; tolerance?: number; raw?: boolean }
  | { testCode: string; functions: string[]; testSetup?: string; image?: string };

/** A `command` that runs on a clean `image`, with the snapshot's `paths` and then the hidden `files` laid on it. */
export interface WorkTests extends Pick<Request, "files" | "cwd" | "image" | "writable"> {
  command: string[];
  paths: string[];
}

export type Work = Omit<Submission, "language" | "code"> & Required<Pick<Request, "snapshot">>;

export interface CallOptions {
  /** Aborting stops the run, and rejects with the signal's reason. */
  signal?: AbortSignal;
}

export interface Usage {
  cpuMs: number;
  wallMs: number;
  memoryBytes: number;
  source: string;
  /** What a live writable sandbox holds in its private layer. */
  writtenBytes?: number;
}

/** Rich output. Untrusted code wrote it: do not render its HTML or SVG with your page's privileges. */
export interface Display {
  mime: string;
  text: string;
  data: Uint8Array;
}

export interface Receipt {
  payloadType: string;
  payload: string;
  signatures: { keyid: string; sig: string }[];
}

export interface Result {
  /** Treat an unknown status as a failure. */
  status: Open<"ok" | "error" | "signal" | "compile_error" | `${"cpu" | "wall" | "memory" | "output" | "disk"}_limit`>;
  exitCode: number;
  signal: number;
  stdout: string;
  stderr: string;
  stdoutBytes: Uint8Array;
  stderrBytes: Uint8Array;
  droppedBytes: number;
  compileOutput: string;
  value: string;
  error?: { name: string; message: string; traceback: string };
  displays: Display[];
  tier: Tier;
  provider: string;
  fresh: boolean;
  warm: boolean;
  usage: Usage;
  enforced: Record<string, string>;
  limitsHit: string[];
  files: { path: string; content: Uint8Array; executable: boolean }[];
  filesOmitted: boolean;
  calls: { grant: string; method: string; route?: string; status: number; refused?: string; omitted?: number }[];
  connections: Connection[];
  packages: Package[];
  /** brig's own word to whoever wrote the code, such as what was refused and what is allowed. */
  hint: string;
  changes: FileChange[];
  recordSha256: string;
  receipt: Receipt;
  /** The reply, as `brig verify` reads it. */
  raw: Json;
}

/** A run's output is verified only when the result arrives, and a background command's never. */
export interface Output {
  type: "stdout" | "stderr";
  text: string;
  data: Uint8Array;
}

export type Event = Output | { type: "display"; display: Display } | { type: "result"; result: Result };

export interface FileInfo {
  name: string;
  type: Open<"file" | "directory" | "symlink" | "other">;
  size: number;
  mode: number;
  modified: string;
  /** "UID:GID", in a session that has Linux. */
  owner?: string;
  /** From `stat`, where a link leads. */
  target?: string;
}

export interface CopyOptions extends CallOptions {
  /** Is given each path, relative to the directory, and returns true to leave it out. */
  exclude?: (path: string) => boolean;
}

/** Past a limit the copy ends with a TooLargeError. The defaults are 1 GiB and 100,000. */
export interface CopyOutOptions extends CopyOptions {
  maxBytes?: number;
  maxEntries?: number;
}

/** What a copy of a directory did. Paths are relative to that directory. */
export interface Copied {
  files: number;
  directories: number;
  bytes: number;
  skipped: { path: string; reason: string }[];
}

export interface Process {
  id: number;
  argv: string[];
  running: boolean;
  terminal?: boolean;
  exitCode: number;
  signal?: number;
  stdout: string;
  stderr: string;
  droppedBytes: number;
}

export interface ProviderInfo {
  name: string;
  tier: Tier;
  evidence: Record<string, string>;
  enforced: Record<string, string>;
  languages: string[];
  images: boolean;
  writable: boolean;
  keeps?: Kept;
}

export interface Info {
  version: string;
  minTier: Tier | "none";
  providers: ProviderInfo[];
  languages: string[];
  grants: { name: string; routes: string[]; description: string }[];
  networks: { name: string; allow: string[]; description: string }[];
  images: { name: string; digest: string; packages: Record<string, string[]> }[];
  /** By language, the notable packages in the first provider's own root. */
  packages: Record<string, string[]>;
  defaultLimits: Limits;
  maxLimits: Limits;
  publicKey: string;
  /** The last signed checkpoint of the log of receipts, if there is one; in a fleet, of each worker's. */
  checkpoints: string[];
}

/** A stored problem. A judgement of it is accepted only if it is of these very tests. */
export interface Problem {
  name: string;
  sha256: string;
  tests: number;
}

export type Verdict = Open<"AC" | "PC" | "WA" | "TLE" | "MLE" | "OLE" | "RE" | "CE" | "JE" | "SK">;

export interface Judgement {
  verdict: Verdict;
  /** Is set for a scoring problem, and `maxScore` where the score has a bound. */
  score?: number;
  maxScore?: number;
  groups: { name: string; verdict: Verdict; score: number; maxScore?: number }[];
  /** Show contestants `feedback`, and never `message` or `stderr`. The receipt covers none of the three. */
  tests: { name: string; verdict: Verdict; usage: Usage; score?: number; message?: string; stderr?: string; feedback?: string }[];
  totalTests: number;
  /** Explains a JE that no test gave. */
  message: string;
  feedback: string;
  tier: Tier;
  compileOutput: string;
  receipt: Receipt;
  raw: Json;
}

export interface ExamResult {
  passed: boolean;
  failedAtS?: number;
  message: string;
  fingerprint: string;
  trajectory: Uint8Array;
  tier: Tier;
  receipt: Receipt;
  raw: Json;
}

export interface FileEvent {
  /** A rename has the old name. An overflow says that events were lost. */
  kind: "create" | "write" | "remove" | "rename" | "chmod" | "overflow";
  /** It is relative to the watched directory. */
  path: string;
  directory: boolean;
}

/** A directory's events, until it is closed or its loop is left. */
export interface Watcher extends AsyncIterableIterator<FileEvent>, AsyncDisposable {
  close(): void;
}

/** Listens here, and carries each connection to a session's port. */
export interface Forwarder extends AsyncDisposable {
  host: string;
  port: number;
  /** Why the last connection that failed did so. */
  error?: Error;
  close(): Promise<void>;
}

export interface PortLink {
  /** Whoever opens it may use the port until it expires. */
  url: string;
  expires: string;
  /** The port's address, without the secret. */
  origin: string;
}
