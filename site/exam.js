/* global byId, choices, element, mountReplay, recorded */
const chosen = choices("exam", "radio", Object.keys(recorded), ["cartpole"], show, ".run");

function show() {
  const runs = recorded[chosen()[0]];
  mountReplay(byId("replay"), runs);
  byId("sources").replaceChildren(...runs.map((run) => element("section", { className: "card" }, element("h3", {}, run.title), element("pre", {}, run.code))));
}

show();
