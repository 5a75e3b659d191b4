// The chart and the lanes, and the ranges that are selected on them.

import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import type { Policies, Range } from "../model/data.ts";
import type { Filter } from "../model/filter.ts";
import { NO_FILTERS, type Selection } from "../model/selection.ts";
import type { Chart, Source, Wake } from "../model/source.ts";
import { counted, moment } from "../model/text.ts";
import { Area, Axis } from "./Area.tsx";
import type { Answer, Choose } from "./hooks.ts";
import { Lanes, type WakeAt } from "./Lanes.tsx";
import { RangeControls } from "./RangeControls.tsx";

/** A shorter drag is a click. */
const LEAST_DRAG_PX = 3;
/** An arrow key moves by one of this many parts of the chart. */
const KEY_STEPS = 50;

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
  const [pointedWake, setPointedWake] = useState<Wake | undefined>(undefined);
  const shown = selection.shown ?? extent;
  const [since, length] = [shown[0], shown[1] - shown[0]];
  const bars = chart.value?.bars ?? [];
  const barAt = (time: number) => bars.find((bar) => bar.start <= time && time < bar.end);
  const ranges = { ...selection, ...(drag && { [drag.what]: between(drag.from, drag.to) }) };

  const timeOf = ({ clientX, currentTarget }: PointerEvent) => {
    const { left, width } = (currentTarget as Element).getBoundingClientRect();
    return since + length * Math.max(0, Math.min(1, (clientX - left) / width));
  };
  // A store's windows count in full, so the range should show that.
  const snapped = ([from, to]: Range): Range =>
    isStore ? [barAt(from)?.start ?? from, barAt(to - 1)?.end ?? to] : [from, to];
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
  const onPointerMove = (event: PointerEvent, wake: Wake | undefined) => {
    setPointedWake(wake);
    const time = timeOf(event);
    setPointer(time);
    setDrag((old) => old && { ...old, to: time });
  };
  const onPointerUp = (event: PointerEvent, wake: Wake | undefined) => {
    if (!drag) return;
    const bar = barAt(drag.from);
    if (Math.abs(event.clientX - drag.startX) >= LEAST_DRAG_PX)
      choose({ [drag.what]: snapped(between(drag.from, timeOf(event))) });
    else if (wake && drag.what === "range")
      choose({ ...NO_FILTERS, zoom: [], thread: String(wake.tid), range: wake.range });
    else if (bar) choose({ [drag.what]: between(bar.start, bar.end) });
    setDrag(null);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const step = (length / KEY_STEPS) * ({ ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? 0);
    if (event.key === "Escape") choose({ range: isStore ? shown : null, base: null });
    if (!step) return;
    event.preventDefault();
    const [from, to] = selection.range ?? shown;
    const room = Math.max(shown[0] - from, Math.min(shown[1] - to, step));
    const moved = event.shiftKey
      ? between(from, Math.max(from + Math.abs(step), to + Math.min(step, shown[1] - to)))
      : between(from + room, to + room);
    choose({ range: moved }, "replace");
  };

  const place = (from: number, to: number) => {
    const [left, right] = [from, to].map((time) =>
      Math.max(0, Math.min(100, (100 * (time - since)) / length)),
    ) as Range;
    return { left: `${left}%`, width: `${right - left}%` };
  };
  const isInSight = (range: Range | null): range is Range =>
    range !== null && range[1] > shown[0] && range[0] < shown[1];
  const plot = (children: ComponentChildren, wakeAt?: WakeAt) => (
    <div
      class="plot"
      style={{ cursor: wakeAt && pointedWake ? "pointer" : undefined }}
      onPointerDown={onPointerDown}
      onPointerMove={(event) => onPointerMove(event, wakeAt?.(event))}
      onPointerUp={(event) => onPointerUp(event, wakeAt?.(event))}
      onPointerCancel={() => setDrag(null)}
      onPointerLeave={() => setPointer(null)}
    >
      {children}
      {isInSight(ranges.base) && <div class="range base" style={place(...ranges.base)} />}
      {isInSight(ranges.range) && <div class="range" style={place(...ranges.range)} />}
      {pointer !== null && <div class="pointer" style={place(pointer, pointer)} />}
    </div>
  );

  const [hasRunning, hasWaits] = [
    bars.some((bar) => bar.running > 0),
    bars.some((bar) => bar.waiting > 0),
  ];
  const pointed = pointer === null ? undefined : barAt(pointer);
  const status = chart.value?.pending
    ? `Reading ${counted(chart.value.pending, "more window")}…`
    : chart.isLoading && !chart.value
      ? "Loading…"
      : "";
  const readout =
    pointer === null
      ? (chart.error ?? status)
      : pointedWake
        ? `This wait was ended by ${pointedWake.name} (${pointedWake.tid}). Click for what that did.`
        : `${moment(pointer, isStore)}${pointed ? `: ${pointed.running.toFixed(2)} cores` : ""}${pointed && hasWaits ? `, ${pointed.waiting.toFixed(1)} waiting` : ""}`;
  return (
    <section class="timeline" aria-label="Time">
      <RangeControls {...{ extent, isStore, selection, choose, readout }} />
      <div
        class="chart"
        role="application"
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the arrow keys move the range
        tabIndex={0}
        onKeyDown={onKeyDown}
        aria-label="Chart. Shift and the arrow keys resize the range, and the arrow keys move it."
      >
        <div class="track">
          <div class="labels">
            {(hasRunning || !hasWaits) && <span>CPU cores</span>}
            {hasWaits && <span>Waiting {chart.value?.ofTasks ? "tasks" : "threads"}</span>}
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

function between(one: number, other: number): Range {
  const from = Math.round(Math.min(one, other));
  return [from, Math.max(from + 1, Math.round(Math.max(one, other)))];
}
