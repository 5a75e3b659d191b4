// The URL shows `cpu.pprof`, in which Go has labelled some samples. `report` is the reference.

import assert from "node:assert/strict";
import { choose, click, download, report, samples, visit } from "./browser.ts";

const HOSTILE = "</script><img src=x onerror=alert`1`>";

await visit(process.argv[2], async (page) => {
  const labelled = (label: string, file: string) => report("--label", label, file).samples;
  await choose(page, "tenant", HOSTILE);
  assert.deepEqual(await samples(page), [labelled(`tenant=${HOSTILE}`, "cpu.pprof")]);
  await click(page, "Clear");

  // The page has a filter of its own by this name.
  await choose(page, "state", "ohio");
  await page.reload();
  const inOhio = labelled("state=ohio", "cpu.pprof");
  assert.deepEqual(await samples(page), [inOhio]);
  await download(page, "pprof", "download.pb.gz");
  assert.equal(labelled("tenant=acme", "download.pb.gz"), inOhio);
  assert.equal(await page.locator("img").count(), 0);
});
