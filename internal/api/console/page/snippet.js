/* global $, make, bytes, duration, statusPill */
/* exported offerSnippets */

function offerSnippets(api) {
  let running = null;
  $("code").onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !running) $("snippet").requestSubmit();
  };
  $("snippet").onsubmit = async (event) => {
    event.preventDefault();
    if (running) return running.abort();
    running = new AbortController();
    $("run").textContent = "Stop";
    $("verdict").replaceChildren("Running");
    $("output").replaceChildren();
    try {
      const json = { language: $("language").value, code: $("code").value, stdin: $("stdin").value, limits: { keep_bytes: 64 << 10 } };
      showResult(await api.call("POST", "runs", { json, signal: running.signal }));
    } catch (error) {
      $("verdict").replaceChildren(error.name === "AbortError" ? "Stopped" : make("span", "bad", error.message));
    }
    running = null;
    $("run").textContent = "Run";
  };
}

function showResult({ status, exit_code, usage, provider, tier, stdout, stderr, dropped_bytes, hint }) {
  const facts = [`exit ${exit_code}`, `${duration(usage.cpu_ms)} CPU`, bytes(usage.memory_bytes), `${provider} (${tier})`];
  if (dropped_bytes) facts.push(`${bytes(dropped_bytes)} cut from the middle`);
  $("verdict").replaceChildren(statusPill(status), make("small", "", facts.join(" · ")));
  $("output").replaceChildren(stdout, make("span", "bad", stderr), make("span", "dim", hint ?? ""));
}
