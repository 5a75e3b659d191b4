// The samples that the filters leave, as every tab shows them.

import {
  at,
  type Group,
  isTask,
  type PageData,
  type PageFrame,
  type PageFunction,
  type PageSum,
  type Role,
  RUNNING,
  shownSum,
} from "./data.ts";
import { type Filter, matches } from "./filter.ts";
import { percent, percentAtLeast } from "./text.ts";

/** Samples in what is shown, and in what it is compared with. */
export interface Counts {
  samples: number;
  base: number;
}

export interface Row extends Counts {
  /** The frames that are shown, from the process to the leaf. */
  path: number[];
  stack: number;
  group: Group;
}

export interface Profile extends Counts {
  data: PageData;
  sum: PageSum;
  baseSum: PageSum | undefined;
  frames: PageFrame[];
  functions: PageFunction[];
  rows: Row[];
  whole: Counts;
  running: Counts;
}

/** The choice of frames that leaves every language out. */
export const NATIVE = "native";
/** The choice of frames that leaves every library out. */
export const OWN = "own";

export function select(
  data: PageData,
  filter: Filter,
  culpritFile: string,
  language: string,
): Profile {
  const isWanted = data.groups.map((group) => matches(filter, group));
  const blames = data.blames.filter(
    ([, culprit, isBroken]) => isBroken && at(data.culprits, culprit).file === culpritFile,
  );
  const broken = new Set(blames.map(([stack]) => stack));
  const pathOf = pathsIn(data, language);
  const rows = data.sums.flatMap((sum, side) =>
    sum.samples.flatMap((count, row): Row[] => {
      const [stack, group] = [at(sum.stack, row), at(sum.group, row)];
      if (count === 0 || !isWanted[group] || (culpritFile && !broken.has(stack))) return [];
      const [samples, base] = side === 0 ? [count, 0] : [0, count];
      return [
        {
          path: pathOf(at(data.stacks, stack)),
          stack,
          group: at(data.groups, group),
          samples,
          base,
        },
      ];
    }),
  );
  return {
    ...total(rows),
    data,
    sum: shownSum(data),
    baseSum: data.sums[1],
    frames: data.frames,
    functions: data.functions,
    rows,
    whole: total(rows.filter((row) => row.group.isWhole)),
    running: total(rows.filter((row) => row.group.state === RUNNING)),
  };
}

/** Gives the frames of a stack that are shown for a choice of frames. */
function pathsIn(data: PageData, choice: string): (stack: number[]) => number[] {
  const { frames, languages, noOwnCode } = data;
  const roleOf = (frame: number) => at(frames, frame).role;
  const shown = frames.some((frame) => frame.role === "hidden")
    ? (stack: number[]) => stack.filter((frame) => roleOf(frame) !== "hidden")
    : (stack: number[]) => stack;
  const absent = choice === OWN ? noOwnCode : languages.find(({ name }) => name === choice)?.absent;
  if (typeof absent === "number") {
    const isChosen = (frame: number) =>
      choice === OWN ? at(frames, frame).isOwn : at(frames, frame).language === choice;
    return (stack) => {
      const path = shown(stack).filter((frame) => isChosen(frame) || !at(frames, frame).isCode);
      if (path.some(isChosen)) return path;
      const withRole = (...roles: Role[]) => path.filter((frame) => roles.includes(roleOf(frame)));
      return [...withRole("process", "thread", "marker"), absent, ...withRole("state")];
    };
  }
  if (choice !== NATIVE) return shown;
  // A language's frames stand for native ones, so without a stand-in the rest would get false callers.
  const standIns = new Map<string | null, number>(languages.map((it) => [it.name, it.standIn]));
  const isStandIn = new Set(standIns.values());
  return (stack) =>
    shown(stack)
      .map((frame) => standIns.get(at(frames, frame).language) ?? frame)
      .filter((frame, depth, path) => !isStandIn.has(frame) || path[depth - 1] !== frame);
}

export interface Wholeness {
  /** The share, rounded down. Null if the input does not say which stacks are whole. */
  text: string | null;
  share: number;
  /** " in threads" where tasks are left out, as they can outnumber broken threads by far. */
  scope: string;
}

export function wholeness({ rows }: Profile, side: keyof Counts = "samples"): Wholeness {
  const present = rows.filter((row) => row[side] > 0);
  const threads = present.filter((row) => !isTask(row.group));
  const counted = threads.length > 0 ? threads : present;
  const [whole, all] = [
    total(counted.filter((it) => it.group.isWhole))[side],
    total(counted)[side],
  ];
  const isUnknown = 1000 * whole < all && counted.some((row) => row.group.isUnjudged);
  return {
    text: isUnknown ? null : percentAtLeast(whole, all),
    share: whole / all,
    scope: counted.length < present.length ? " in threads" : "",
  };
}

/** A large difference in whole or broken stacks, as `diff` words it. Folded stacks say only which are broken. */
export function wholenessDifference(profile: Profile): string | null {
  const { whole, rows, samples, base, data } = profile;
  const broken = total(
    rows.filter(({ group }) => !group.isWhole && group.verdict !== "unverified"),
  );
  const kinds = whole.samples > 0 && whole.base > 0 ? { whole, broken } : { broken };
  for (const [kind, part] of Object.entries(kinds)) {
    if (base === 0 || Math.abs(change(part, profile)) < data.policies.wholenessGap) continue;
    const [before, after] = [part.base / base, part.samples / samples].map((it) =>
      Math.round(100 * it),
    );
    return `${before}% of the stacks are known to be ${kind} before, and ${after}% after`;
  }
  return null;
}

/** Says how many samples have lost frames for being rare. Null if none has. */
export function rarity({ rows, frames, functions, samples, base }: Profile): string | null {
  const isRare = frames.map((frame) => at(functions, frame.function).isRare);
  if (!isRare.includes(true)) return null;
  const rare = total(rows.filter(({ path }) => path.some((frame) => isRare[frame])));
  const before = base > 0 ? `, and ${percent(rare.base, base)} before` : "";
  const text = `${percent(rare.samples, samples)} of the samples are in merged rare stacks${before}`;
  return rare.samples + rare.base > 0 ? text : null;
}

export function total(rows: Counts[]): Counts {
  const sum = { samples: 0, base: 0 };
  for (const row of rows) add(sum, row);
  return sum;
}

export function add(sum: Counts, { samples, base }: Counts): void {
  sum.samples += samples;
  sum.base += base;
}

/** Adds `counts` under `key`. */
export function tally<K>(sums: Map<K, Counts>, key: K, counts: Counts): void {
  const sum = sums.get(key);
  if (sum) add(sum, counts);
  else sums.set(key, { samples: counts.samples, base: counts.base });
}

/** Returns the sums with the largest first. */
export function ranked<K>(sums: Map<K, Counts>): [K, Counts][] {
  return [...sums].sort(
    ([, one], [, other]) => other.samples - one.samples || other.base - one.base,
  );
}

/** How a part's share has changed, in percentage points. */
export function change(part: Counts, all: Counts): number {
  return (100 * part.samples) / (all.samples || 1) - (100 * part.base) / (all.base || 1);
}
