/* global ink */
/* exported decodeRuns, firstDifference, doubts */

// rangeOf leaves out most of what follows a failure, which may be huge and would flatten all that led to it.
function rangeOf(runs, column) {
  let low = Infinity, high = -Infinity;
  for (const run of runs) {
    for (let tick = 0; tick < Math.min(run.ticks, 1.05 * (run.failed_at_tick ?? Infinity) + 10); tick++) {
      low = Math.min(low, run.at(tick, column));
      high = Math.max(high, run.at(tick, column));
    }
  }
  if (low !== high) return low < high ? { low, high } : { low: 0, high: 1 };
  const room = Math.abs(low) / 10 || 1;
  return { low: Math.max(-Number.MAX_VALUE, low - room), high: Math.min(Number.MAX_VALUE, high + room) };
}

function decodeRuns(results) {
  const { observed, hidden, actions } = results[0].layout;
  const columns = [observed, hidden, actions].flatMap((group, i) => (group ?? []).map((c) => ({ ...c, hidden: i === 1 })));
  const runs = results.map((result, i) => {
    const bytes = Uint8Array.from(atob(result.trajectory_base64 ?? ""), (char) => char.charCodeAt(0));
    const view = new DataView(bytes.buffer);
    const at = (tick, column) => (tick < result.ticks && column < columns.length ? view.getFloat64(8 * (tick * columns.length + column), true) : NaN);
    // A failure that ends the episode comes one tick after the last row.
    return { ...result, bytes, at, columns, color: ink.runs[i], last: Math.max(result.ticks - 1, result.failed_at_tick ?? 0) };
  });
  columns.forEach((column, i) => Object.assign(column, rangeOf(runs, i)));
  return runs;
}

// firstDifference compares bits, as the fingerprint does. It returns null for equal trajectories.
function firstDifference(a, b) {
  const common = Math.min(a.bytes.length, b.bytes.length), width = a.columns.length;
  let byte = 0;
  while (byte < common && a.bytes[byte] === b.bytes[byte]) byte++;
  if (byte === a.bytes.length && byte === b.bytes.length) return null;
  const tick = Math.floor(byte / 8 / width), column = Math.floor(byte / 8) % width;
  if (byte === common) return { tick, what: "one of them has ended" };
  return { tick, what: `${a.columns[column].name} is ${a.at(tick, column)} against ${b.at(tick, column)}` };
}

// doubts lists what a reader should know before believing the runs, or comparing them.
function doubts(runs) {
  return [
    ...runs.map((run) => run.unverified && `No trusted key signed ${run.title}, so its outcome is only a claim.`),
    runs.at(-1).other_seed && "These runs do not share a seed, so they may have met different scenarios.",
    runs.at(-1).simulator_sha256 !== runs[0].simulator_sha256 && "These runs were made by different builds of the simulator, whose worlds may differ.",
  ].filter(Boolean);
}
