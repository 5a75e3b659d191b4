// One row of the chart, and the axis under it.

import { nice, ticks } from "d3-array";
import { timeTicks } from "d3-time";
import type { JSX } from "preact";
import { useMemo, useRef } from "preact/hooks";
import type { Range } from "../model/data.ts";
import type { Bar } from "../model/source.ts";
import { dateAndTime, zone } from "../model/text.ts";
import { useWidth } from "./hooks.ts";

const TICK_SPACING_PX = 110;

interface Props {
  bars: Bar[];
  shown: Range;
  row: "running" | "waiting";
}

export function Area({ bars, shown: [since, until], row }: Props): JSX.Element {
  const { top, peaks, means } = useMemo(() => {
    const peak = (bar: Bar) => Math.max(bar[row], row === "running" ? bar.peak : 0);
    // Rounding must not take a steady core to the next step.
    const [, top] = nice(0, 0.98 * Math.max(0.01, ...bars.map(peak)), 4);
    const x = (time: number) => (1000 * (time - since)) / (until - since);
    const outline = (height: (bar: Bar) => number) =>
      bars.map((bar) => `M${x(bar.start)} 1V${1 - height(bar) / top}H${x(bar.end)}V1`).join("");
    return { top, peaks: outline(peak), means: outline((bar) => bar[row]) };
  }, [bars, since, until, row]);
  return (
    <div class={`area ${row}`}>
      <svg viewBox="0 0 1000 1" preserveAspectRatio="none" aria-hidden="true">
        <path class="peaks" d={peaks} />
        <path d={means} />
      </svg>
      <span>{top}</span>
    </div>
  );
}

export function Axis({
  shown: [since, until],
  isStore,
}: {
  shown: Range;
  isStore: boolean;
}): JSX.Element {
  const element = useRef<HTMLDivElement>(null);
  const count = Math.max(2, useWidth(element) / TICK_SPACING_PX);
  const times = isStore
    ? timeTicks(new Date(since), new Date(until), count).map(Number)
    : ticks(since, until, count);
  const label = (tick: number) => {
    if (!isStore) return `${tick / 1000} s`;
    const [date, time] = dateAndTime(tick);
    if (tick % 1000 !== 0) return `.${String(tick % 1000).padStart(3, "0")}`;
    if (time === "00:00:00") return date;
    return times.every((it) => it % 60_000 === 0) ? time.slice(0, 5) : time;
  };
  return (
    <div class="track">
      <div class="zone">{isStore && zone(until)}</div>
      <div class="axis" ref={element}>
        {times
          .filter((tick) => (until - tick) * count > 0.4 * (until - since))
          .map((tick) => (
            <span key={tick} style={{ left: `${(100 * (tick - since)) / (until - since)}%` }}>
              {label(tick)}
            </span>
          ))}
      </div>
    </div>
  );
}
