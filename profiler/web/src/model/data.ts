// What fp-profile sends: `format/page/data.rs`, `query/history.rs` and `view/source.rs` write it.

export type Color = [red: number, green: number, blue: number];
/** In milliseconds: since 1970 for a store, and since its start for a recording. */
export type Range = [since: number, until: number];

export type Kind =
  | "process"
  | "thread"
  | "native"
  | "inlined"
  | "jit"
  | "python"
  | "javascript"
  | "inlined_javascript"
  | "java"
  | "inlined_java"
  | "kernel"
  | "marker"
  /** A culprit that Python frames stand for. */
  | "hidden"
  /** The reason for a wait. */
  | "state"
  /** Only in the page: for frames that are left out. */
  | "stand-in";

/** The frames that have one short name, and one file if that name is in several. */
export interface Func {
  name: string;
  kind: Kind;
  color: Color;
}

export interface Frame {
  function: number;
  /** In full. */
  name: string;
  kind: Kind;
  /** An inlined call has its own. */
  color: Color;
  /** The binary, or the Python file. */
  file: string | null;
  buildId: string | null;
  source: string | null;
  line: number | null;
  unnamed: string | null;
  culprit: number | null;
  /** Its callers are still missing. */
  isBreak: boolean;
}

/** A function without a frame pointer. */
export interface Culprit {
  function: string;
  file: string;
  package: string | null;
  effect: "truncates" | "skips";
  fix: string;
}

/** All that samples can be filtered by. */
export interface Group {
  process: string;
  pid: number | null;
  thread: string | null;
  tid: number | null;
  unit: string | null;
  container: string | null;
  namespace: string | null;
  pod: string | null;
  container_name: string | null;
  /** `running`, or the reason for a wait. */
  state: string;
  verdict: string;
}

/** A profile. Its rows are the columns `stack`, `group` and `samples`. */
export interface Sum {
  title: string;
  mode: "cpu" | "wall" | "off_cpu";
  /** Zero if it is not known, as is `seconds`. */
  frequency: number;
  started: number | null;
  seconds: number;
  lost: number;
  notes: string[];
  /** False if the kernel that it was recorded on cannot run repair. */
  repairable: boolean;
  stack: number[];
  group: number[];
  samples: number[];
  log: Log | null;
}

/** Single samples in order of time. */
export interface Log {
  /** From the sample before to the last period of this one. */
  microseconds: number[];
  row: number[];
  weight: number[];
}

export interface Data {
  legend: [meaning: string, Color][];
  functions: Func[];
  frames: Frame[];
  culprits: Culprit[];
  /** Frames from the process to the leaf. */
  stacks: number[][];
  blames: [stack: number, culprit: number, isStillBroken: boolean][];
  groups: Group[];
  /** What is shown, and what it is compared with. */
  sums: [Sum] | [Sum, Sum];
}

export interface History {
  groups: Group[];
  bars: {
    start: number;
    end: number;
    /** In seconds, without gaps. */
    observed: number;
    /** The most cores of any one window. */
    peak: number;
    /** By group. */
    seconds: Record<number, number>;
  }[];
  /** Windows that have not been read yet. */
  pending: number;
}

export type Overview =
  | { kind: "files"; names: string[]; areAlike: boolean }
  | { kind: "store"; name: string; extent: Range | null }
  /** Only in a page that holds its profile. */
  | { kind: "recording"; extent: Range };

export const RUNNING = "running";
/** The state of an asyncio task, which is no thread. */
export const TASK = "await";

/** Whether it has a row in the table of functions. A wait's own time is its reason's, as in `top`. */
export const ownsTime = ({ kind }: Func): boolean =>
  !["process", "thread", "marker", "hidden"].includes(kind);

export const isWhole = ({ verdict }: Group): boolean =>
  verdict === "complete" || verdict === "repaired";

/** For an index that came with the data, and so is in range. */
export function at<T>(items: ArrayLike<T>, index: number): T {
  return items[index] as T;
}
