// `a.html` holds the live bytes of `leak calls`. Downloads `download.pb.gz`.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { download, functions, settle, visit } from "./browser.ts";

await visit(pathToFileURL("a.html").href, async (page) => {
  await settle(page);
  assert.equal(await page.innerText("#totals"), "35.2 MiB live");
  assert.match(await page.innerText("#live-bytes"), /The resident set/);
  const box = await page.locator("#live-bytes .plot").boundingBox();
  await page.mouse.move(box.x + box.width - 1, box.y + 10);
  await settle(page);
  assert.match(await page.innerText("#live-bytes"), /35\.2 MiB live in all/);
  await download(page, "pprof", "download.pb.gz");
  const large = (await functions(page)).find((cells) => cells.at(-1) === "large");
  assert.ok(large.includes("32.0 MiB"), String(large));
});
