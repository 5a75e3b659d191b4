// Which file is shown, and which it is compared with.

import type { JSX } from "preact";
import type { Selection } from "../model/selection.ts";
import type { Choose } from "./hooks.ts";
import { type Option, Select } from "./Select.tsx";

interface Props {
  names: string[];
  addUp: boolean;
  selection: Selection;
  choose: Choose;
}

export function FileChoice({ names, addUp, selection, choose }: Props): JSX.Element | null {
  if (names.length < 2) return null;
  const files = names.map((name, index): Option => [String(index), name]);
  return (
    <div class="toolbar files">
      <Select
        label="File"
        options={addUp ? [...files, ["all", "the sum of all"]] : files}
        value={selection.file || "0"}
        onChange={(file) => choose({ file })}
      />
      <Select
        label="Compare with"
        options={[["", "nothing"], ...files]}
        value={selection.baseFile}
        onChange={(baseFile) => choose({ baseFile })}
      />
    </div>
  );
}
