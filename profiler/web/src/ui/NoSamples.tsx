// Why there is nothing to show, and what to do about it.

import type { JSX } from "preact";
import { type Overview, RUNNING } from "../model/data.ts";
import type { Filter } from "../model/filter.ts";
import type { Profile } from "../model/profile.ts";
import { barsIn } from "../model/ranges.ts";
import { NO_FILTERS, type Selection } from "../model/selection.ts";
import type { Chart } from "../model/source.ts";
import type { Answer, Choose } from "./hooks.ts";
import { Empty, Loading } from "./Messages.tsx";

export function EmptyStore({ path }: { path: string }): JSX.Element {
  return (
    <Empty>
      <span>
        The store <code>{path}</code> is empty. Its first window will appear here once it ends. If
        none does, start the service with <code>sudo systemctl start fp-profile</code>, or give{" "}
        <code>view</code> the <code>--store</code> that it writes to.
      </span>
    </Empty>
  );
}

interface Props {
  overview: Overview;
  profile: Profile;
  chart: Answer<Chart>;
  filter: Filter;
  selection: Selection;
  choose: Choose;
}

export function NoSamples({
  overview,
  profile,
  chart,
  filter,
  selection,
  choose,
}: Props): JSX.Element {
  const offer = (text: string, action: string, changes: Partial<Selection>) => (
    <Empty>
      {text}
      <button type="button" data-takes-focus onClick={() => choose(changes)}>
        {action}
      </button>
    </Empty>
  );
  const isStore = overview.kind === "store";
  // A store's sum has only CPU time, so it takes the chart to know what else there is.
  if (isStore && !chart.value && !chart.error) return <Loading />;
  const bars = barsIn(chart.value?.bars ?? [], selection.range ?? [-Infinity, Infinity]);
  const hasOnlyWaits =
    bars.some((bar) => bar.waiting > 0) && bars.every((bar) => bar.running === 0);
  if (filter.state === RUNNING && hasOnlyWaits)
    return offer("This selection has only waits, and no CPU time.", "Show the waits", {
      state: "all",
    });
  if (profile.sum.samples.some((count) => count > 0))
    return offer("No samples match the filters.", "Clear the filters", NO_FILTERS);
  if (isStore && overview.filters.length > 0) {
    const isEverywhere =
      !selection.shown && chart.value?.pending === 0 && chart.value.states.length === 0;
    return (
      <Empty>
        No sample in {isEverywhere ? "the store" : "this range"} has{" "}
        {overview.filters.join(" and ")}.{" "}
        {isEverywhere ? "Start" : "Select another range, or start"} fp-profile view without filters
        to see what there is.
      </Empty>
    );
  }
  return <Empty>There are no samples in this range. Drag over the chart to select another.</Empty>;
}
