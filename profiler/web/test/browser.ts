// What the browser tests share. `tests/e2e/` makes their profiles, and runs them in its own folder.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { chromium, firefox, type Page } from "playwright-core";

/** Any other is a Firefox, driven over WebDriver BiDi. Playwright 1.66 sends commands that Firefox 153 lacks. */
const program = process.env.TEST_BROWSER ?? "chromium";

function launch() {
  const executablePath = execFileSync("sh", ["-c", `command -v ${program}`], {
    encoding: "utf8",
  }).trim();
  return program === "chromium"
    ? chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] })
    : firefox.launch({
        executablePath,
        channel: "moz-firefox",
        firefoxUserPrefs: { "browser.download.alwaysOpenPanel": false },
      });
}

/** Opens the first URL. Fails on any error in a page, and on any request but to the pages' own addresses. */
export async function visit(urls: string | string[], test: (page: Page) => Promise<void>) {
  const [browser, all] = [await launch(), [urls].flat()];
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
    page.setDefaultTimeout(60_000);
    const problems: string[] = [];
    const own = all.map((url) =>
      url.startsWith("file:") ? url.replace(/#.*/, "") : `${new URL(url).origin}/`,
    );
    const isOwn = (url: string) => own.some((start) => url.startsWith(start));
    // Firefox logs a stream that is cut off, though the page catches that.
    const isCaught = (error: Error) =>
      String(error.stack).startsWith("Failed to read data from the ReadableStream");
    page.on("pageerror", (error) => isCaught(error) || problems.push(String(error.stack)));
    page.on("dialog", () => problems.push("a dialog has opened"));
    page.on("console", (it) => it.text().includes("Content Security") && problems.push(it.text()));
    page.on("request", (it) => isOwn(it.url()) || problems.push(`asks for ${it.url()}`));
    await page.goto(all[0]);
    await test(page).catch(async (error) => {
      throw new Error(`${page.url()}\n${problems}\n${await page.innerText("body")}`, {
        cause: error,
      });
    });
    assert.deepEqual(problems, []);
  } finally {
    await browser.close();
  }
}

/** Waits until the page shows the answer to what was chosen last. `page.url()` lags until then. */
export async function settle(page: Page) {
  await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
  await page.waitForSelector("main[aria-busy=false]");
}

/** The totals of what is shown, and of what it is compared with. */
export async function samples(page: Page) {
  await settle(page);
  const counts = (await page.innerText("#totals")).matchAll(/([\d,]+) sample/g);
  return [...counts].map(([, count]) => Number(count.replaceAll(",", "")));
}

export async function choose(page: Page, label: string, option: string | { label: string }) {
  await page.getByLabel(label, { exact: true }).selectOption(option);
  await settle(page);
}

export async function click(page: Page, name: string) {
  await page.getByRole("button", { name }).first().click();
  await settle(page);
}

/** Shows another selection of the same page, which must differ from the present one. */
export async function goTo(page: Page, hash: string) {
  await page.evaluate(
    (hash) =>
      new Promise<void>((done) => {
        addEventListener("hashchange", () => done(), { once: true });
        location.assign(hash);
      }),
    `#${hash}`,
  );
  await settle(page);
}

export async function press(page: Page, ...keys: string[]) {
  for (const key of keys) {
    await page.keyboard.press(key);
    await settle(page);
  }
}

export async function download(page: Page, button: string, path: string) {
  if (program !== "chromium") return writeFileSync(path, await blobOf(page, button));
  const [file] = await Promise.all([page.waitForEvent("download"), click(page, button)]);
  await file.saveAs(path);
}

/** What a button hands to the browser, as Playwright misses Firefox's downloads of blobs. */
async function blobOf(page: Page, button: string) {
  await page.evaluate(() => {
    const create = URL.createObjectURL;
    globalThis.saved = new Promise((done) => {
      URL.createObjectURL = (blob) => {
        done(blob);
        return create(blob);
      };
    });
  });
  await click(page, button);
  return Buffer.from(
    await page.evaluate(async () => [...(await (await globalThis.saved).bytes())]),
  );
}

/** The cells of each row. */
export async function functions(page: Page) {
  await page.getByRole("tab", { name: "Functions" }).click();
  await settle(page);
  return (await page.locator("#functions tbody tr").allInnerTexts()).map((row) =>
    row.split("\t").map((cell) => cell.trim()),
  );
}

/** Both ends are shares of the chart's width. */
export async function drag(page: Page, from: number, to: number) {
  await pointAt(page, from);
  await page.mouse.down();
  await pointAt(page, to);
  await page.mouse.up();
  await settle(page);
}

export async function pointAt(page: Page, share: number) {
  const box = await page.locator(".chart .plot").boundingBox();
  await page.mouse.move(box.x + share * box.width, box.y + 20);
}

/** The JSON summary. The stacks are in `report.folded`. */
export function report(...options: string[]) {
  const outputs = ["-o", "report.folded", "--summary", "report.json"];
  execFileSync(process.env.BIN, ["report", ...outputs, ...options], { stdio: "pipe" });
  return JSON.parse(readFileSync("report.json", "utf8"));
}

/** The samples of the stacks that match. */
export function folded(path: string, wanted: RegExp) {
  const lines = readFileSync(path, "utf8").trim().split("\n");
  return lines.reduce(
    (sum, line) => sum + (wanted.test(line) ? Number(line.split(" ").at(-1)) : 0),
    0,
  );
}

export const percent = (part: number, all: number) => `${((100 * part) / all).toFixed(1)}%`;
