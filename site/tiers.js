/* global byId, choices, element, recorded, transcript */
const walls = [...document.querySelectorAll("[data-tier]")];
const tiers = walls.map((wall) => wall.dataset.tier);
const names = tiers.flatMap((tier) => Object.keys(recorded.providers).filter((name) => recorded.providers[name].tier === tier));
const floor = choices("floor", "radio", tiers, ["container"], show, "#outcome");
const providers = choices("providers", "checkbox", names, names, show, "#outcome");

function show(event) {
  if (providers().length === 0) event.target.checked = true; // a host has at least one
  const run = recorded.runs[`${providers()} ${floor()}`];
  walls.forEach((wall, i) => {
    const name = providers().find((name) => recorded.providers[name].tier === tiers[i]);
    const [state, words] = i < tiers.indexOf(floor()[0]) ? ["below", "below the floor"]
      : !name ? ["absent", "not on this host"]
      : name === run.provider ? ["chosen", `✓ ran here, on ${name}`]
      : ["spare", `${name} was not needed`];
    wall.dataset.state = state;
    wall.querySelector("b").textContent = words;
  });
  const outcome = run.provider ? `✓ It ran on ${run.provider}, at tier ${recorded.providers[run.provider].tier}.` : `✗ Nothing ran: no provider here reaches ${floor()}.`;
  Object.assign(byId("outcome"), { textContent: outcome, className: run.provider ? "good" : "bad" });
  byId("terminal").replaceChildren(...transcript(run));
  const evidence = Object.entries(recorded.providers[run.provider]?.evidence ?? { none: "No sandbox was started for this code." });
  byId("evidence").replaceChildren(...evidence.flatMap(([name, fact]) => [element("dt", {}, name), element("dd", {}, fact)]));
}

show();
