// Every function with its self and total time, beside the details of the chosen one.

import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { at } from "../model/data.ts";
import { type FunctionRow, functionRows } from "../model/functions.ts";
import { change, type Profile } from "../model/profile.ts";
import type { Found } from "../model/search.ts";
import type { Selection } from "../model/selection.ts";
import { count, quantity } from "../model/text.ts";
import { Change, FunctionName, Share } from "./Cells.tsx";
import { FunctionDetails } from "./FunctionDetails.tsx";
import { moveFocus } from "./focus.ts";
import { type Choose, useListener } from "./hooks.ts";
import { Empty } from "./Messages.tsx";

const PAGE_ROWS = 100;

interface Props {
  profile: Profile;
  found: Found | null;
  isStore: boolean;
  selection: Selection;
  choose: Choose;
}

export function FunctionTable({ profile, found, isStore, selection, choose }: Props): JSX.Element {
  const [limit, setLimit] = useState(PAGE_ROWS);
  const all = useMemo(() => functionRows(profile), [profile]);
  const isComparing = profile.baseSum !== undefined;
  const sort = selection.sort || (isComparing ? "self-change" : "self");
  const [column, isReversed] = [sort.replace(/^-/, ""), sort.startsWith("-")];
  const rows = useMemo(() => {
    return all
      .filter((row) => !found || found.functions[row.function])
      .sort(order(profile, column, isReversed));
  }, [profile, all, found, column, isReversed]);
  const nameOf = (row: FunctionRow) => at(profile.functions, row.function).name;
  const chosen = selection.function
    ? all.find((row) => nameOf(row) === selection.function)
    : rows[0];
  const listed = rows.slice(0, limit);
  const tabStop = chosen && listed.includes(chosen) ? chosen : listed[0];

  const split = useRef<HTMLDivElement>(null);
  const find = (selector: string) => split.current?.querySelector<HTMLElement>(selector);
  useLayoutEffect(() => {
    const details = find("aside");
    // In a narrow window the details are below the table, which shrinks to make room.
    if (!selection.function || !details || getComputedStyle(details).position === "sticky") return;
    find("tr[aria-current=true]")?.scrollIntoView({ block: "nearest" });
    split.current?.scrollIntoView({ block: "nearest" });
  }, [selection.function]);
  const close = () => {
    find('#functions td [tabindex="0"]')?.focus();
    choose({ function: "" });
  };
  useListener("keydown", (event) => {
    const isTaken = event.defaultPrevented || event.target instanceof HTMLInputElement;
    if (event.key === "Escape" && selection.function && !isTaken) close();
  });

  const heading = (name: string, label: string) => (
    <th
      class={name}
      aria-sort={
        name !== column ? undefined : isReversed === (name === "name") ? "descending" : "ascending"
      }
    >
      <button
        type="button"
        onClick={() => choose({ sort: name === column && !isReversed ? `-${name}` : name })}
      >
        {label}
      </button>
    </th>
  );
  const onKeyDown = (event: KeyboardEvent) => {
    const button = moveFocus(event);
    if (button) choose({ function: button.title }, "replace");
    if (event.key === "ArrowRight") (find("aside td button") ?? find("aside h2"))?.focus();
  };
  return (
    <div
      class={`split${isComparing ? " comparing" : ""}${selection.function ? " open" : ""}`}
      ref={split}
    >
      <div>
        <table id="functions" hidden={rows.length === 0}>
          <thead>
            <tr>
              {heading("self", "Self")}
              <td class="time" />
              {isComparing && heading("self-change", "Change")}
              {heading("total", "Total")}
              <td class="time" />
              {isComparing && heading("total-change", "Change")}
              {heading("name", "Function")}
            </tr>
          </thead>
          <tbody onKeyDown={onKeyDown}>
            {listed.map((row) => (
              <tr key={row.function} aria-current={row === chosen}>
                {[row.self, row.total].map((counts) => (
                  <>
                    <Share part={counts.samples} all={profile.samples} />
                    <td class="number faint time">{quantity(counts.samples, profile.sum)}</td>
                    {isComparing && <Change part={counts} all={profile} />}
                  </>
                ))}
                <FunctionName
                  shown={at(profile.functions, row.function)}
                  choose={choose}
                  isTabStop={row === tabStop}
                  takesFocus={row === chosen}
                />
              </tr>
            ))}
          </tbody>
        </table>
        {rows.length === 0 && (
          <Empty>
            No function {found ? "matches the search" : "has samples here"}.
            {found && (
              <button type="button" onClick={() => choose({ search: "" })}>
                Clear the search
              </button>
            )}
          </Empty>
        )}
        {rows.length > limit && (
          <button type="button" class="link" onClick={() => setLimit(4 * limit)}>
            Show more of the {count(rows.length)}
          </button>
        )}
      </div>
      {(chosen || selection.function) && (
        <aside aria-label="Details">
          {selection.function && (
            <button
              type="button"
              class="link close"
              aria-label="Close"
              title="Key: Esc"
              onClick={close}
            >
              ✕
            </button>
          )}
          {chosen ? (
            <FunctionDetails key={nameOf(chosen)} row={chosen} {...{ profile, isStore, choose }} />
          ) : (
            <p>
              <code>{selection.function}</code> has no samples in this selection.
            </p>
          )}
        </aside>
      )}
    </div>
  );
}

/** Changes come with the largest of either sign first, and reversed with the largest decrease first. */
function order(
  profile: Profile,
  column: string,
  isReversed: boolean,
): (one: FunctionRow, other: FunctionRow) => number {
  const sign = isReversed ? -1 : 1;
  const name = (row: FunctionRow) => at(profile.functions, row.function).name.toLowerCase();
  if (column === "name") return (one, other) => (name(one) < name(other) ? -sign : sign);
  const part = column.startsWith("total") ? "total" : "self";
  const size = (row: FunctionRow) => {
    if (!column.endsWith("change")) return row[part].samples;
    const points = change(row[part], profile);
    return isReversed ? points : Math.abs(points);
  };
  return (one, other) =>
    sign * (size(other) - size(one) || other.total.samples - one.total.samples);
}
