// The files whose code lacks frame pointers, and what each has broken.

import { at, type Culprit } from "./data.ts";
import { add, type Counts, type Profile, ranked, tally } from "./profile.ts";

export interface CulpritFile {
  /** Any one of the file's culprits. */
  culprit: Culprit;
  /** A stack counts once, however many of the file's functions it has. */
  broken: Counts;
  repaired: Counts;
  /** The culprits that have left stacks broken. */
  functions: [string, Counts][];
}

/** The file that has broken most is first. */
export function culpritFiles({ data, rows }: Profile): CulpritFile[] {
  const byStack = new Map<number, Counts>();
  for (const row of rows) tally(byStack, row.stack, row);
  const files = new Map<string, { culprit: Culprit; stacks: Map<number, Set<string>> }>();
  for (const [stack, index, isBroken] of data.blames) {
    if (!byStack.get(stack)?.samples) continue;
    const culprit = at(data.culprits, index);
    const file = files.get(culprit.file) ?? { culprit, stacks: new Map() };
    const breakers = file.stacks.get(stack) ?? new Set();
    file.stacks.set(stack, isBroken ? breakers.add(culprit.function) : breakers);
    files.set(culprit.file, file);
  }
  const table = [...files.values()].map(({ culprit, stacks }) => {
    const [broken, repaired] = [
      { samples: 0, base: 0 },
      { samples: 0, base: 0 },
    ];
    const functions = new Map<string, Counts>();
    for (const [stack, breakers] of stacks) {
      const counts = byStack.get(stack) as Counts;
      add(breakers.size > 0 ? broken : repaired, counts);
      for (const name of breakers) tally(functions, name, counts);
    }
    return { culprit, broken, repaired, functions: ranked(functions) };
  });
  return table.sort(
    (one, other) =>
      other.broken.samples - one.broken.samples || other.repaired.samples - one.repaired.samples,
  );
}
