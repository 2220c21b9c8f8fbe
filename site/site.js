/* global element, reveal */
/* exported byId, choices, transcript */
const byId = (id) => document.getElementById(id);

// choices fills a fieldset with inputs, and returns what lists the values that are chosen. After a change it
// reveals the element that result selects. Without autocomplete, Back would restore the inputs and not what they show.
function choices(id, type, values, chosen, changed, result) {
  const onchange = (event) => {
    changed(event);
    reveal(document.querySelector(result));
  };
  const inputs = values.map((value) => element("input", { type, name: id, value, checked: chosen.includes(value), autocomplete: "off", onchange }));
  byId(id).append(...inputs.map((input) => element("label", {}, input, input.value)));
  return () => inputs.filter((input) => input.checked).map((input) => input.value);
}

// transcript shows a recorded command as a terminal did.
function transcript({ args, stdout, stderr }) {
  const command = args.map((word) => (word.includes(" ") ? `'${word}'` : word)).join(" ").replace(" -l ", " \\\n    -l ");
  return [element("span", { className: "command" }, `$ brig ${command}\n`), stdout, element("span", { className: stdout ? "good" : "bad" }, stderr)];
}
