/* global chart, ink, paint, scenes */
/* exported mountReplay */

// element makes a node. Its children are nodes or plain text, never markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function decodeRuns(results) {
  const { observed, hidden, actions } = results[0].layout;
  const columns = [observed, hidden, actions].flatMap((group, i) => (group ?? []).map((c) => ({ ...c, hidden: i === 1 })));
  const runs = results.map((result, i) => {
    const bytes = Uint8Array.from(atob(result.trajectory_base64 ?? ""), (char) => char.charCodeAt(0));
    const view = new DataView(bytes.buffer);
    const at = (tick, column) => (tick < result.ticks && column < columns.length ? view.getFloat64(8 * (tick * columns.length + column), true) : NaN);
    return { ...result, bytes, at, columns, color: ink.runs[i] };
  });
  columns.forEach((column, i) => {
    let low = Infinity, high = -Infinity;
    for (const run of runs) {
      // What follows a failure may be huge, and would flatten all that led to it.
      for (let tick = 0; tick < Math.min(run.ticks, 1.05 * (run.failed_at_tick ?? Infinity) + 10); tick++) {
        low = Math.min(low, run.at(tick, i));
        high = Math.max(high, run.at(tick, i));
      }
    }
    Object.assign(column, low < high ? { low, high } : low === high ? { low: low - 1, high: high + 1 } : { low: 0, high: 1 });
  });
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

async function checkFingerprint(run, hash, verdict) {
  if (!crypto.subtle) {
    verdict.textContent = "not recomputed: browsers hash only on https, localhost and files";
    return;
  }
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", run.bytes));
  hash.textContent = Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
  const same = hash.textContent === run.fingerprint;
  verdict.classList.add(same ? "good" : "bad");
  verdict.textContent = same ? `✓ recomputed in this browser from ${run.ticks} ticks` : `✗ the result claims ${run.fingerprint}`;
}

function runCard(run, canvas) {
  const hash = element("dd", { className: "fingerprint" }), verdict = element("dd", { className: "check" });
  checkFingerprint(run, hash, verdict);
  const outcome = run.passed ? "passed" : `failed at ${run.failed_at_s} s`;
  const card = element("section", { className: "card run" },
    element("header", {}, element("h2", {}, run.title), element("span", { className: `pill ${run.passed ? "good" : "bad"}` }, outcome)),
    canvas,
    element("p", {}, run.passed ? `Passed after ${run.ticks} ticks.` : `Tick ${run.failed_at_tick}: ${run.message}.`),
    element("dl", {},
      element("dt", {}, "tier"), element("dd", {}, `${run.tier} (${run.provider})`),
      element("dt", {}, "SHA-256"), hash, element("dt"), verdict));
  card.style.setProperty("--own", run.color);
  return card;
}

// mountReplay fills root with a player for one or two results of an exam.
function mountReplay(root, results) {
  const runs = decodeRuns(results), { tick_ms: tickMS, scene } = runs[0].layout;
  const ticks = Math.max(1, ...runs.map((run) => run.ticks));
  const play = element("button", { className: "play" }, "Play");
  const scrubber = element("input", { type: "range", min: 0, max: ticks - 1, value: 0, ariaLabel: "Tick" });
  const pace = element("select", { ariaLabel: "Speed" }, ...[0.25, 1, 4, 20].map((n) => new Option(`${n}×`, n, n === 1, n === 1)));
  const clock = element("output", { ariaLive: "off" });
  const transport = element("div", { className: "card transport" }, play, scrubber, clock, pace);
  const cards = element("div", { className: "runs" }), charts = element("div", { className: "charts" });
  const painters = [];
  let position = 0, frame = 0;

  function show(to) {
    position = Math.max(0, Math.min(ticks - 1, to));
    const tick = Math.floor(position);
    scrubber.value = tick;
    clock.value = `${((tick * tickMS) / 1000).toFixed(2)} s · tick ${tick}`;
    for (const painter of painters) painter(tick);
  }

  function seek(to) {
    cancelAnimationFrame(frame);
    frame = 0;
    play.textContent = "Play";
    show(to);
  }

  function start() {
    let before;
    const advance = (now) => {
      show(position + (Math.min(100, now - (before ?? now)) * pace.value) / tickMS);
      before = now;
      if (position < ticks - 1 && root.contains(play)) frame = requestAnimationFrame(advance);
      else seek(position);
    };
    if (position >= ticks - 1) position = 0;
    play.textContent = "Pause";
    frame = requestAnimationFrame(advance);
  }

  for (const run of runs) {
    const canvas = element("canvas", { role: "img", ariaLabel: `Animation of ${run.title}` });
    cards.append(runCard(run, canvas));
    if (run.ticks) painters.push((tick) => paint(canvas, (c, w, h) => scenes(scene)(c, w, h, run, Math.min(tick, run.ticks - 1))));
    else canvas.remove();
  }
  runs[0].columns.forEach(({ name, unit, hidden }, i) => {
    const canvas = element("canvas", { role: "img", ariaLabel: `Chart of ${name}` });
    const readings = runs.map((run) => element("span", { style: `color: ${run.color}` }));
    const title = `${name}${unit ? ` (${unit})` : ""}${hidden ? ", hidden" : ""}`;
    charts.append(element("figure", { className: "card" }, element("figcaption", {}, element("b", {}, title), ...readings), canvas));
    painters.push(chart(canvas, runs, i, ticks, seek), (tick) => runs.forEach((run, r) => {
      readings[r].textContent = tick < run.ticks ? run.at(tick, i).toPrecision(3) : "–";
    }));
  });
  if (runs.length === 2) {
    const difference = firstDifference(...runs);
    const words = difference
      ? [`The runs first differ at tick ${difference.tick}: ${difference.what}.`, element("button", { onclick: () => seek(difference.tick) }, "Go there")]
      : ["The runs are the same, bit for bit."];
    transport.append(element("p", { className: "difference" }, ...words));
  }

  play.onclick = () => (frame ? seek(position) : start());
  scrubber.oninput = () => seek(scrubber.valueAsNumber);
  root.classList.add("replay");
  root.replaceChildren(cards, transport, charts);
  new ResizeObserver(() => show(position)).observe(cards);
  if (!matchMedia("(prefers-reduced-motion: reduce)").matches) start();
}
