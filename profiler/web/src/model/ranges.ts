// Ranges that are made of whole bars of the chart.

import type { Range } from "./data.ts";
import type { Bar } from "./source.ts";

export const barAt = (bars: Bar[], time: number): Bar | undefined =>
  bars.find((bar) => bar.start <= time && time < bar.end);

export const barsIn = (bars: Bar[], [since, until]: Range): Bar[] =>
  bars.filter((bar) => Math.round(bar.end) > since && Math.round(bar.start) < until);

/** Widens the range to what its first and its last bar stand for. */
export function snapped(bars: Bar[], [since, until]: Range): Range {
  return [barAt(bars, since)?.extent[0] ?? since, barAt(bars, until - 1)?.extent[1] ?? until];
}

/**
 * Moves the range by so many bars, or with `onlyEnd` resizes it. A range that covers the whole chart
 * cannot move, and becomes the bar that one enters the chart at.
 */
export function stepped(
  bars: Bar[],
  [since, until]: Range,
  steps: number,
  onlyEnd: boolean,
): Range {
  const cells = cellsOf(bars);
  const [starts, ends] = [cells.map(([start]) => start), cells.map(([, end]) => end)];
  const first = Math.max(
    0,
    starts.findLastIndex((start) => start <= since),
  );
  const last = Math.min(ends.length - 1, ends.filter((end) => end < until).length);
  if (!onlyEnd && first === 0 && last === ends.length - 1)
    return cells.at(steps < 0 ? -1 : 0) ?? [since, until];
  const shortest = ends.findIndex((end) => end > (starts[first] ?? since));
  const step = Math.max(
    onlyEnd ? shortest - last : -first,
    Math.min(ends.length - 1 - last, steps),
  );
  const [from = since, to = until] = [starts[onlyEnd ? first : first + step], ends[last + step]];
  return from < to ? [from, to] : [since, until];
}

/** The extents that hold no other, so that both their starts and their ends rise. A bar may lie across two merged windows. */
function cellsOf(bars: Bar[]): Range[] {
  const cells: Range[] = [];
  const extents = bars.map((bar) => bar.extent);
  for (const extent of extents.sort((one, other) => one[1] - other[1] || other[0] - one[0])) {
    if (extent[0] > (cells.at(-1)?.[0] ?? -Infinity)) cells.push(extent);
  }
  return cells;
}

/** The bar with the busiest window, or with the most waits if nothing ran. */
export function highest(bars: Bar[]): Bar | undefined {
  const cores = (bar: Bar) => Math.max(bar.peak, bar.running);
  return bars.toSorted((one, other) => cores(other) - cores(one) || other.waiting - one.waiting)[0];
}

/** The last so many seconds of a store. Null unless that is a positive number. */
export function latest([first, last]: Range, seconds: string): Range | null {
  const length = Math.round(1000 * Number(seconds));
  return length > 0 ? [Math.max(first, last - length), Math.max(last, first + 1)] : null;
}
