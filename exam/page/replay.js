/* global chart, decodeRuns, doubts, firstDifference, onPointing, paint, reading, sceneOf, seconds */
/* exported mountReplay, reveal */

// element makes a node. Its children are nodes or plain text, never markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// reveal scrolls no further than it takes to show what a control has changed.
function reveal(node) {
  node.scrollIntoView({ block: "nearest" });
}

async function checkFingerprint(run, hash, verdict, outcome) {
  if (!crypto.subtle) {
    verdict.textContent = "not recomputed: browsers hash only on https, localhost and files";
    return;
  }
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", run.bytes));
  hash.textContent = Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
  const same = hash.textContent === run.fingerprint;
  verdict.classList.add(same ? "good" : "bad");
  verdict.textContent = same ? `✓ recomputed in this browser from ${run.ticks} ticks` : `✗ the result claims ${run.fingerprint}`;
  if (!same) Object.assign(outcome, { className: "pill bad", textContent: "edited" });
}

// runCards returns the card with a run's scene, and the one with its facts.
function runCards(run, canvas, seek) {
  const words = run.passed ? "passed" : `failed at ${seconds(run.failed_at_tick, run.layout.tick_ms)}`;
  const className = `pill ${run.unverified ? "doubt" : run.passed ? "good" : "bad"}`, text = run.unverified ? `unverified: ${words}` : words;
  const outcome = run.passed ? element("span", { className }, text)
    : element("button", { className, title: "Go to the failure", onclick: () => seek(run.failed_at_tick) }, text);
  const hash = element("dd", { className: "fingerprint" }), verdict = element("dd", { className: "check" });
  checkFingerprint(run, hash, verdict, outcome);
  const cards = [
    element("section", { className: "card run" },
      element("header", {}, element("h2", {}, run.title), outcome),
      ...(run.ticks ? [canvas] : []),
      element("p", {}, run.passed ? `${run.unverified ? "It claims a pass" : "Passed"} after ${run.ticks} ticks.` : `Tick ${run.failed_at_tick}: ${run.message}.`)),
    element("dl", { className: "card" },
      element("dt", {}, "run"), element("dd", { className: "own" }, run.title),
      element("dt", {}, "tier"), element("dd", {}, `${run.tier} (${run.provider})`),
      element("dt", {}, "SHA-256"), hash, element("dt"), verdict),
  ];
  for (const card of cards) card.style.setProperty("--own", run.color);
  return cards;
}

function failureMark(run, last, seek) {
  const title = `${run.title} fails at tick ${run.failed_at_tick}`;
  const mark = element("button", { className: "mark", title, ariaLabel: title, onclick: () => seek(run.failed_at_tick) }, "✕");
  mark.style.setProperty("--own", run.color);
  mark.style.setProperty("--at", run.failed_at_tick / Math.max(1, last));
  return mark;
}

// chartCard returns a column's chart with its readings, and what shows a tick on it.
function chartCard(runs, index, last, seek) {
  const column = runs[0].columns[index], { name, unit, hidden } = column;
  const canvas = element("canvas", { role: "img", ariaLabel: `Chart of ${name}` });
  const readings = runs.map((run) => element("span", { style: `color: ${run.color}` }));
  const title = `${name}${unit ? ` (${unit})` : ""}${hidden ? ", hidden" : ""}`;
  const plot = chart(canvas, runs, index, last, seek);
  return [element("figure", { className: "card" }, element("figcaption", {}, element("b", {}, title), ...readings), canvas), (tick) => {
    plot(tick);
    runs.forEach((run, i) => {
      readings[i].textContent = tick < run.ticks ? reading(run.at(tick, index), column)
        : run.ticks ? `last ${reading(run.at(run.ticks - 1, index), column)}` : "–";
    });
  }];
}

function differenceCard(runs, go) {
  const difference = firstDifference(...runs);
  const words = difference
    ? [`The runs first differ at tick ${difference.tick}: ${difference.what}. `, element("button", { onclick: () => go(difference.tick) }, "Go there")]
    : ["The runs are the same, bit for bit."];
  return element("p", { className: "card difference" }, ...words);
}

// mountReplay fills root with a player for one or two results of an exam.
function mountReplay(root, results) {
  const runs = decodeRuns(results), { tick_ms: tickMS } = runs[0].layout, scene = sceneOf(runs[0]);
  const last = Math.max(...runs.map((run) => run.last));
  const play = element("button", { className: "play" }, "Play");
  // Without autocomplete, Back would restore these controls and not what they show.
  const scrubber = element("input", { type: "range", min: 0, max: last, value: 0, ariaLabel: "Tick", autocomplete: "off" });
  const pace = element("select", { ariaLabel: "Speed", autocomplete: "off" }, ...[0.25, 1, 4, 20].map((n) => new Option(`${n}×`, n, n === 1, n === 1)));
  const clock = element("output", { ariaLive: "off" });
  const cards = element("div", { className: "runs" }), facts = element("div", { className: "facts" }), charts = element("div", { className: "charts" });
  const painters = [];
  let position = 0, frame = 0;

  function show(to) {
    position = Math.max(0, Math.min(last, to));
    const tick = Math.floor(position);
    scrubber.value = tick;
    clock.value = `${seconds(tick, tickMS)} · tick ${tick}`;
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
      if (position < last && root.contains(play)) frame = requestAnimationFrame(advance);
      else seek(position);
    };
    if (position >= last) position = 0;
    play.textContent = "Pause";
    frame = requestAnimationFrame(advance);
  }

  // The transport stays in view over the scenes and the charts. Unless a chart is, using it brings the scenes.
  function revealResult() {
    const { top, bottom } = charts.getBoundingClientRect();
    if (Math.min(innerHeight, bottom) - Math.max(transport.getBoundingClientRect().bottom, top) < 80) reveal(cards);
  }

  function go(tick, card) {
    seek(tick);
    reveal(card);
  }

  const track = element("div", { className: "track" }, scrubber);
  const transport = element("div", { className: "card transport", onchange: revealResult }, play, track, clock, pace);
  for (const run of runs) {
    const canvas = element("canvas", { role: "img", ariaLabel: `Animation of ${run.title}` });
    const [card, fact] = runCards(run, canvas, (tick) => go(tick, card));
    canvas.style.minHeight = `${scene.height}px`;
    cards.append(card);
    facts.append(fact);
    if (!run.passed) track.append(failureMark(run, last, (tick) => go(tick, card)));
    if (run.ticks) painters.push((tick) => paint(canvas, (c, w, h) => scene.draw(c, w, h, run, tick)));
  }
  runs[0].columns.forEach((_, i) => {
    const [card, painter] = chartCard(runs, i, last, seek);
    charts.append(card);
    painters.push(painter);
  });

  play.onclick = () => {
    if (frame) seek(position);
    else start();
    revealResult();
  };
  scrubber.oninput = () => seek(scrubber.valueAsNumber);
  onPointing(track, (x) => seek(Math.round(((x - 8) / (track.clientWidth - 16)) * last)));
  track.addEventListener("pointerup", (event) => event.target === track && revealResult());
  root.classList.add("replay");
  root.replaceChildren(
    ...doubts(runs).map((words) => element("p", { className: "card doubt", role: "note" }, words)),
    transport, cards, ...(runs.length === 2 ? [differenceCard(runs, (tick) => go(tick, cards))] : []), charts, facts);
  show(0);
  new ResizeObserver(() => cards.isConnected && show(position)).observe(cards);
  if (!matchMedia("(prefers-reduced-motion: reduce)").matches) start();
}
