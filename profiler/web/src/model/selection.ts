// All that the user has chosen. It lives in the URL, so reload and Back work.

import type { Range } from "./data.ts";

/** The filters on what every sample has. Those on labels depend on the data. */
export const FILTERS = ["process", "pid", "thread", "state", "verdict"] as const;
export type FilterName = (typeof FILTERS)[number];

const TEXTS = [
  ...FILTERS,
  /** The file whose code broke the stacks. */
  "culprit",
  /** So many seconds up to a store's newest window, in place of `range`. */
  "last",
  /** An index, or `all`. */
  "file",
  "baseFile",
  /** A language's name, `native` or `own`. */
  "frames",
  "tab",
  "inverted",
  "search",
  "function",
  "sort",
  "theme",
] as const;
/** `shown` is what the chart spans. */
const RANGES = ["range", "base", "shown"] as const;

/** Any other name in the URL is a label's key. This prefix sets off a key that is one of these. */
const LABEL_PREFIX = "label.";
const RESERVED: readonly string[] = [...TEXTS, ...RANGES, "zoom"];

export type LabelChoice = [key: string, value: string];

/** An empty text means that nothing is chosen. */
export type Selection = Record<(typeof TEXTS)[number], string> &
  Record<(typeof RANGES)[number], Range | null> & {
    /** The names from the root to the box that fills the graph. */
    zoom: string[];
    labels: LabelChoice[];
  };

export function fromHash(hash: string): Selection {
  const given = new URLSearchParams(hash.slice(1));
  const range = (name: string): Range | null => {
    const [since = NaN, until = NaN] = (given.get(name) ?? "").split("_").map(Number);
    return since < until && [since, until].every(isTime) ? [since, until] : null;
  };
  const labels = [...given]
    .filter(([name, value]) => value && !RESERVED.includes(name))
    .map(([name, value]) => [keyOf(name), value] as const);
  return Object.fromEntries([
    ["labels", [...new Map(labels)]],
    ...TEXTS.map((name) => [name, given.get(name) ?? ""]),
    ...RANGES.map((name) => [name, range(name)]),
    ["zoom", given.getAll("zoom")],
  ]) as Selection;
}

export function toHash(selection: Selection): string {
  const pairs = [
    ...RANGES.map((name) => [name, selection[name]?.join("_") ?? ""]),
    ...TEXTS.map((name) => [name, selection[name]]),
    ...selection.labels.map(([key, value]) => [nameInUrl(key), value]),
  ].filter(([, value]) => value);
  return `#${new URLSearchParams([...pairs, ...selection.zoom.map((name) => ["zoom", name])])}`;
}

export const NO_FILTERS: Partial<Selection> = {
  ...Object.fromEntries([...FILTERS, "culprit"].map((name) => [name, ""])),
  labels: [],
};

/** Each filter that is set, as its name or key and its value. */
export function chosenFilters(selection: Selection): [name: string, value: string][] {
  const fixed = FILTERS.map((name): [string, string] => [name, selection[name]]);
  return [...fixed.filter(([, value]) => value), ...selection.labels];
}

const nameInUrl = (key: string) =>
  RESERVED.includes(key) || key.startsWith(LABEL_PREFIX) ? LABEL_PREFIX + key : key;

const keyOf = (name: string) =>
  name.startsWith(LABEL_PREFIX) ? name.slice(LABEL_PREFIX.length) : name;

const isTime = (time: number) => Number.isInteger(time) && !Number.isNaN(new Date(time).getTime());
