import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, before, describe, test } from "node:test";
import { browsers, inView, phone, repo, settle, shoot, shows, smallPhone, swipe, text, texts, until, visit } from "./browsers.mjs";

const work = mkdtempSync(join(tmpdir(), "brig-pages-"));
const staysUp = "63cfd676924a3896127d60c97333677f3b3c804dd764dba001121f6c234a937f";
const falls = "060d98e8140c03800347c4c947c07b2ab0011c3e6017e9a84529793afbbb53b9";
const markup = "</script><img src=x>{{style}}";
after(() => rmSync(work, { recursive: true }));

function write(name, content) {
  const path = join(work, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

function simulator(source, name) {
  execFileSync(join(repo, "exam/simulators/build.sh"), [join(repo, source), join(work, name)]);
  return join(work, name);
}

function exam(...args) {
  const brig = join(process.env.BRIG_TEST_BIN ?? join(repo, "bin"), "brig");
  const run = spawnSync(brig, ["exam", "--provider", "native", "--wall", "3m", ...args], {
    cwd: join(repo, "examples/exam"), env: { ...process.env, BRIG_HOME: join(work, "home") }, encoding: "utf8",
  });
  assert.ok(run.status === 0 || run.status === 1, run.error ?? run.stderr);
  return run.stdout;
}

function examPage(name, ...args) {
  const html = join(work, `${name}.html`);
  exam("--html", html, ...args);
  return html;
}

const steady = "while read -r _; do echo 0; done", thermostat = simulator("examples/exam/thermostat/thermostat.c", "thermostat.wasm");
const two = examPage("two", "cartpole", "cartpole/pass.py", "--against", "cartpole/fail.js");
const own = examPage("own", thermostat, write("<b>.sh", `echo '${markup}'`), "--against", "thermostat/pass.sh");
const awkward = examPage("awkward", simulator("site/test/awkward.c", "awkward.wasm"), write("new/pilot.sh", steady), "--against", write("old/pilot.sh", steady));
const { exam: name, fingerprint, ticks, layout, trajectory_base64 } = JSON.parse(exam("--json", thermostat, write("cold.sh", steady)));
const forged = examPage("forged", thermostat, "thermostat/pass.sh", "--against",
  write("forged.json", JSON.stringify({ exam: name, passed: true, fingerprint, ticks, layout, trajectory_base64 })));

const label = (value) => `label:has([value="${value}"])`;
const choose = (page, value) => page.click(label(value));
const count = async (page, selector) => (await texts(page, selector)).length;
const scene = (page) => page.$eval(".run:last-child canvas", (canvas) => canvas.toDataURL());
const written = (page, selector) => page.$$eval(selector, (canvases) => canvases.map((canvas) => canvas.written));
const scrollTo = (page, selector, block) => page.$eval(selector, (node, block) => node.scrollIntoView({ block }), block).then(() => settle(page));
const scrub = (page, tick) => page.$eval("[type=range]", (input, value) => Object.assign(input, { value }).dispatchEvent(new Event("input")), tick);

async function fingerprints(page) {
  await until(page, () => !document.querySelector(".check:empty"));
  return texts(page, ".fingerprint");
}

// The page is asked where it is, since Firefox does not report every move through its history.
const arrive = (page, path) => until(page, (path) => location.pathname.endsWith(path) && document.readyState === "complete", path).then(() => settle(page));

async function leaveAndComeBack(page) {
  const [here, next] = await page.$eval(".next", (link) => [location.pathname, link.pathname]);
  await page.click(".next");
  await arrive(page, next);
  await page.evaluate(() => void setTimeout(() => history.back()));
  await arrive(page, here);
}

for (const [browserName, launch] of Object.entries(browsers)) describe(browserName, () => {
  let browser;
  before(async () => (browser = await launch()));
  after(() => browser?.close());
  const onPage = (title, path, use, viewport) => test(title, () => visit(browser, path, use, viewport));

  onPage("the front page shows a run and a refusal", "site/index.html", async (page) => {
    assert.match(await text(page, "#terminal"), /42.*container.*42.*kernel.*nothing ran/s);
    await shoot(page, "index");
  });

  onPage("the floor picks a provider or refuses, also after Back", "site/tiers.html", async (page) => {
    for (const [floor, provider] of [["process", "quickjs"], ["container", "native"], ["kernel", "gvisor"]]) {
      await choose(page, floor);
      assert.match(await text(page, `[data-tier=${floor}][data-state=chosen]`), new RegExp(provider));
    }
    await shoot(page, "tiers");
    await choose(page, "gvisor");
    assert.match(await text(page, "#terminal"), /nothing ran/);
    assert.equal(await count(page, "[data-state=chosen]"), 0);
    await leaveAndComeBack(page);
    const [floor, ...providers] = await texts(page, "label:has(:checked)");
    assert.match(await text(page, "#terminal"), new RegExp(`--provider ${providers} --min-tier ${floor}`));
  });

  onPage("a grant allows, refuses and withholds, also after Back", "site/grant.html", async (page) => {
    for (const [attempt, decision, arrived] of [
      ["Add a note", "allowed", /Bearer/], ["Delete a customer", "refused", /Nothing/],
      ["Climb out of the route", "refused", /Nothing/], ["Have the key echoed", "reply withheld", /Bearer/],
    ]) {
      await choose(page, attempt);
      assert.equal(await text(page, "#decision"), decision);
      assert.match(await text(page, "#outcome"), new RegExp(decision, "i"));
      assert.match(await text(page, "#arrived"), arrived);
      assert.doesNotMatch(await text(page, "#stdout"), /demo-key/);
    }
    await shoot(page, "grant");
    await leaveAndComeBack(page);
    const decisions = { "Read a customer": "allowed", "Have the key echoed": "reply withheld" };
    assert.equal(await text(page, "#decision"), decisions[await text(page, "label:has(:checked)")]);
  });

  onPage("a receipt holds until a byte changes, also after Back", "site/receipt.html", async (page) => {
    for (const [edit, complaint] of [
      [() => page.click("#flip"), "never signed"], [() => page.click("#fudge"), "not the recorded output"],
      [() => page.type("#code", "x"), "not the recorded code"], [() => page.type("#payload", " "), "never signed"],
      [() => page.click("#boast"), "never signed"],
    ]) {
      await page.click("#reset");
      await shows(page, "#verdict", "Verified, at tier container");
      await edit();
      await shows(page, "#checks", complaint);
      assert.equal(await text(page, "#verdict"), "Broken");
    }
    await shoot(page, "receipt");
    await leaveAndComeBack(page);
    await until(page, () => document.querySelector("#verdict").textContent);
    const stillForged = await page.$eval("#payload", (field) => field.value.includes('"tier":"vm"'));
    assert.equal(await text(page, "#verdict"), stillForged ? "Broken" : "Verified, at tier container");
  });

  onPage("the exam lesson recomputes each fingerprint, also after Back, and leads on to installing", "site/exam.html", async (page) => {
    assert.deepEqual(await fingerprints(page), [staysUp, falls]);
    for (const [name, tick] of [["cartpole-swingup", 230], ["lander", 480]]) {
      await scrollTo(page, "nav", "start");
      await choose(page, name);
      await fingerprints(page);
      assert.equal(await count(page, ".check.good"), 2);
      assert.deepEqual(await page.$$eval(".run .pill", (pills) => pills.map((pill) => pill.className)), ["pill good", "pill bad"]);
      await scrub(page, tick);
      await shoot(page, name);
    }
    await leaveAndComeBack(page);
    assert.equal((await fingerprints(page))[0] === staysUp, await text(page, "label:has(:checked)") === "cartpole");
    assert.match(await text(page, "output"), new RegExp(`tick ${await page.$eval("[type=range]", (input) => input.value)}$`));
    await page.click(".next");
    await arrive(page, "install.html");
    assert.ok(readFileSync(join(repo, "docs/how-to/install.md"), "utf8").includes(await text(page, "pre")));
    await shoot(page, "install");
  });

  for (const viewport of process.env.SCREENSHOTS ? [phone, smallPhone] : [browserName === "chromium" ? phone : smallPhone]) {
    for (const [lesson, controls, result] of [
      ["tiers", [label("vm"), label("native")], "#outcome"], ["grant", [label("Add a note"), label("Have the key echoed")], "#outcome"],
      ["receipt", ["#boast", "#fudge", "#reset"], "#seal"], ["exam", [label("lander"), ".play", ".mark"], ".run canvas"],
    ]) {
      onPage(`at ${viewport.width} px the ${lesson} lesson shows a control with its result`, `site/${lesson}.html`, async (page) => {
        for (const control of controls) {
          await scrollTo(page, "nav", "start");
          await scrollTo(page, control, "end");
          await page.click(control);
          await until(page, (result) => document.querySelector(result).getBoundingClientRect().bottom < innerHeight + 1, result);
          assert.ok(await inView(page, result) && await inView(page, control), control);
          if (control === controls[0] || control === ".mark") await shoot(page, `${lesson}-${controls.indexOf(control)}`, false);
        }
        if (lesson !== "receipt") return;
        await page.type("#stdout", "x");
        await shows(page, "#verdict", "Broken");
        assert.ok(await inView(page, "#seal") && await inView(page, "#stdout"));
      }, viewport);
    }
  }

  onPage("a finger scrolls over a chart, and seeks by a tap or sideways", two, async (page) => {
    const chart = ".charts canvas";
    await scrub(page, 7);
    await scrollTo(page, chart, "center");
    await page.tap(chart);
    await until(page, () => document.querySelector("[type=range]").value > 500);
    const tapped = await text(page, "output");
    await swipe(page, chart, 80, 0);
    assert.notEqual(await text(page, "output"), tapped);
    assert.ok(await inView(page, "output"));
    await scrub(page, 7);
    const top = await page.evaluate(() => scrollY);
    await swipe(page, chart, 5, -150);
    // Firefox gives the page a driver's touches, but does not scroll for them.
    if (browserName === "chromium") await until(page, (top) => scrollY > top, top);
    assert.equal(await text(page, "output"), "0.07 s · tick 7");
    if (browserName !== "chromium") return;
    await swipe(page, "[type=range]", 3, 150);
    assert.equal(await text(page, "output"), "0.07 s · tick 7", "a scroll that begins on the scrubber");
    await swipe(page, "[type=range]", 100, 0);
    assert.ok(await page.$eval("[type=range]", (input) => input.value > 1400));
  }, phone);

  onPage("--html replays two runs", two, async (page) => {
    assert.deepEqual(await fingerprints(page), [staysUp, falls]);
    assert.equal(await count(page, ".doubt"), 0);
    await page.click(".play");
    await until(page, () => document.querySelector("[type=range]").value > 1);
    await page.click(".difference button");
    assert.match(await text(page, ".difference"), /first differ at tick 1: u is/);
    assert.equal(await text(page, "output"), "0.01 s · tick 1");
    const before = await scene(page);
    await page.click(".mark");
    assert.equal(await text(page, "output"), "5.96 s · tick 596");
    assert.notEqual(await scene(page), before);
    await shoot(page, "replay");
  });

  onPage("--html notices an edited trajectory", write("edited.html", readFileSync(two, "utf8").replace('"trajectory_base64":"A', '"trajectory_base64":"B')), async (page) => {
    await fingerprints(page);
    assert.match(await text(page, ".check.bad"), new RegExp(`claims ${staysUp}`));
    assert.equal(await count(page, ".pill.good"), 0);
  });

  onPage("--html gives no green pass to a result that nobody signed, and flags another seed", forged, async (page) => {
    assert.equal(await text(page, ".run:last-child .pill.doubt"), "unverified: passed");
    assert.match((await texts(page, "p.doubt")).join(), /No trusted key signed forged.json.*do not share a seed.*different builds/);
    await shoot(page, "forged");
  });

  onPage("--html shows a controller's words as text", own, async (page) => {
    assert.ok((await text(page, ".run")).includes(markup));
    assert.deepEqual(await texts(page, "h2"), ["<b>.sh", "pass.sh"]);
    assert.match(await text(page, ".difference"), /tick 0: one of them has ended/);
  });

  onPage("--html tells apart close values and namesakes, draws every column, and reaches the failure", awkward, async (page) => {
    assert.deepEqual(await texts(page, "h2"), ["new/pilot.sh", "old/pilot.sh"]);
    const axes = (await written(page, ".charts canvas")).map((labels) => labels.slice(0, 2));
    assert.deepEqual(axes.slice(0, 4), [["0.002", "0.00219"], ["101325", "101329.8"], ["9e+16", "1.1e+17"], ["-1e+308", "1e+308"]]);
    assert.ok((await written(page, ".run canvas"))[0].includes("valve"));
    await page.click(".mark");
    assert.equal(await text(page, "output"), "0.0100 s · tick 20");
    assert.equal(await page.$eval("[type=range]", (input) => input.value), "20");
    await shoot(page, "awkward");
  }, phone);
});
