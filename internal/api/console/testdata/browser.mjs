// Uses the console at a phone's width, by keyboard alone. With SCREENSHOTS set to a folder, it also takes pictures.
import assert from "node:assert/strict";
import { createRequire } from "node:module";

const { chromium, driver, url, admin, token, burner, idler, markup, link } = JSON.parse(process.env.GIVEN);
const browser = await createRequire(driver + "/")("puppeteer-core").launch({
  executablePath: chromium, pipe: true, timeout: 120_000,
  args: [
    "--no-sandbox", "--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
    "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
});
const phone = { width: 360, height: 740 };
const page = await browser.newPage(), { keyboard } = page, faults = [];
page.setDefaultTimeout(90_000);
page.on("pageerror", (error) => faults.push(error));
page.on("console", (said) => /Content Security Policy|Trusted/.test(said.text()) && faults.push(said.text()));
page.on("request", (request) => request.url().startsWith(url + "/") || request.url().startsWith("data:") || faults.push(request.url()));

const textOf = (selector) => page.$eval(selector, (element) => element.textContent);
const shows = (selector, words) => page.waitForFunction((s, w) => document.querySelector(s)?.textContent.includes(w), { polling: 50 }, selector, words);
const fits = async () => assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "the page scrolls sideways");
async function tabTo(selector, backwards = false) {
  for (let presses = 0; !(await page.evaluate((s) => document.activeElement.matches(s), selector)); presses++) {
    assert.ok(presses < 40, `Tab does not reach ${selector}`);
    await (backwards ? chord("Shift", "Tab") : keyboard.press("Tab"));
  }
}
async function chord(modifier, key) {
  await keyboard.down(modifier);
  await keyboard.press(key);
  await keyboard.up(modifier);
}
async function signIn(secret) {
  await tabTo("#token");
  await keyboard.sendCharacter(secret);
  await keyboard.press("Enter");
}
async function photograph(name) {
  if (!process.env.SCREENSHOTS) return;
  for (const [size, viewport] of [["desk", { width: 1280, height: 800 }], ["phone", phone]]) {
    for (const value of ["light", "dark"]) {
      await page.setViewport(viewport);
      await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value }]);
      await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${size}-${value}.png`, fullPage: true });
    }
  }
}

try {
  await page.setViewport(phone);
  await page.goto(url + "/console");
  await signIn("wrong");
  await shows("#refusal", "unknown or revoked");
  await photograph("sign-in");

  // The admin finds the session that burns CPU, which is not the oldest, and ends it.
  await signIn(admin);
  await shows("#providers", "native");
  await shows("#live tbody tr", burner);
  assert.ok((await textOf("#live")).includes(markup + "\\u{202e}"));
  await fits();
  await tabTo("#live .end");
  await keyboard.press("Enter");
  await shows("#confirm[open]", burner);
  await keyboard.press("Escape");
  await page.waitForSelector("#confirm:not([open])");
  await keyboard.press("Enter");
  await photograph("confirm");
  await tabTo("#end");
  await keyboard.press("Enter");
  await shows("#ended", 'the admin "ops" ended it');
  assert.ok(!(await textOf("#live")).includes(burner) && (await textOf("#live")).includes(idler));

  // A sandbox's page finds no token, and cannot hold or frame the console.
  assert.deepEqual(await page.evaluate(() => [document.cookie, localStorage.length, sessionStorage.length, document.getElementById("token").value, location.search + location.hash]), ["", 0, 0, "", ""]);
  assert.deepEqual(await browser.cookies(), []);
  const hostile = await browser.newPage();
  assert.equal((await hostile.goto(link)).status(), 200);
  await hostile.evaluate(async (url) => {
    for (const src of [url + "/healthz", url + "/console"]) {
      await new Promise((onload) => document.body.append(Object.assign(document.createElement("iframe"), { src, onload })));
    }
  }, url);
  const framed = await Promise.all(hostile.frames().slice(1).map((frame) => frame.evaluate(() => location.pathname).catch(() => "")));
  assert.ok(framed.includes("/healthz") && !framed.includes("/console"), framed.join());
  await hostile.evaluate((url) => void (globalThis.opened = open(url + "/console")), url);
  await hostile.waitForFunction(() => globalThis.opened.closed, { polling: 50 });
  await page.bringToFront();

  // A caller runs a snippet and opens a terminal.
  await tabTo("#sign-out", true);
  await Promise.all([page.waitForNavigation(), keyboard.press("Enter")]);
  await signIn(token);
  await shows("#language", "python");
  assert.equal(await textOf("#role"), "caller");
  await tabTo("#code");
  await keyboard.sendCharacter(`print(${JSON.stringify(markup)}, 6 * 7)`);
  await chord("Control", "Enter");
  await shows("#output", markup + " 42");

  await tabTo("#terminal-toggle");
  await keyboard.press("Enter");
  await shows("#terminal-state", "in ");
  const session = (await textOf("#terminal-state")).slice(3);
  await keyboard.type("echo $((6*7))x");
  await keyboard.press("Backspace");
  await keyboard.type("y; cat\n");
  await shows("#lines", "42y");
  await chord("Control", "d");
  await keyboard.sendCharacter(`printf '\\e[1;32m%s%s\\e[0m 门\\n' '${markup.slice(0, 9)}' '${markup.slice(9)}'; stty size\n`);
  await shows("#lines", markup + " 门");
  await page.waitForFunction(() => /24 [34]\d/.test(document.getElementById("lines").textContent));
  await fits();
  await photograph("terminal");
  await chord("Shift", "Tab");
  await keyboard.press("Enter");
  await shows("#ended", session);

  assert.equal(await page.$("img"), null);
  assert.deepEqual(faults, []);
  assert.match(await page.evaluate(() => Promise.resolve().then(() => (document.body.innerHTML = "<b>")).catch(String)), /TrustedHTML/);
} catch (error) {
  console.log(faults, await page.evaluate(() => document.body.innerText));
  throw error;
} finally {
  await browser.close();
}
