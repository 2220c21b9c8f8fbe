/* global byId, element, recorded, reveal */
const { receipt } = recorded.result;
const fromBase64 = (text) => Uint8Array.from(atob(text), (char) => char.charCodeAt(0));
const utf8 = (text) => new TextEncoder().encode(text);
const original = { payload: new TextDecoder().decode(fromBase64(receipt.payload)), code: recorded.code, stdout: recorded.result.stdout };
let edits = 0;

async function sha256(text) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", utf8(text)));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

async function signed(payload) {
  const key = await crypto.subtle.importKey("spki", fromBase64(recorded.key.match(/KEY-----([^-]+)/)[1]), "Ed25519", false, ["verify"]);
  const message = `DSSEv1 ${receipt.payloadType.length} ${receipt.payloadType} ${utf8(payload).length} ${payload}`;
  return crypto.subtle.verify("Ed25519", key, fromBase64(receipt.signatures[0].sig), utf8(message));
}

function recordOf(payload) {
  try {
    return JSON.parse(payload).predicate;
  } catch {
    return undefined;
  }
}

// change shows the first field that is not as it was signed, around the place where it differs.
function change() {
  const id = Object.keys(original).find((id) => byId(id).value !== original[id]);
  if (!id) return [];
  const [was, is] = [original[id], byId(id).value], shorter = Math.min(was.length, is.length);
  let head = 0, tail = 0;
  while (head < shorter && was[head] === is[head]) head++;
  while (head + tail < shorter && was.at(-1 - tail) === is.at(-1 - tail)) tail++;
  const middle = (text) => text.slice(head, text.length - tail).replace(/^(.{16}).+/s, "$1…");
  return [was.slice(Math.max(0, head - 12), head), element("del", {}, middle(was)), element("ins", {}, middle(is)), was.slice(was.length - tail).slice(0, 4)];
}

async function check() {
  const edit = ++edits, payload = byId("payload").value, record = recordOf(payload);
  byId("change").replaceChildren(...change());
  let checks;
  try {
    checks = [
      [await signed(payload), "The key signed exactly these bytes", "The key never signed these bytes"],
      [await sha256(byId("code").value) === record?.request?.code_sha256, "This is the recorded code", "This is not the recorded code"],
      [await sha256(byId("stdout").value) === record?.result?.stdout?.sha256, "This is the recorded output", "This is not the recorded output"],
    ];
  } catch {
    byId("verdict").textContent = "Checking needs a browser with Ed25519, and https or a local file";
    return;
  }
  if (edit !== edits) return;
  const holds = checks.every(([ok]) => ok);
  byId("seal").dataset.tone = holds ? "good" : "bad";
  byId("verdict").textContent = holds ? `Verified, at tier ${record.sandbox.tier}` : "Broken";
  byId("checks").replaceChildren(...checks.map(([ok, yes, no]) => element("li", { className: ok ? "good" : "bad" }, ok ? `✓ ${yes}` : `✗ ${no}`)));
}

function reset() {
  for (const [id, value] of Object.entries(original)) byId(id).value = value;
  check();
}

// forge starts from the true receipt, and replaces some text. Where no keyboard would spring up, it selects the change.
function forge(id, at, length, text) {
  reset();
  if (matchMedia("(min-width: 861px) and (not (pointer: coarse))").matches) byId(id).focus({ preventScroll: true });
  byId(id).setRangeText(text, at, at + length, "select");
  check();
}

const after = (text) => original.payload.indexOf(text) + text.length;
byId("boast").onclick = () => forge("payload", after('"tier":"'), recorded.result.tier.length, "vm");
byId("fudge").onclick = () => forge("stdout", 1, 1, "3");
byId("flip").onclick = () => forge("payload", after('"exit_code":'), 1, "1");
byId("reset").onclick = reset;
byId("key").textContent = recorded.key.trim();
document.querySelector(".controls").onclick = () => check().then(() => reveal(byId("seal")));
document.addEventListener("input", check);
addEventListener("pageshow", check); // the verdict is always about what the fields hold, whatever Back has put there
reset();
