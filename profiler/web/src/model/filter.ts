// Which groups of samples a selection is about.

import { at, type Group, type GroupLabel, isTask, RUNNING } from "./data.ts";
import { FILTERS, type FilterName, type LabelChoice, type Selection } from "./selection.ts";

/** The value of the state filter that leaves out the idle waits. */
export const BUSY = "busy";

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
    if (name === "state" && wanted === BUSY) return !group.isIdle;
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

type ChartRow = "running" | "waiting" | null;

/** Tasks' time is not threads' time, so the chart has that of tasks only if the filter leaves no thread's wait. */
export function rowsInChart(
  filter: Filter,
  groups: Group[],
): { rows: ChartRow[]; ofTasks: boolean } {
  const rows = groups.map((group) => rowInChart(filter, group));
  const ofTasks = groups.every((group, index) => rows[index] !== "waiting" || isTask(group));
  const isLeftOut = (index: number) => !ofTasks && isTask(at(groups, index));
  return { rows: rows.map((row, index) => (isLeftOut(index) ? null : row)), ofTasks };
}

/** The chart always has CPU time, and all waits unless one reason is chosen. */
function rowInChart(filter: Filter, group: Group): ChartRow {
  if (!matches({ ...filter, state: "all" }, group)) return null;
  if (group.state === RUNNING) return "running";
  if (filter.state === BUSY && group.isIdle) return null;
  const isOneReason = ![RUNNING, "all", BUSY, "waiting"].includes(filter.state);
  return !isOneReason || group.state === filter.state ? "waiting" : null;
}
