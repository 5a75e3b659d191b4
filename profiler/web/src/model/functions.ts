// Time by function, and what there is to know about one.

import { at, type PageData, type PageFrame } from "./data.ts";
import { add, type Counts, type Profile, ranked, tally } from "./profile.ts";

export interface FunctionRow {
  function: number;
  self: Counts;
  total: Counts;
}

/** A sample is its innermost function's own, and counts once in the total of a recursive one. */
export function functionRows({ rows, frames, functions }: Profile): FunctionRow[] {
  const none = () => ({ samples: 0, base: 0 });
  const table = functions.map((it, index) =>
    it.ownsTime ? { function: index, self: none(), total: none(), lastRow: -1 } : null,
  );
  rows.forEach((row, number) => {
    let innermost: FunctionRow | undefined;
    for (const frame of row.path) {
      const { function: index, isCode } = at(frames, frame);
      const entry = table[index];
      // The time of rare functions is no other function's.
      if (isCode && at(functions, index).isRare) innermost = undefined;
      if (!entry) continue;
      if (entry.lastRow !== number) add(entry.total, row);
      entry.lastRow = number;
      innermost = entry;
    }
    if (innermost) add(innermost.self, row);
  });
  return table.flatMap((entry) => (entry && entry.lastRow >= 0 ? [entry] : []));
}

export interface Neighbours {
  /** A marker is a caller too, so that a missing one is never passed over. */
  callers: [number, Counts][];
  callees: [number, Counts][];
  frames: Map<PageFrame, Counts>;
}

/** Each sample counts once for each neighbour, and for the innermost of the function's frames. */
export function neighbours({ rows, frames }: Profile, wanted: number): Neighbours {
  const [callers, callees] = [new Map<number, Counts>(), new Map<number, Counts>()];
  const own = new Map<PageFrame, Counts>();
  for (const row of rows) {
    const innermost = row.path.findLast((frame) => at(frames, frame).function === wanted);
    if (innermost === undefined) continue;
    tally(own, at(frames, innermost), row);
    const path = row.path.map((frame) => at(frames, frame).function);
    const beside = (step: number) =>
      new Set(path.filter((_, depth) => path[depth + step] === wanted));
    for (const caller of beside(1)) tally(callers, caller, row);
    for (const callee of beside(-1)) tally(callees, callee, row);
  }
  return { callers: ranked(callers), callees: ranked(callees), frames: own };
}

export interface Description {
  /** Each list has its most frequent item first. */
  fullNames: string[];
  files: string[];
  packages: string[];
  lines: [place: string, Counts][];
  culprit: { fix: string; explanation: string } | undefined;
}

/** Describes some frames of one function, which come with their samples. */
export function describe(
  { data, functions }: Profile,
  frames: Map<PageFrame, Counts>,
): Description {
  const ordered = ranked(frames).map(([frame]) => frame);
  const distinct = (text: (frame: PageFrame) => string | null | undefined) => [
    ...new Set(ordered.flatMap((frame) => text(frame) || [])),
  ];
  const lines = new Map<string, Counts>();
  for (const [{ source, line }, counts] of frames) {
    if (line !== null) tally(lines, `${source}:${line}`, counts);
  }
  // Folded stacks know neither a culprit's file nor its fix.
  const known = ordered.toSorted((one, other) => Number(!one.file) - Number(!other.file));
  const blamed = known.find((it) => it.isBreak) ?? known.find((it) => it.culprit !== null);
  const culprit = data.culprits[blamed?.culprit ?? -1];
  return {
    fullNames: distinct((it) =>
      at(functions, it.function).name.startsWith(it.name) ? null : it.name,
    ),
    files: distinct((frame) => frame.file),
    packages: distinct(packageFinder(data)),
    lines: ranked(lines),
    culprit: culprit && { fix: culprit.fix, explanation: blamed?.explanation ?? "" },
  };
}

/** A recording looks packages up only for culprits. The folder of a script names its package too. */
export function packageFinder({ culprits }: PageData): (frame: PageFrame) => string | null {
  const byFile = new Map<string | null, string | null>(culprits.map((it) => [it.file, it.package]));
  return ({ file, dependency }) => byFile.get(file) ?? dependency;
}

/** Why the function of this frame has no lines, and how to get them. */
export function whyNoLines({ data }: Profile, frame: PageFrame, isStore: boolean): string {
  if (!frame.isCode) return "Only code has lines.";
  if (frame.role === "kernel" || frame.role === "jit")
    return "The kernel and unknown generated code have no lines.";
  const cause = data.languages.find(({ name }) => name === frame.language)?.missingLines;
  if (data.frames.every(({ line }) => line === null)) {
    const remedy = isStore
      ? "Set debug_info = true for the service"
      : "Record a .html, or a .pb.gz with --lines";
    return `This profile has no lines at all. ${remedy}${frame.language ? "" : ", and build with -g"}.`;
  }
  if (frame.language) return `No line was recorded for it${cause ? `: ${cause}` : ""}.`;
  return "Its lines take debug information. Build it with -g, or install its debug symbols.";
}
