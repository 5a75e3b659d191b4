// Saves the pprof download of `page.html` as `download.pb.gz`.

import { click, settle, visit } from "./browser.ts";

await visit(`file://${process.cwd()}/page.html`, async (page) => {
  await settle(page);
  const [file] = await Promise.all([page.waitForEvent("download"), click(page, "pprof")]);
  await file.saveAs("download.pb.gz");
});
