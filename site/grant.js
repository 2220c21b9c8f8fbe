/* global byId, choices, element, recorded */
const titles = recorded.attempts.map((attempt) => attempt.title);
const chosen = choices("attempt", "radio", titles, [titles[0]], show, "#outcome");

function show() {
  const { code, stdout, call, arrived } = recorded.attempts[titles.indexOf(chosen()[0])];
  const tone = call.refused ? "bad" : "good";
  const put = (id, textContent, className = "") => Object.assign(byId(id), { textContent, className });
  put("outcome", !call.refused ? "✓ Allowed: the broker adds the key, and your API answers."
    : arrived ? "✗ Reply withheld: it holds the key, so the code never gets it." : "✗ Refused: your API sees nothing.", tone);
  put("code", code);
  put("stdout", stdout, tone);
  put("decision", !call.refused ? "allowed" : arrived ? "reply withheld" : "refused", `pill ${tone}`);
  put("inward", "⇄", tone);
  put("outward", !arrived ? "✕" : call.refused ? "→" : "⇄", tone);
  put("arrived", arrived || "Nothing at all.", arrived ? "" : "fine");
  put("call", JSON.stringify(call, null, 1));
  byId("broker").dataset.tone = tone;
  const lines = recorded.config.trim().split("\n").map((line) => element(call.route && line.includes(`${call.route}"`) ? "mark" : "span", {}, `${line}\n`));
  byId("config").replaceChildren(...lines);
}

show();
