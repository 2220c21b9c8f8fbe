import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const repo = resolve(import.meta.dirname, "../..");
const work = mkdtempSync(join(tmpdir(), "brig-pages-"));
const staysUp = "63cfd676924a3896127d60c97333677f3b3c804dd764dba001121f6c234a937f";
const falls = "060d98e8140c03800347c4c947c07b2ab0011c3e6017e9a84529793afbbb53b9";
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"],
});

after(async () => {
  await browser.close();
  rmSync(work, { recursive: true });
});

// visit fails on any error in the page, on any request for what is not a file, and on overflow at a phone's width.
async function visit(path, use, reducedMotion = "reduce") {
  const page = await browser.newPage({ offline: true, viewport: { width: 1240, height: 800 }, reducedMotion });
  const problems = [];
  page.setDefaultTimeout(120_000);
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => problems.push(message.text()));
  page.on("request", (request) => /^(file|data):/.test(request.url()) || problems.push(request.url()));
  await page.goto(pathToFileURL(resolve(repo, path)).href);
  await use(page);
  await page.setViewportSize({ width: 380, height: 800 });
  assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 380);
  assert.deepEqual(problems, []);
  await page.close();
}

const choose = (page, label) => page.locator("label").getByText(label, { exact: true }).click();
const shoot = (page, name) => process.env.SCREENSHOTS && page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });
const scene = (page) => page.locator(".run canvas").last().evaluate((canvas) => canvas.toDataURL());

async function fingerprints(page) {
  await page.locator(".check:empty").first().waitFor({ state: "detached" });
  return page.locator(".fingerprint").allTextContents();
}

function examPage(name, ...args) {
  const html = join(work, `${name}.html`);
  const brig = join(process.env.BRIG_TEST_BIN ?? join(repo, "bin"), "brig");
  const run = spawnSync(brig, ["exam", "--provider", "native", "--wall", "3m", "--html", html, ...args], {
    cwd: join(repo, "examples/exam"), env: { ...process.env, BRIG_HOME: join(work, "home") }, encoding: "utf8",
  });
  assert.ok(run.status === 0 || run.status === 1, run.error ?? run.stderr);
  return html;
}

test("the front page shows a run and a refusal", () => visit("site/index.html", async (page) => {
  assert.match(await page.innerText("#terminal"), /42.*container.*42.*kernel.*nothing ran/s);
  await shoot(page, "index");
}));

test("the floor picks a provider or refuses", () => visit("site/tiers.html", async (page) => {
  for (const [floor, provider] of [["process", "quickjs"], ["container", "native"], ["kernel", "gvisor"]]) {
    await choose(page, floor);
    assert.match(await page.innerText(`[data-tier=${floor}][data-state=chosen]`), new RegExp(provider));
  }
  await shoot(page, "tiers");
  await choose(page, "gvisor");
  assert.match(await page.innerText("#terminal"), /nothing ran/);
  assert.equal(await page.locator("[data-state=chosen]").count(), 0);
}));

test("a grant allows, refuses and withholds", () => visit("site/grant.html", async (page) => {
  for (const [attempt, decision, arrived] of [
    ["Add a note", "allowed", /Bearer/], ["Delete a customer", "refused", /Nothing/],
    ["Climb out of the route", "refused", /Nothing/], ["Have the key echoed", "reply withheld", /Bearer/],
  ]) {
    await choose(page, attempt);
    assert.equal(await page.innerText("#decision"), decision);
    assert.match(await page.innerText("#arrived"), arrived);
    assert.doesNotMatch(await page.innerText("#stdout"), /demo-key/);
    await shoot(page, `grant-${decision}`);
  }
}));

test("a receipt holds until a byte changes", () => visit("site/receipt.html", async (page) => {
  for (const [edit, complaint] of [
    [() => page.click("#flip"), "never signed"], [() => page.click("#fudge"), "not the recorded output"],
    [() => page.press("#code", "x"), "not the recorded code"], [() => page.press("#payload", " "), "never signed"],
    [() => page.click("#boast"), "never signed"],
  ]) {
    await page.click("#reset");
    await page.getByText("Verified, at tier container").waitFor();
    await edit();
    await page.getByText(complaint).waitFor();
    assert.equal(await page.innerText("#verdict"), "Broken");
  }
  await shoot(page, "receipt");
}));

test("the exam lesson recomputes each fingerprint", () => visit("site/exam.html", async (page) => {
  assert.deepEqual(await fingerprints(page), [staysUp, falls]);
  for (const [name, tick] of [["cartpole-swingup", "230"], ["lander", "480"]]) {
    await choose(page, name);
    await fingerprints(page);
    assert.equal(await page.locator(".check.good").count(), 2);
    assert.deepEqual(await page.locator(".run .pill").evaluateAll((pills) => pills.map((pill) => pill.className)), ["pill good", "pill bad"]);
    await page.getByLabel("Tick").fill(tick);
    await shoot(page, name);
  }
}));

test("--html replays two runs, and notices an edited trajectory", async () => {
  const html = examPage("two", "cartpole", "cartpole/pass.py", "--against", "cartpole/fail.js");
  await visit(html, async (page) => {
    assert.deepEqual(await fingerprints(page), [staysUp, falls]);
    await page.locator("output").filter({ hasText: /tick [1-9]/ }).waitFor();
    await page.getByText("Go there").click();
    assert.match(await page.innerText(".difference"), /first differ at tick 1: u is/);
    assert.equal(await page.innerText("output"), "0.01 s · tick 1");
    const before = await scene(page);
    await page.getByLabel("Tick").fill("590");
    assert.notEqual(await scene(page), before);
    await shoot(page, "replay");
  }, "no-preference");
  writeFileSync(html, readFileSync(html, "utf8").replace('"trajectory_base64":"A', '"trajectory_base64":"B'));
  await visit(html, async (page) => {
    await fingerprints(page);
    assert.match(await page.innerText(".check.bad"), new RegExp(`claims ${staysUp}`));
  });
});

test("--html shows a controller's words as text, and a simulator of one's own", async () => {
  const markup = "</script><img src=x>{{style}}", controller = join(work, "<b>.sh"), module = join(work, "thermostat.wasm");
  writeFileSync(controller, `echo '${markup}'`);
  execFileSync(join(repo, "exam/simulators/build.sh"), [join(repo, "examples/exam/thermostat/thermostat.c"), module]);
  await visit(examPage("own", module, controller, "--against", "thermostat/pass.sh"), async (page) => {
    assert.ok((await page.innerText(".run")).includes(markup));
    assert.deepEqual(await page.locator("h2").allTextContents(), ["<b>.sh", "pass.sh"]);
    assert.match(await page.innerText(".difference"), /tick 0: one of them has ended/);
    await shoot(page, "own");
  });
});
