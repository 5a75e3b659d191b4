// Where the page gets its answers: from `fp-profile view`, or from the profile inside it.

import type { Overview, PageData, Range } from "./data.ts";
import type { Filter } from "./filter.ts";

export interface Question {
  range: Range | null;
  base: Range | null;
  file: string;
  baseFile: string;
  wall: boolean;
}

/** `running` and `waiting` are numbers of threads, on average. */
export interface Bar {
  start: number;
  end: number;
  /** What a selection of the bar takes, as a store's windows count in full. */
  extent: Range;
  running: number;
  waiting: number;
  /** The most cores of any one window. Zero in a recording. */
  peak: number;
}

export interface Chart {
  bars: Bar[];
  /** Whether what waits in the bars is tasks, and not threads. */
  ofTasks: boolean;
  /** The states that any sample has, filtered or not. */
  states: string[];
  /** How many windows are yet to be read. While any are, asking again gives more. */
  pending: number;
}

export interface Lane {
  tid: number;
  name: string;
  /** For each column: the share of it in which the thread ran, and what it mostly waited for. */
  running: Float32Array;
  reasons: (string | undefined)[];
  /** For each column: the end of that wait, if a thread of the profile has brought it about. */
  wakes: (Wake | undefined)[];
}

/** The thread that has ended a wait, and the time of that wait. */
export interface Wake {
  tid: number;
  name: string;
  range: Range;
}

export interface Source {
  overview(): Promise<Overview>;
  profile(question: Question, signal: AbortSignal): Promise<PageData>;
  chart(shown: Range, filter: Filter, signal: AbortSignal): Promise<Chart>;
  /** The threads that ran most, and how many there are. */
  lanes?(shown: Range, filter: Filter, columns: number): { lanes: Lane[]; threads: number };
}
