/* global $, make, setText, visible, bytes, duration, timeOfDay, statusPill, fillTable, Chart, sessionPath */
/* exported ActivityView, showProviders */

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const percent = (cores) => `${Math.round(cores * 100)}%`;
const whose = ({ caller, owner }) => (owner ? [caller, make("small", "", visible(owner).replace(/^(.{80}).+/u, "$1…"))] : [caller]);

// A Gauge is a figure with its history.
class Gauge {
  constructor(least) {
    this.chart = new Chart(least);
    this.figure = make("span");
    this.element = make("div", "gauge", this.figure, this.chart.element);
  }

  show(sample, text) {
    this.chart.add(sample);
    setText(this.figure, text);
  }
}

// A LiveRow is a session, or a run in a sandbox of its own. It lasts as long as they do, so it keeps the focus.
class LiveRow {
  cores = 0;
  #cpu = new Gauge(1);
  #memory = new Gauge(64 << 20);
  #state = make("span", "pill");
  #age = make("td");
  #last = null;

  constructor(item, kind, actions) {
    Object.assign(this, { item, kind });
    const buttons = actions.map(([label, className, act]) =>
      Object.assign(make("button", className, label), { ariaLabel: `${label}: ${kind} ${item.id} of ${item.caller}`, onclick: () => act(this) }));
    const [cpu, memory] = [this.#cpu, this.#memory].map((gauge) => make("td", "", gauge.element));
    [cpu.dataset.label, memory.dataset.label, this.#age.dataset.label] = ["CPU", "Memory", "Age"];
    const about = [kind, item.language, item.image && visible(item.image), item.tier].filter(Boolean).join(" · ");
    this.element = make("tr", "", make("td", "text", make("code", "", item.id), make("small", "", about)), make("td", "text", ...whose(item)),
      make("td", "", this.#state), cpu, memory, this.#age, make("td", "", ...buttons));
  }

  update(item, now) {
    const { usage, state = "running" } = (this.item = item), last = this.#last, measured = usage && last;
    this.cores = measured ? Math.max(0, usage.cpu_ms - last.cpu) / Math.max(1, now - last.at) : 0;
    this.#last = usage && { cpu: usage.cpu_ms, at: now };
    this.#cpu.show(this.cores, measured ? percent(this.cores) : "–");
    this.#cpu.element.classList.toggle("hot", this.cores >= 0.5);
    this.#memory.show(usage?.memory_bytes ?? 0, usage ? bytes(usage.memory_bytes) : "–");
    this.#state.className = `pill ${state === "running" ? "good" : "dim"}`;
    setText(this.#state, item.reason ? `${state}: ${item.reason}` : state);
    setText(this.#age, duration(Date.now() - Date.parse(item.opened ?? item.started)));
  }

  // load is coarse, so that rows which are about as busy stay in place.
  get load() {
    return Math.round(2 * Math.log2(1 + 100 * sum(this.#cpu.chart.samples.slice(-5))));
  }
}

// An ActivityView shows each report of GET /v1/activity.
class ActivityView {
  #api;
  #openTerminal;
  #rows = new Map();
  #tiles;
  #spent = null;

  constructor(api, openTerminal) {
    [this.#api, this.#openTerminal] = [api, openTerminal];
    this.#tiles = [["Sessions", 4], ["CPU", 1], ["Memory", 256 << 20], ["Queue", 4]].map(([title, least]) => {
      const chart = new Chart(least), figure = make("strong"), note = make("small");
      $("tiles").append(make("div", "card", make("h2", "", title), figure, note, chart.element));
      return (sample, text, words) => {
        chart.add(sample);
        setText(figure, text);
        setText(note, words);
      };
    });
    $("filter").oninput = () => this.#arrange();
    $("keep").onclick = () => $("confirm").close();
  }

  show(activity) {
    const now = performance.now();
    this.#showLive(activity, now);
    this.#showTotals(activity, now);
    fillTable($("results"), activity.results, "Nothing has run yet.", [
      ["Time", "dim", (r) => timeOfDay(r.ended)], ["Caller", "text", whose], ["Language", "", (r) => r.language ?? "command"],
      ["Status", "", (r) => statusPill(r.status ?? r.error)],
      ["CPU", "number minor", (r) => duration(r.usage.cpu_ms)], ["Memory", "number minor", (r) => bytes(r.usage.memory_bytes)],
    ]);
    fillTable($("ended"), activity.ended, "No session has ended yet.", [
      ["Time", "dim", (s) => timeOfDay(s.ended)], ["Session", "text", (s) => [make("code", "", s.id), make("small", "", s.caller)]],
      ["Reason", "text", (s) => [s.reason, make("small", "", visible(s.detail ?? ""))]],
    ]);
    fillTable($("callers"), activity.callers, "No caller has used anything yet.", [
      ["Caller", "text", (c) => c.caller], ["Runs", "number", (c) => c.runs.toLocaleString()], ["Sessions", "number minor", (c) => c.sessions.toLocaleString()],
      ["CPU", "number", (c) => duration(c.cpu_ms)], ["Traffic", "number minor", (c) => bytes(c.traffic_bytes)], ["Memory now", "number", (c) => bytes(c.resident_bytes)],
    ]);
    if (!activity.workers) return;
    fillTable($("workers"), activity.workers.map(({ id, queue, error }) => ({ id, queue, error })), "", [
      ["Worker", "", (w) => make("code", "", w.id)],
      ["Places", "text", (w) => (w.error ? make("span", "bad", w.error) : `${w.queue.running} of ${w.queue.capacity} taken`)],
    ]);
  }

  #showTotals({ sessions, runs, callers, queue }, now) {
    const [count, cpu, memory, places] = this.#tiles, paused = sessions.filter((s) => s.state === "paused").length;
    const spent = sum(callers.map((c) => c.cpu_ms)), resident = sum(callers.map((c) => c.resident_bytes)), last = this.#spent;
    // The callers' totals have the runs that came and went between two reports, and the rows are the fresher.
    const cores = Math.max(sum([...this.#rows.values()].map((row) => row.cores)), last ? (spent - last.spent) / Math.max(1, now - last.at) : 0);
    this.#spent = { spent, at: now };
    count(sessions.length - paused, String(sessions.length - paused), `${paused} paused · ${runs.length} ${runs.length === 1 ? "run" : "runs"}`);
    cpu(cores, last ? percent(cores) : "–", "100% is one core");
    memory(resident, bytes(resident), `of ${bytes(sum(callers.map((c) => c.memory_bytes)))} in limits`);
    places(queue.running + queue.waiting, `${queue.waiting} waiting`, `${queue.running} of ${queue.capacity} places taken`);
  }

  #showLive({ sessions, runs, caller }, now) {
    const gone = new Set(this.#rows.keys());
    for (const [kind, items] of [["session", sessions], ["run", runs]]) {
      for (const item of items) {
        if (!gone.delete(item.id)) {
          const actions = [["End", "end", (row) => this.#confirm(row)]];
          if (kind === "session" && item.caller === caller) actions.unshift(["Terminal", "", (row) => this.#openTerminal(row.item)]);
          this.#rows.set(item.id, new LiveRow(item, kind, actions));
        }
        this.#rows.get(item.id).update(item, now);
      }
    }
    for (const id of gone) {
      const { element } = this.#rows.get(id);
      if (element.contains(document.activeElement)) $("live-title").focus({ preventScroll: true });
      element.remove();
      this.#rows.delete(id);
    }
    this.#arrange();
  }

  // arrange leaves the order alone while the pointer or the focus is among the rows.
  #arrange() {
    const body = $("live").tBodies[0], wanted = $("filter").value.trim().toLowerCase();
    const held = $("confirm").open || body.querySelector(":focus-visible") || (body.matches(":hover") && matchMedia("(hover: hover)").matches);
    const rows = [...this.#rows.values()].sort((a, b) => b.load - a.load);
    rows.forEach(({ element, item }, i) => {
      element.hidden = ![item.id, item.caller, item.owner ?? ""].some((text) => text.toLowerCase().includes(wanted));
      if (held ? !element.isConnected : body.children[i] !== element) body.insertBefore(element, held ? null : (body.children[i] ?? null));
    });
    $("live").hidden = rows.every((row) => row.element.hidden);
    setText($("none-live"), !$("live").hidden ? "" : rows.length ? "Nothing matches." : "No session or run is going on.");
  }

  #confirm({ item, kind }) {
    $("confirm-title").textContent = `End this ${kind} of ${item.caller}?`;
    const loss = kind === "session" ? "loses its processes, variables and files." : "is stopped, and its caller gets an error.";
    $("confirm-text").replaceChildren(make("code", "", item.id), ` ${loss} This cannot be undone.`);
    $("end").onclick = async () => {
      $("confirm").close();
      $("live-title").focus({ preventScroll: true });
      try {
        await this.#api.call("DELETE", kind === "session" ? sessionPath(item.id) : `runs/${encodeURIComponent(item.id)}`, { owner: item.owner });
        $("notice").replaceChildren(make("span", "good", `Ended ${item.id}.`));
      } catch (error) {
        $("notice").replaceChildren(make("span", "bad", `Could not end ${item.id}: ${error.message}`));
      }
    };
    $("confirm").showModal();
  }
}

let shownProviders = "";

function showProviders({ version, providers, languages }) {
  const state = JSON.stringify([providers, languages]), chosen = $("language").value || "python";
  if (state === shownProviders) return;
  shownProviders = state;
  $("version").textContent = `brig ${version}`;
  $("language").replaceChildren(...languages.map((name) => new Option(name, name, false, name === chosen)));
  $("providers").replaceChildren(...providers.map((p) => {
    const limits = Object.entries(p.enforced).map(([limit, means]) => `${limit}: ${means}`).join(" · ");
    const facts = [...Object.entries(p.evidence), ["limits", limits], ["languages", p.languages.join(", ")]];
    const list = make("dl", "", ...facts.flatMap(([name, value]) => [make("dt", "", name), make("dd", "", value)]));
    return Object.assign(make("details", "", make("summary", "", make("strong", "", p.name), make("span", "pill", p.tier)), list), { open: providers.length === 1 });
  }));
  if (!providers.length) $("providers").append(make("p", "empty", "No provider is ready, so nothing can run."));
}
