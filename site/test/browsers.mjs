// Starts the system's browsers, cut off from the network, and opens pages in them.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import puppeteer from "puppeteer-core";

export const repo = resolve(import.meta.dirname, "../..");
export const desktop = { width: 1240, height: 800 };
// What a phone leaves of its screen for the page.
export const phone = { width: 390, height: 664, hasTouch: true }, smallPhone = { width: 320, height: 520, hasTouch: true };

const patience = 120_000;
const find = (name) => execFileSync("which", [name], { encoding: "utf8" }).trim();
const launch = (options) => puppeteer.launch({ timeout: patience, ...options });

// Neither keeps whole pages for Back. That is the hard case: a page starts anew, and its fields may be restored.
export const browsers = {
  chromium: () => launch({
    executablePath: process.env.CHROMIUM ?? find("chromium"),
    pipe: true,
    args: [
      "--no-sandbox", "--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
      "--host-resolver-rules=MAP * ~NOTFOUND", "--disable-features=BackForwardCache", "--force-prefers-reduced-motion",
    ],
  }),
  firefox: () => launch({
    browser: "firefox",
    executablePath: process.env.FIREFOX ?? find("firefox-esr"),
    env: { ...process.env, MOZ_DISABLE_NONLOCAL_CONNECTIONS: "1" },
    extraPrefsFirefox: {
      "network.dns.disabled": true, "network.trr.mode": 5, "network.proxy.type": 0,
      "network.captive-portal-service.enabled": false, "network.connectivity-service.enabled": false,
      "services.settings.server": "data:,#remote-settings-dummy/v1", "dom.push.connection.enabled": false,
      "browser.sessionhistory.max_total_viewers": 0, "ui.prefersReducedMotion": 1, "dom.w3c_touch_events.enabled": 1,
    },
  }),
};

export const until = (page, condition, ...args) => page.waitForFunction(condition, { polling: 20 }, ...args);
export const texts = (page, selector) => page.$$eval(selector, (nodes) => nodes.map((node) => node.textContent));
export const text = async (page, selector) => (await texts(page, selector))[0];
export const settle = (page) => page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
export const shows = (page, selector, words) => until(page, (s, w) => document.querySelector(s)?.textContent.includes(w), selector, words);

export async function shoot(page, name, fullPage = true) {
  if (!process.env.SCREENSHOTS) return;
  const browser = /firefox/i.test(await page.browser().version()) ? "firefox" : "chromium";
  await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${page.viewport().width}-${browser}.png`), fullPage });
}

// visit fails on any error in the page, on any request for what is not a file, and on a page that scrolls sideways.
export async function visit(browser, path, use, viewport = desktop) {
  const page = await browser.newPage(), problems = [];
  try {
    page.setDefaultTimeout(patience);
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("console", (message) => problems.push(message.text()));
    page.on("request", (request) => /^(file|data):/.test(request.url()) || problems.push(request.url()));
    await page.setViewport(viewport);
    await page.evaluateOnNewDocument(() => {
      const fillText = CanvasRenderingContext2D.prototype.fillText;
      CanvasRenderingContext2D.prototype.fillText = function (words, ...where) {
        (this.canvas.written ??= []).push(words);
        fillText.call(this, words, ...where);
      };
    });
    await page.goto(pathToFileURL(resolve(repo, path)).href);
    await use(page);
    await page.setViewport({ ...viewport, width: smallPhone.width });
    assert.equal(await page.$eval("html", (html) => html.scrollWidth - html.clientWidth), 0, "the page scrolls sideways");
    assert.deepEqual(problems, []);
  } finally {
    await page.close();
  }
}

// swipe drags a finger from the middle of an element.
export async function swipe(page, selector, dx, dy) {
  const [x, y] = await page.$eval(selector, (node) => {
    const box = node.getBoundingClientRect();
    return [box.x + box.width / 2, box.y + box.height / 2].map(Math.round);
  });
  await page.touchscreen.touchStart(x, y);
  for (let step = 1; step <= 5; step++) await page.touchscreen.touchMove(x + (dx * step) / 5, y + (dy * step) / 5);
  await page.touchscreen.touchEnd();
  await settle(page);
}

// inView reports whether all of an element is on the screen, with nothing over its middle.
export const inView = (page, selector) => page.$eval(selector, (node) => {
  const { top, bottom, left, width } = node.getBoundingClientRect();
  return top > -1 && bottom < innerHeight + 1 && node.contains(document.elementFromPoint(left + width / 2, (top + bottom) / 2));
});
