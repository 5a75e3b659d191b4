// Saves the pprof download of `page.html` as `download.pb.gz`.

import { download, settle, visit } from "./browser.ts";

await visit(`file://${process.cwd()}/page.html`, async (page) => {
  await settle(page);
  await download(page, "pprof", "download.pb.gz");
});
