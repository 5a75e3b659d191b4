import { render } from "preact";
import { unpack } from "./model/recording.ts";
import { server } from "./model/server.ts";
import type { Source } from "./model/source.ts";
import { App } from "./ui/App.tsx";
import { keepFocus } from "./ui/focus.ts";
import { Failure, Loading } from "./ui/Messages.tsx";

const DAMAGED = "The profile in this file is cut off or corrupt; copy or record it again.";

async function openSource(): Promise<Source> {
  const embedded = document.getElementById("data")?.textContent;
  if (embedded) return unpack(embedded);
  if (embedded === undefined || location.protocol === "file:") throw new Error(DAMAGED);
  return server;
}

// The script comes before the data, so that it still runs in a file that is cut off.
addEventListener("DOMContentLoaded", () => {
  document.getElementById("unstarted")?.remove();
  const root = document.body.appendChild(document.createElement("div"));
  render(<Loading />, root);
  keepFocus(root);
  openSource().then(
    (source) => render(<App source={source} />, root),
    () => render(<Failure error={DAMAGED} />, root),
  );
});
