// The first URL shows `a.pb.gz` and `a.folded`, and the second the two runs of `inputs.ts`.
// `a.html` holds `a.pb.gz` too.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { click, download, functions, goTo, press, settle, visit } from "./browser.ts";

const [twoFormats, twoRuns] = process.argv.slice(2);
const [offline, cutInData, cutInScript] = ["a", "cut1", "cut2"].map(
  (it) => pathToFileURL(`${it}.html`).href,
);
const html = readFileSync("a.html", "utf8");
writeFileSync("cut1.html", html.slice(0, html.lastIndexOf("</script>") - 100));
writeFileSync("cut2.html", html.slice(0, html.indexOf("<script>") + 100));

await visit([offline, cutInData, cutInScript, twoFormats, twoRuns], async (page) => {
  const details = page.getByLabel("Details");
  const focused = () =>
    page.evaluate(() => document.activeElement.title || document.activeElement.className);

  // A search finds files and packages.
  await settle(page);
  for (const [text, share] of [
    ["libz", "9.6%"],
    ["numpy", "17.9%"],
    ["zlib1g", "9.6%"],
    ["free", "3.9%"],
  ]) {
    await page.getByLabel("Search").fill(text);
    await settle(page);
    assert.equal(await page.innerText("#matched"), `${share} matched`, text);
  }
  assert.match(await page.getByLabel("Legend").innerText(), /JavaScript, Java/);

  // A leftover search hides no details, and all callers can be listed.
  await goTo(page, "tab=functions&function=free&search=nothing");
  assert.match(await details.innerText(), /0\.5% total.*take debug information/s);
  await click(page, "Show all 25");
  assert.equal(await page.getByLabel("Callers").getByRole("row").count(), 25);

  // One function is found alone, and marked where its boxes are too narrow to draw.
  await click(page, "Find it in the flame graph");
  assert.equal(await page.innerText("#matched"), "0.5% matched");
  const marked = await page.$eval(".flame canvas", (canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 3 * 19 + 9, canvas.width, 1);
    return data.filter((_, at) => at % 4 === 0 && data.slice(at, at + 3).join() === "224,32,192")
      .length;
  });
  assert.ok(marked >= 3 && marked <= 10, `${marked} pixels`);

  // Each function of a file has its own fix.
  await goTo(page, "tab=culprits");
  assert.match(
    await page.locator("article", { hasText: "_rust.abi3.so" }).innerText(),
    /aes_gcm_kernel 5\.0%\s+Fix: flags will not help\s+encrypt 1\.0%\s+Fix: build with force/,
  );

  // A zoomed picture says so, and the focus outlives the button that ends the zoom.
  await goTo(page, "zoom=app&zoom=main&zoom=deflate");
  await download(page, "SVG", "zoomed.svg");
  assert.match(readFileSync("zoomed.svg", "utf8"), /Zoomed to 630 samples \(6\.3%\) in deflate/);
  await page.getByRole("button", { name: "Reset zoom" }).focus();
  await press(page, "Enter");
  assert.equal(await focused(), "flame");

  // The table is one stop for Tab, and a caller is one key away.
  await goTo(page, "tab=functions");
  assert.equal(await page.locator('#functions td button:not([tabindex="-1"])').count(), 1);
  await page.focus("tr[aria-current=true] button");
  await press(page, "ArrowDown", "ArrowUp", "ArrowRight");
  assert.equal(await focused(), "deflate");
  await press(page, "Enter");
  assert.equal(await page.innerText("aside h2:focus"), "deflate");

  // Back leaves the theme alone.
  await click(page, "Dark");
  await page.evaluate(
    () =>
      new Promise((done) => {
        addEventListener("popstate", done);
        history.back();
      }),
  );
  await settle(page);
  assert.equal(await page.innerText("aside h2"), "longest_match");
  assert.equal(await page.getAttribute("html", "data-theme"), "dark");

  for (const url of [cutInData, cutInScript]) {
    await page.goto(url);
    await page.getByText("cut off").waitFor();
  }

  // The same samples in two formats have no change.
  await page.goto(twoFormats);
  await settle(page);
  await functions(page);
  await click(page, "Show more");
  const rows = await functions(page);
  assert.ok(rows.length > 150);
  assert.deepEqual(
    rows.filter((cells) => cells[2] !== "0.0" || cells[5] !== "0.0"),
    [],
  );
  assert.doesNotMatch(await page.innerText("main"), /known to be/);

  // The largest change is first, though it is a removal. A root with samples of its own has its callees' too.
  await page.goto(twoRuns);
  await settle(page);
  const compared = await functions(page);
  assert.deepEqual([compared[0].at(-1), compared[0][2]], ["removed", "−33.3"]);
  const main = compared.find((cells) => cells.at(-1) === "main");
  assert.deepEqual([main[0], main[3], main[5]], ["2.3%", "100.0%", "0.0"]);
  assert.match(
    await page.innerText("main"),
    /17% of the stacks are known to be broken before, and 0% after/,
  );
  assert.match(await details.innerText(), /no lines at all.*--lines/);
  const files = await page.getByLabel("File", { exact: true }).locator("option").allTextContents();
  assert.deepEqual(files.slice(0, 2), ["before/out/cpu.folded", "after/out/cpu.folded"]);

  // Names have room at 900 pixels. Below that, the details are clear of the table, and Esc closes them.
  await page.setViewportSize({ width: 900, height: 800 });
  await settle(page);
  assert.ok((await page.locator("#functions td.name").first().boundingBox()).width > 200);
  await page.setViewportSize({ width: 700, height: 800 });
  await click(page, "removed");
  const [table, below] = [
    await page.locator(".split > div").boundingBox(),
    await details.boundingBox(),
  ];
  assert.ok(table.y + table.height <= below.y && below.y < 600, JSON.stringify([table, below]));
  await press(page, "Escape");
  assert.ok(await details.isHidden());
  assert.equal(await focused(), "removed");
});
