// The chart and the lanes, and the ranges that are selected on them.

import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { type Policies, type Range, RUNNING } from "../model/data.ts";
import type { Filter } from "../model/filter.ts";
import { barAt, barsIn, highest, snapped, stepped } from "../model/ranges.ts";
import { NO_FILTERS, type Selection } from "../model/selection.ts";
import type { Bar, Chart, Source, Wake } from "../model/source.ts";
import { counted, moment } from "../model/text.ts";
import { Area, Axis } from "./Area.tsx";
import type { Answer, Choose } from "./hooks.ts";
import { type LanePoint, type LanePointAt, Lanes } from "./Lanes.tsx";
import { RangeControls } from "./RangeControls.tsx";

/** A shorter drag is a click. */
const LEAST_DRAG_PX = 3;
/** Page Up and Page Down move by this many bars. */
const PAGE_BARS = 10;

interface Props {
  source: Source;
  /** Undefined until the first profile has arrived. */
  policies: Policies | undefined;
  chart: Answer<Chart>;
  extent: Range;
  filter: Filter;
  isStore: boolean;
  selection: Selection;
  choose: Choose;
}

interface Drag {
  /** With Shift, a drag selects what to compare with. */
  what: "range" | "base";
  startX: number;
  from: number;
  to: number;
}

export function Timeline({
  source,
  policies,
  chart,
  extent,
  filter,
  isStore,
  selection,
  choose,
}: Props): JSX.Element {
  const [drag, setDrag] = useState<Drag | null>(null);
  const [pointer, setPointer] = useState<number | null>(null);
  const [inLane, setInLane] = useState<LanePoint | undefined>(undefined);
  const shown = selection.shown ?? extent;
  const [since, length] = [shown[0], shown[1] - shown[0]];
  const bars = chart.value?.bars ?? [];
  const ranges = { ...selection, ...(drag && { [drag.what]: between(drag.from, drag.to) }) };

  const timeOf = ({ clientX, currentTarget }: PointerEvent) => {
    const { left, width } = (currentTarget as Element).getBoundingClientRect();
    return since + length * Math.max(0, Math.min(1, (clientX - left) / width));
  };
  const onPointerDown = (event: PointerEvent) => {
    if (event.button !== 0) return;
    (event.currentTarget as Element).setPointerCapture(event.pointerId);
    setDrag({
      what: event.shiftKey ? "base" : "range",
      startX: event.clientX,
      from: timeOf(event),
      to: timeOf(event),
    });
  };
  const onPointerMove = (event: PointerEvent, point: LanePoint | undefined) => {
    setInLane(point);
    const time = timeOf(event);
    setPointer(time);
    setDrag((old) => old && { ...old, to: time });
  };
  const onPointerUp = (event: PointerEvent, wake: Wake | undefined) => {
    if (!drag) return;
    const [bar, dragged] = [barAt(bars, drag.from), between(drag.from, timeOf(event))];
    if (Math.abs(event.clientX - drag.startX) >= LEAST_DRAG_PX)
      choose({ [drag.what]: isStore ? snapped(bars, dragged) : dragged });
    else if (wake && drag.what === "range")
      choose({ ...NO_FILTERS, zoom: [], thread: String(wake.tid), range: wake.range });
    else if (bar) choose({ [drag.what]: bar.extent });
    setDrag(null);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const range = selection.range ?? shown;
    const step = (steps: number) => stepped(bars, range, steps, event.shiftKey);
    const move = {
      ArrowLeft: () => step(-1),
      ArrowRight: () => step(1),
      PageUp: () => step(-PAGE_BARS),
      PageDown: () => step(PAGE_BARS),
      Home: () => bars[0]?.extent,
      End: () => bars.at(-1)?.extent,
      Enter: () => highest(barsIn(bars, range))?.extent,
    }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || (!move && event.key !== "Escape")) return;
    event.preventDefault();
    if (move) choose({ range: move() ?? range }, "replace");
    else choose({ range: isStore ? shown : null, base: null });
  };

  const place = (from: number, to: number) => {
    const [left, right] = [from, to].map((time) =>
      Math.max(0, Math.min(100, (100 * (time - since)) / length)),
    ) as Range;
    return { left: `${left}%`, width: `${right - left}%` };
  };
  const isInSight = (range: Range | null): range is Range =>
    range !== null && range[1] > shown[0] && range[0] < shown[1];
  const plot = (children: ComponentChildren, pointAt?: LanePointAt) => (
    <div
      class="plot"
      style={{ cursor: pointAt && inLane?.wake ? "pointer" : undefined }}
      onPointerDown={onPointerDown}
      onPointerMove={(event) => onPointerMove(event, pointAt?.(event))}
      onPointerUp={(event) => onPointerUp(event, pointAt?.(event)?.wake)}
      onPointerCancel={() => setDrag(null)}
      onPointerLeave={() => setPointer(null)}
    >
      {children}
      {isInSight(ranges.base) && <div class="range base" style={place(...ranges.base)} />}
      {isInSight(ranges.range) && <div class="range" style={place(...ranges.range)} />}
      {pointer !== null && <div class="pointer" style={place(pointer, pointer)} />}
    </div>
  );

  // No filter adds or removes a row, as that would move the lanes under the pointer.
  const states = chart.value?.states ?? [];
  const [hasRunning, hasWaits] = [states.includes(RUNNING), states.some((it) => it !== RUNNING)];
  const ofTasks = chart.value?.ofTasks && bars.some((bar) => bar.waiting > 0);
  const status = chart.value?.pending
    ? `Reading ${counted(chart.value.pending, "more window")}…`
    : chart.isLoading && !chart.value
      ? "Loading…"
      : "";
  const describe = (time: number) => {
    const bar = barAt(bars, time);
    const waker =
      inLane?.wake &&
      `, ended by ${inLane.wake.name} (${inLane.wake.tid}). Click for what that did.`;
    const what = inLane ? inLane.text + (waker ?? "") : bar && describeBar(bar, hasWaits);
    return `${moment(time, isStore)}${what ? `: ${what}` : ""}`;
  };
  const readout = pointer === null ? (chart.error ?? status) : describe(pointer);
  return (
    <section class="timeline" aria-label="Time">
      <RangeControls {...{ extent, isStore, selection, choose, readout }} />
      <div
        class="chart"
        data-takes-focus
        role="application"
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the arrow keys move the range
        tabIndex={0}
        onKeyDown={onKeyDown}
        aria-label="Chart. The arrow keys move the range by a bar, and with Shift resize it. Enter selects its highest bar."
      >
        <div class="track">
          <div class="labels">
            {(hasRunning || !hasWaits) && <span>CPU cores</span>}
            {hasWaits && <span>Waiting {ofTasks ? "tasks" : "threads"}</span>}
          </div>
          {plot(
            <>
              {(hasRunning || !hasWaits) && <Area bars={bars} shown={shown} row="running" />}
              {hasWaits && <Area bars={bars} shown={shown} row="waiting" />}
            </>,
          )}
        </div>
        <Axis shown={shown} isStore={isStore} />
      </div>
      {source.lanes && policies && <Lanes {...{ source, policies, shown, filter, plot, choose }} />}
    </section>
  );
}

function describeBar({ running, peak, waiting }: Bar, hasWaits: boolean): string {
  const [mean, most] = [running.toFixed(2), Math.max(running, peak).toFixed(2)];
  const busiest = most === mean ? "" : `, ${most} in the busiest window`;
  return `${mean} cores${busiest}${hasWaits ? `, ${waiting.toFixed(1)} waiting` : ""}`;
}

function between(one: number, other: number): Range {
  const from = Math.round(Math.min(one, other));
  return [from, Math.max(from + 1, Math.round(Math.max(one, other)))];
}
