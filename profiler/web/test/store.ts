// The store at the URL is still being written. `in_alpha` runs now and then, and `in_beta` has
// kept a core busy for three seconds.

import assert from "node:assert/strict";
import {
  choose,
  click,
  drag,
  functions,
  percent,
  pointAt,
  report,
  samples,
  settle,
  visit,
} from "./browser.ts";

const STEPS = 80;

await visit(process.argv[2], async (page) => {
  const rangeInUrl = (name: string) =>
    new URLSearchParams(new URL(page.url()).hash.slice(1)).get(name).split("_").map(Number);
  const reportOf = (name: string) => {
    const [since, until] = rangeInUrl(name).map((time) => new Date(time).toISOString());
    return report("--store", "store", "--since", since, "--until", until);
  };
  await settle(page);
  const [, firstEnd] = rangeInUrl("range");
  // This holds the chart still while the store grows.
  await page.goto(`${page.url()}&shown=${rangeInUrl("range").join("_")}`);
  await page.waitForSelector(".area path[d^=M]");

  const cores = [];
  for (let step = 0; step < STEPS; step++) {
    await pointAt(page, step / STEPS);
    cores.push(Number((await page.innerText(".readout")).match(/([\d.]+) cores/)?.[1] ?? 0));
  }
  // On a busy machine the spike gets less than a core.
  const half = Math.max(...cores) / 2;
  const busy = cores.flatMap((value, step) => (value > half ? [step / STEPS] : []));
  await drag(page, busy[0], busy.at(-1));
  const [since, until] = rangeInUrl("range");
  const spike = reportOf("range");
  assert.ok(until - since > 1500 && spike.cores > half, `${cores} ${JSON.stringify(spike)}`);
  assert.deepEqual(await samples(page), [spike.samples]);
  const [hottest] = await functions(page);
  assert.deepEqual(
    [hottest[0], hottest.at(-1)],
    [percent(spike.hottest[0].samples, spike.samples), "in_beta"],
  );

  await choose(page, "Compare with", { label: "the minute before" });
  assert.deepEqual(rangeInUrl("base"), [since - 60_000, since]);
  assert.deepEqual(await samples(page), [spike.samples, reportOf("base").samples]);
  const grown = (await functions(page)).find((cells) => cells.at(-1) === "in_beta");
  assert.ok(Number(grown[2]) > 30, String(grown));
  await page.goto(`${page.url()}&sort=-self-change`);
  const [shrunk] = await functions(page);
  assert.ok(shrunk.at(-1) === "in_alpha" && shrunk[2].startsWith("−"), String(shrunk));

  // A window that the range only touches is not on both sides.
  const snapped = page.url();
  await page.goto(
    snapped.replace(/#.*/, `#range=${until - 300}_${until}&base=${since}_${until - 300}`),
  );
  assert.equal(
    (await samples(page)).reduce((one, other) => one + other),
    spike.samples,
  );
  await page.goto(snapped);

  await choose(page, "Process", "beta");
  await settle(page);
  const view = () => Promise.all(["header", "#range", "main"].map((it) => page.innerText(it)));
  const before = await view();
  await page.reload();
  await settle(page);
  assert.deepEqual(await view(), before);

  // New windows arrive without a reload.
  do await click(page, "All");
  while (rangeInUrl("range")[1] === firstEnd);

  await page.goto(page.url().replace(/#.*/, "#range=1000_2000"));
  await page.getByText("no samples in this range").waitFor();
  await page.route("**/api/**", (route) => route.abort());
  await click(page, "All");
  await page.locator("main").getByText("does not answer").waitFor();
  await page.unrouteAll();
  await click(page, "Try again");
  assert.ok((await samples(page))[0] > spike.samples);
});
