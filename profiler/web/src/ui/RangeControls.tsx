// Ranges by name, for when dragging is too rough.

import type { JSX } from "preact";
import type { Range } from "../model/data.ts";
import type { Selection } from "../model/selection.ts";
import { span } from "../model/text.ts";
import type { Choose } from "./hooks.ts";
import { type Option, Select } from "./Select.tsx";

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const LATEST: [string, number][] = [
  ["5 min", 5 * MINUTE],
  ["hour", HOUR],
  ["day", DAY],
];

interface Props {
  extent: Range;
  isStore: boolean;
  /** What is under the pointer, or what the chart is waiting for. */
  readout: string;
  selection: Selection;
  choose: Choose;
}

export function RangeControls({
  extent,
  isStore,
  readout,
  selection: { range, last: followed, base, shown },
  choose,
}: Props): JSX.Element {
  const [first] = extent;
  const [since, until] = range ?? extent;
  const bases: [string, Range][] = [
    ["the same length before", [2 * since - until, since]],
    ["the minute before", [since - MINUTE, since]],
    ["the hour before", [since - HOUR, since]],
    ["a day earlier", [since - DAY, until - DAY]],
  ];
  const offered = bases.filter(
    ([, [start, end]], index) => end > first && (isStore || index === 0 || start >= first),
  );
  const options = offered.map(([name, it]): Option => [it.join(), name]);
  if (base && !options.some(([value]) => value === base.join()))
    options.push([base.join(), span(base, isStore)]);
  // A button that does not apply keeps its place, so that nothing moves under the pointer.
  const button = (label: string, applies: boolean, changes: Partial<Selection>) => (
    <button type="button" disabled={!applies} onClick={() => choose(changes)}>
      {label}
    </button>
  );
  return (
    <div class="toolbar">
      <strong id="range" aria-live="polite">
        {range ? span(range, isStore) : "The whole recording"}
      </strong>
      <div class="buttons">
        {isStore &&
          LATEST.map(([name, length]) => (
            <button
              type="button"
              key={name}
              title="Follows new windows"
              aria-pressed={followed === String(length / 1000)}
              onClick={() => choose({ range: null, last: String(length / 1000), shown: null })}
            >
              Last {name}
            </button>
          ))}
        {button("All", range !== null, { range: isStore ? extent : null, shown: null })}
        {button("Zoom in", range !== null && range.join() !== (shown ?? extent).join(), {
          shown: range,
        })}
        {button("Zoom out", shown !== null, { shown: null })}
      </div>
      <Select
        label="Compare with"
        options={[["", "nothing"], ...options]}
        value={base?.join() ?? ""}
        onChange={(value) =>
          choose({ base: value ? (value.split(",").map(Number) as Range) : null })
        }
      />
      <span class="readout">{readout || "Drag to select, Shift-drag to compare"}</span>
    </div>
  );
}
