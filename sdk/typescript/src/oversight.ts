// What lists sessions and runs. No receipt bears it out.

import type { Activity, CallerUsage, Json, RunInfo, SessionInfo } from "./types.ts";
import { camel, having, reading } from "./wire.ts";

export function sessionInfo(reply: Json): SessionInfo {
  const absent: Json = { caller: "", owner: "", grants: [], networks: [], image: "", writable: false, persist: false, reason: "", detail: "" };
  return { ...absent, ...having(reply, "state"), limits: camel(reply.limits), ...(reply.usage && { usage: camel(reply.usage) }) } as SessionInfo;
}

const runInfo = (run: Json) => ({ ...run, usage: camel(run.usage) }) as RunInfo;
const callerUsage = (used: Json) => ({ ...camel(used), quota: camel(used.quota) }) as CallerUsage;

export const sessions = (reply: Json): SessionInfo[] => reading(() => reply.sessions.map(sessionInfo));

export const activity = (reply: Json): Activity =>
  reading(() => ({
    caller: reply.caller,
    admin: reply.admin,
    sessions: reply.sessions.map(sessionInfo),
    ended: reply.ended.map(sessionInfo),
    runs: reply.runs.map(runInfo),
    results: reply.results.map(runInfo),
    queue: reply.queue,
    callers: reply.callers.map(callerUsage),
    workers: (reply.workers ?? []).map((worker: Json) => ({ ...worker, callers: (worker.callers ?? []).map(callerUsage) })),
  }));
