// `out.html` holds a run of `chain`, whose library breaks its stacks, and then one of Python.
// `out.folded`, `out.pb.gz` and `summary.json` are of the same run.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import {
  choose,
  click,
  download,
  drag,
  folded,
  functions,
  percent,
  press,
  report,
  samples,
  settle,
  visit,
} from "./browser.ts";

const HOSTILE = "</script><img src=x onerror=alert`1` <!--";
const summary = JSON.parse(readFileSync("summary.json", "utf8"));
const all = summary.samples;
const url = pathToFileURL("out.html").href;

await visit(url, async (page) => {
  const reset = () => page.goto(`${url}#`).then(() => settle(page));
  const tooltip = () => page.getByRole("tooltip").innerText();
  const callers = () => page.getByLabel("Callers").innerText();

  // The totals are those of the other outputs.
  assert.deepEqual(await samples(page), [all]);
  const whole = summary.verdicts.complete + summary.verdicts.repaired;
  assert.equal(
    await page.innerText("#wholeness"),
    `${Math.floor((1000 * whole) / all) / 10}% whole`,
  );
  const row = (await functions(page)).find((cells) => cells.at(-1) === HOSTILE);
  const hostile = summary.hottest.find((it) => it.function === HOSTILE);
  assert.deepEqual(
    [row[0], row[2]],
    [percent(hostile.samples, all), percent(hostile.total_samples, all)],
  );
  await click(page, HOSTILE);
  assert.match(await callers(), /bridge/);
  assert.match(await page.getByLabel("Hottest lines").innerText(), /chain\.c:\d+/);
  await click(page, "Function");
  const names = (await functions(page)).map((cells) => cells.at(-1).toLowerCase());
  assert.deepEqual(names, names.toSorted());

  // Two ranges add up to the whole, and Back returns to the first.
  await reset();
  await drag(page, 0.3, -0.01);
  const [early] = await samples(page);
  await drag(page, 0.3, 1.01);
  assert.equal(early + (await samples(page))[0], all);
  await page.goBack();
  assert.deepEqual(await samples(page), [early]);
  assert.ok(early > 0 && early < all);

  // Filters
  await reset();
  await choose(page, "State", "running");
  assert.deepEqual(await samples(page), [summary.running]);
  await choose(page, "State", "sleep");
  assert.deepEqual(await samples(page), [summary.waiting.sleep]);
  await choose(page, "Process", "chain");
  await click(page, "Clear the filters");
  await choose(page, "Verdict", "truncated");
  assert.deepEqual(await samples(page), [summary.verdicts.truncated]);
  await reset();
  let inLanes = 0;
  const lanes = () => page.locator(".lanes").boundingBox();
  const place = await lanes();
  for (const lane of await page.locator(".lanes button").all()) {
    await lane.click();
    inLanes += (await samples(page))[0];
    assert.deepEqual(await lanes(), place);
  }
  assert.equal(inLanes, all);

  // A lane tells of its own thread, and stays where it is while a range is chosen by keyboard.
  await reset();
  await page.locator(".lanes .plot").hover({ position: { x: 300, y: 9 } });
  const tid = await page.locator(".lanes small").first().innerText();
  await page.locator(".readout").getByText(`(${tid}), `).waitFor();
  await page.focus(".chart");
  await press(page, "Home");
  const [firstBar] = await samples(page);
  await press(
    page,
    "ArrowRight",
    ...Array(Math.min(30, Math.ceil(summary.duration_s * 5))).fill("Shift+PageDown"),
  );
  assert.equal(firstBar + (await samples(page))[0], all);
  assert.deepEqual(await lanes(), place);

  // Python and native frames alone. Neither gives a function a caller that it lacks.
  await reset();
  await choose(page, "Frames", "python");
  const isPython = /\(.+\)$|^\[waiting: |^\[no Python frames\]$/;
  for (const cells of await functions(page)) assert.match(cells.at(-1), isPython);
  await choose(page, "Frames", "native");
  assert.ok((await functions(page)).every((cells) => !cells.at(-1).includes(".py")));
  await page.goto(`${url}#frames=native&tab=functions&function=time_sleep`);
  assert.match(await callers(), /\[Python\]/);

  // From the share of whole stacks to a culprit, its stacks, and its box.
  await reset();
  await page.click("#wholeness");
  const card = page.locator("article", { hasText: "libbridge.so" });
  assert.match(await card.innerText(), /Fix: .*-fno-omit-frame-pointer/);
  await card.getByRole("button").click();
  assert.deepEqual(await samples(page), [folded("out.folded", /\[truncated\];bridge\b/)]);
  await page.focus(".flame");
  for (const key of ["ArrowDown", "ArrowDown", "ArrowDown"]) await page.keyboard.press(key);
  assert.match(await tooltip(), /^bridge\n.*libbridge\.so.*all its callers are missing/s);
  const pixel = await page.$eval(".flame canvas", (it) => [
    ...it.getContext("2d").getImageData(600, 66, 1, 1).data,
  ]);
  assert.deepEqual(pixel, [255, 70, 70, 255]);
  await page.keyboard.press("Enter");
  assert.deepEqual(new URLSearchParams(page.url()).getAll("zoom"), [
    "chain",
    "[truncated]",
    "bridge",
  ]);
  await page.keyboard.press("i");
  await page.keyboard.press("ArrowDown");
  assert.ok((await tooltip()).startsWith(HOSTILE));

  // Search
  await reset();
  await page.keyboard.press("/");
  await page.keyboard.type("onerror");
  assert.equal(await page.innerText("#matched"), `${percent(hostile.total_samples, all)} matched`);

  // Downloads
  await reset();
  await download(page, "pprof", "download.pb.gz");
  const expected = report("--lines", "out.pb.gz");
  const stacks = readFileSync("report.folded", "utf8");
  const downloaded = report("--lines", "download.pb.gz");
  assert.equal(readFileSync("report.folded", "utf8"), stacks);
  for (const field of ["mode", "waiting", "verdicts", "culprits", "frequency_hz", "names"]) {
    assert.deepEqual(downloaded[field], expected[field]);
  }
  await choose(page, "Process", "chain");
  await download(page, "pprof", "download.pb.gz");
  assert.equal(report("download.pb.gz").samples, folded("out.folded", /^chain;/));
  await download(page, "SVG", "download.svg");

  // A narrow window needs no sideways scrolling, and the share of whole stacks stays in sight.
  await page.setViewportSize({ width: 640, height: 400 });
  for (const tab of ["", "functions", "culprits"]) {
    await page.goto(`${url}#tab=${tab}`);
    await page.mouse.wheel(0, 2000);
    await settle(page);
    assert.ok(await page.evaluate(() => document.body.scrollWidth <= innerWidth));
    assert.ok((await page.locator("#wholeness").boundingBox()).y >= 0);
  }
  const background = () =>
    page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);

  // A URL that makes no sense shows everything.
  await page.goto(`${url}#range=9e99_x&zoom=none&tab=constructor&sort=__proto__&shown=5_1`);
  assert.deepEqual(await samples(page), [all]);
  assert.equal(await page.locator("img").count(), 0);
});
