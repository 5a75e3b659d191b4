// The URLs show the store of `inputs.ts`, the same with `--unit nosuch`, and an empty store.

import assert from "node:assert/strict";
import {
  choose,
  click,
  download,
  drag,
  goTo,
  pointAt,
  press,
  report,
  samples,
  settle,
  visit,
} from "./browser.ts";
import { CORRUPT, ONLY_WAITS, SPIKE, startOf, WINDOWS, writeWindow } from "./synthetic.ts";

process.env.TZ = "Asia/Kolkata";
const urls = process.argv.slice(2);
const windows = (first: number, end: number) => `${startOf(first)}_${startOf(end)}`;

await visit(urls, async (page) => {
  const says = (text: string | RegExp) => page.locator("main").getByText(text).waitFor();
  const readout = (text: string) => page.locator(".readout").getByText(text).waitFor();
  /** Returns the total, which must be that of `report` for the times in the page. */
  const checkedTotal = async () => {
    const [total] = await samples(page);
    const caption = await page.innerText("#range");
    const [, date, ...times] = caption.match(/^(\S+) (\S+) to (\S+) UTC\+05:30$/);
    const [since, until] = times.map((time) => `${date}T${time}+05:30`);
    assert.equal(
      total,
      report("--store", "store", "--since", since, "--until", until).samples,
      caption,
    );
    return total;
  };
  await settle(page);
  await page.waitForSelector(".area path[d^=M]", { state: "attached" });
  await readout("Drag to select");
  assert.equal(await page.innerText(".sole"), "Namespace shop");

  // A range is made of whole bars, by mouse and by keyboard.
  await drag(page, 0.2, 0.213);
  await checkedTotal();
  await page.focus(".chart");
  await press(page, "End", "ArrowLeft");
  assert.equal(await checkedTotal(), 1095 + 1094);
  await press(page, "Shift+ArrowRight");
  assert.equal(await checkedTotal(), 1095 + 1094 + 1100 + 1099);
  await press(page, "Escape", "Enter");
  assert.equal(await checkedTotal(), 3994 + 1100);
  await page.getByRole("button", { name: "Zoom in" }).focus();
  await press(page, "Enter");
  await page.waitForSelector(".chart:focus");

  // A unit keeps its busiest window.
  await goTo(page, `range=${windows(100, 110)}`);
  await choose(page, "Unit", "cron.service");
  await pointAt(page, (SPIKE + 1) / WINDOWS);
  await readout("1.55 cores, 3.00 in the busiest window");
  assert.equal(await page.innerText(".area.running span"), "3");

  // What is compared with has its notes, and may be a part of the selection.
  await goTo(page, `range=${windows(100, 110)}&base=${windows(CORRUPT - 1, CORRUPT + 2)}`);
  await says(/compared with: 1 unreadable window/);
  await goTo(page, `range=${windows(105, 112)}&base=${windows(105, 106)}`);
  assert.deepEqual(await samples(page), [7679, 1100]);
  await says("a part of the selection");

  await goTo(page, `range=${windows(...ONLY_WAITS)}`);
  await says("only waits");
  await click(page, "Show the waits");
  assert.deepEqual(await samples(page), [20 * 500]);

  // While a range loads, nothing of the one before is claimed or can be downloaded.
  const whileLoading = async (hash: string, check: () => Promise<void>) => {
    const { promise: released, resolve: release } = Promise.withResolvers<void>();
    await page.route("**/api/profile?*", (route) => released.then(() => route.continue()));
    await page.evaluate((hash) => location.assign(hash), `#${hash}`);
    await page.waitForSelector("main[aria-busy=true]");
    await check();
    release();
    await settle(page);
    await page.unrouteAll();
  };
  await goTo(page, `range=${windows(100, 110)}`);
  await whileLoading("range=1000_2000", async () => {
    for (const name of ["SVG", "pprof"])
      assert.ok(await page.getByRole("button", { name }).isDisabled());
  });
  await says("no samples in this range");
  await whileLoading(`range=${windows(105, 106)}`, async () => {
    assert.equal((await page.innerText("main")).trim(), "Loading…");
  });
  await download(page, "pprof", "download.pb.gz");
  assert.equal(report("download.pb.gz").samples, 1100);

  // The last five minutes follow the store.
  await click(page, "Last 5 min");
  assert.match(await page.innerText("#range"), /07:38:20.400 to 07:43:20.400/);
  await writeWindow(WINDOWS);
  await page.getByText("07:38:30.400 to 07:43:30.400").waitFor();
  await checkedTotal();

  await page.goto(urls[1]);
  await says("No sample in the store has unit nosuch");
  await page.goto(urls[2]);
  await page.getByText(/The store empty is empty.*systemctl start/).waitFor();
});
