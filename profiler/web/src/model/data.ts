// What fp-profile sends. The types are generated from Rust's, and the rules come with the data.

import type { Group, PageData, PageSum, ServerOverview } from "./generated.ts";
import { RUNNING } from "./generated.ts";

export * from "./generated.ts";

export type Color = [red: number, green: number, blue: number];
/** Two times in milliseconds: since 1970 for a store, and since its start for a recording. */
export type Range = [since: number, until: number];

/** Only a page that holds its profile has a recording. */
export type Overview = ServerOverview | { kind: "recording"; extent: Range };

/** The profile that is shown, as opposed to the one that it is compared with. */
export const shownSum = (data: PageData): PageSum => at(data.sums, 0);

/** A task, such as a parked goroutine, waits and has no thread. */
export const isTask = (group: Group): boolean => group.tid === 0 && group.state !== RUNNING;

/** The item at an index that came with the data, and so is in range. */
export function at<T>(items: ArrayLike<T>, index: number): T {
  return items[index] as T;
}
