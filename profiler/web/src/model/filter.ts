// Which groups of samples a selection is about.

import { type Group, type GroupLabel, RUNNING, TASK } from "./data.ts";
import { FILTERS, type FilterName, type LabelChoice, type Selection } from "./selection.ts";

export type Filter = Record<FilterName, string> & { labels: LabelChoice[] };

/** The value that picks this group, or null if it has none. */
export function filterValue(group: Group, name: FilterName): string | null {
  const value = name === "thread" ? (group.tid ?? group.thread) : group[name];
  return value === null ? null : String(value);
}

export const labelOf = (group: Group, key: string): GroupLabel | undefined =>
  group.labels.find((label) => label.key === key);

function hasLabel(group: Group, [key, wanted]: LabelChoice): boolean {
  const label = labelOf(group, key);
  if (!label) return false;
  const { value, shortName, isId } = label;
  return value === wanted || shortName === wanted || (isId && value.startsWith(wanted));
}

export function matches(filter: Filter, group: Group): boolean {
  if (!filter.labels.every((choice) => hasLabel(group, choice))) return false;
  return FILTERS.every((name) => {
    const wanted = filter[name];
    if (name === "state" && wanted === "all") return true;
    if (name === "state" && wanted === "waiting") return group.state !== RUNNING;
    if (name === "verdict" && wanted === "whole") return group.isWhole;
    if (name === "verdict" && wanted === "broken") return !group.isWhole;
    return wanted === "" || wanted === filterValue(group, name);
  });
}

/** As with `report`, a store shows CPU time until more is asked for. */
export function filterOf(selection: Selection, isStore: boolean): Filter {
  const { process, pid, thread, state, verdict, labels } = selection;
  return { process, pid, thread, verdict, labels, state: state || (isStore ? RUNNING : "all") };
}

/** The chart always has CPU time, and the waits of threads unless one reason is chosen. */
export function rowInChart(filter: Filter, group: Group): "running" | "waiting" | null {
  if (!matches({ ...filter, state: "all" }, group)) return null;
  if (group.state === RUNNING) return "running";
  const isOneReason = ![RUNNING, "all", "waiting"].includes(filter.state);
  return (isOneReason ? group.state === filter.state : group.state !== TASK) ? "waiting" : null;
}
