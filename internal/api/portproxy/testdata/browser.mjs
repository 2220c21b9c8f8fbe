// Opens a link to Vite and one to another sandbox, and does what the first one's page could.
import assert from "node:assert/strict";
import { createRequire } from "node:module";

const { chromium, driver, vite, other, daemon, token, edit } = JSON.parse(process.env.GIVEN);
const browser = await createRequire(driver + "/")("puppeteer-core").launch({
  executablePath: chromium, pipe: true, timeout: 120_000,
  args: [
    "--no-sandbox", "--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
    "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
});
try {
  const [page, second] = [await browser.newPage(), await browser.newPage()];
  for (const tab of [page, second]) tab.setDefaultTimeout(120_000);
  const shows = (words) => page.waitForFunction((w) => globalThis.document.body?.textContent.includes(w), { polling: 20 }, words);

  assert.equal((await second.goto(other.origin)).status(), 401);
  assert.equal((await second.goto(other.url)).status(), 200);
  assert.equal(await second.evaluate(async () => (await fetch("/own", { method: "POST" })).status), 200);
  assert.equal(await second.evaluate(() => globalThis.document.cookie), "mine=1");
  await second.evaluate(() => void (globalThis.document.cookie = "mine=2; Domain=localhost; Path=/"));
  assert.match(await second.evaluate(() => navigator.serviceWorker.register("/worker.js").catch(String)), /403/);

  const connected = new Promise((done) => page.on("console", (said) => said.text().includes("[vite] connected") && done()));
  await page.bringToFront();
  await page.goto(vite.url);
  await shows("before");
  const known = await page.evaluate(() => {
    const { document, location, navigation } = globalThis;
    return JSON.stringify([document.cookie, document.referrer, location.href, navigation.entries().map((e) => e.url), performance.getEntries()]);
  });
  assert.ok(known.includes(vite.origin) && !known.includes(vite.url.split("/").at(-1)) && !known.includes("mine"), known);

  await connected;
  const body = 'document.body.textContent = "after";';
  assert.equal((await fetch(daemon + edit, { method: "PUT", headers: { authorization: `Bearer ${token}` }, body })).status, 200);
  await shows("after");

  const got = await page.evaluate(async (other, daemon) => {
    const ask = (url, options) => fetch(url, { credentials: "include", ...options }).then((reply) => reply.status, () => "refused");
    const socket = new WebSocket(other.replace("http", "ws") + "/stolen");
    const opened = new Promise((done) => Object.assign(socket, { onopen: () => done("open"), onerror: () => done("refused") }));
    await ask(other + "/stolen", { method: "POST", mode: "no-cors" });
    return [await ask("/main.js"), await ask(other + "/stolen"), await opened, await ask(daemon + "/v1/info")];
  }, other.origin, daemon);
  assert.deepEqual(got, [200, "refused", "refused", "refused"]);
  const [led] = await Promise.all([page.waitForNavigation(), page.evaluate((url) => void (globalThis.location.href = url), other.origin + "/stolen")]);
  assert.equal(led.status(), 403);
  const { seen } = await second.evaluate(async () => (await fetch("/seen")).json());
  assert.ok(seen.includes("POST /own") && !seen.join().includes("stolen"), seen.join());
} finally {
  await browser.close();
}
