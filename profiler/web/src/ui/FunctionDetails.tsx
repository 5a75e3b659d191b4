// One function's callers, callees and hottest lines.

import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { at } from "../model/data.ts";
import { describe, type FunctionRow, neighbours, whyNoLines } from "../model/functions.ts";
import type { Counts, Profile } from "../model/profile.ts";
import { exactSearch } from "../model/search.ts";
import { count, fileName, percent, quantity } from "../model/text.ts";
import { Change, FunctionName, Share } from "./Cells.tsx";
import { Facts } from "./Facts.tsx";
import { moveFocus } from "./focus.ts";
import type { Choose } from "./hooks.ts";

const MAX_ROWS = 10;

export function FunctionDetails({
  profile,
  row,
  isStore,
  choose,
}: {
  profile: Profile;
  row: FunctionRow;
  isStore: boolean;
  choose: Choose;
}): JSX.Element {
  const [opened, setOpened] = useState<string[]>([]);
  const { callers, callees, frames, description } = useMemo(() => {
    const found = neighbours(profile, row.function);
    return { ...found, description: describe(profile, found.frames) };
  }, [profile, row]);
  const { name } = at(profile.functions, row.function);
  const [frame] = frames.keys();

  function table<K>(
    title: string,
    rows: [K, Counts][],
    cell: (key: K) => JSX.Element,
    ifNone: string,
  ) {
    const listed = opened.includes(title) ? rows : rows.slice(0, MAX_ROWS);
    return (
      <section aria-label={title}>
        <h3>{title}</h3>
        {rows.length === 0 && <p class="faint">{ifNone}</p>}
        <table>
          <tbody onKeyDown={moveFocus}>
            {listed.map(([key, counts]) => (
              <tr key={key}>
                <Share part={counts.samples} all={row.total.samples} />
                <td class="number faint time">{quantity(counts.samples, profile.sum)}</td>
                {profile.baseSum && <Change part={counts} all={profile} />}
                {cell(key)}
              </tr>
            ))}
          </tbody>
        </table>
        {rows.length > listed.length && (
          <button type="button" class="link" onClick={() => setOpened([...opened, title])}>
            Show all {count(rows.length)}
          </button>
        )}
      </section>
    );
  }
  const functionCell = (index: number) => (
    <FunctionName shown={at(profile.functions, index)} choose={choose} />
  );
  const lineCell = (place: string) => (
    <td class="name code" title={place}>
      {fileName(place)}
    </td>
  );
  return (
    <>
      <h2 class="code" tabIndex={-1} data-takes-focus>
        {name}
      </h2>
      <p>
        {percent(row.self.samples, profile.samples)} self,{" "}
        {percent(row.total.samples, profile.samples)} total. Shares below are of its total
        {profile.baseSum && ", and changes in points of the whole profile"}.{" "}
        <button
          type="button"
          class="link"
          onClick={() => choose({ tab: "", search: exactSearch(name), zoom: [] })}
        >
          Find it in the flame graph
        </button>
      </p>
      <Facts description={description} />
      {table("Callers", callers, functionCell, "None is known.")}
      {callers.some(([caller]) => caller === row.function) && (
        <p class="faint">It calls itself, so a sample can count for several callers.</p>
      )}
      {table("Callees", callees, functionCell, "It called nothing that was sampled.")}
      {table(
        "Hottest lines",
        description.lines,
        lineCell,
        frame ? whyNoLines(profile, frame, isStore) : "",
      )}
    </>
  );
}
