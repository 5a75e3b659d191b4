// `out.html` holds a run of `wakers locks`, whose main thread waits for the threads `red` and `blue`.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { functions, settle, visit } from "./browser.ts";

const LANE_PX = 18;

await visit(pathToFileURL("out.html").href, async (page) => {
  await settle(page);
  const names = await page.locator(".lanes button span").allInnerTexts();
  const box = await page.locator(".lanes .plot").boundingBox();
  const y = box.y + (names.indexOf("wakers") + 0.5) * LANE_PX;
  let holder: string | undefined;
  for (let x = box.width - 2; !holder && x > 0; x -= 7) {
    await page.mouse.move(box.x + x, y);
    await settle(page);
    holder = (await page.innerText(".timeline")).match(/ended by (red|blue)/)?.[1];
  }
  assert.ok(holder);

  await page.mouse.down();
  await page.mouse.up();
  await settle(page);
  assert.equal(await page.innerText(".lanes button[aria-pressed=true] span"), holder);
  assert.match(page.url(), /range=\d+_\d+/);
  const shown = (await functions(page)).map((cells) => cells.at(-1));
  assert.ok(shown.includes(`hold_${holder}`), String(shown));
  assert.ok(!shown.some((name) => name.startsWith("wait_for_")), String(shown));
});
