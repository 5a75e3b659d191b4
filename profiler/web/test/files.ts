// The first URL shows `before.folded` and `after.folded`, and the second `wall.folded` and `names.folded`.

import assert from "node:assert/strict";
import { choose, click, functions, samples, visit } from "./browser.ts";

await visit(process.argv[2], async (page) => {
  assert.deepEqual(await samples(page), [200, 100]);
  assert.equal(await page.innerText("#wholeness"), "Not known to be whole");
  assert.deepEqual(
    (await functions(page)).map((cells) => [cells.at(-1), cells[2], cells[5]]),
    [
      ["parse", "+50.0", "+50.0"],
      ["draw", "−40.0", "−40.0"],
      ["gone", "−10.0", "−10.0"],
      ["main", "0.0", "0.0"],
    ],
  );
  await choose(page, "Compare with", "");
  await choose(page, "File", "all");
  assert.deepEqual(await samples(page), [300]);
  await page.getByLabel("Search").fill("^(gone|draw)$");
  assert.equal(await page.innerText("#matched"), "41.7% matched");
});

await visit(process.argv[3], async (page) => {
  const selfTimes = async () =>
    Object.fromEntries((await functions(page)).map((cells) => [cells.at(-1), cells[0]]));
  assert.deepEqual(await selfTimes(), { "[waiting: lock]": "100.0%", main: "0.0%" });
  await choose(page, "Compare with", { label: "names.folded" });
  assert.match(
    await page.getByRole("alert").innerText(),
    /wall-clock time, so their shares do not compare/,
  );

  // Two functions of one name stay apart, and frames that are left out keep their own time.
  await page.goto(page.url().replace(/#.*/, "#file=1&frames=native"));
  assert.deepEqual(await selfTimes(), {
    "[Python]": "60.0%",
    "read (kernel)": "30.0%",
    read: "10.0%",
    sort: "0.0%",
    load: "0.0%",
  });
  await click(page, "read (kernel)");
  assert.match(await page.getByLabel("Callers").innerText(), /load/);
  await page.goto(`${page.url()}x`);
  await page.getByText("has no samples in this selection").waitFor();
});
