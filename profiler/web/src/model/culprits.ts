// The files whose code lacks frame pointers, and what each has broken.

import { at, type Culprit } from "./data.ts";
import { add, type Counts, type Profile, ranked, tally, total } from "./profile.ts";

export interface CulpritFile {
  /** Any one of the file's culprits. */
  culprit: Culprit;
  /** A stack counts once, however many of the file's functions it has. */
  broken: Counts;
  repaired: Counts;
  /** The culprits that have left stacks broken, or else those that were repaired, under their fixes. */
  fixes: [fix: string, functions: [name: string, Counts][]][];
}

/** The culprits of one file in one stack, by whether they have left it broken. */
type InStack = Record<"broken" | "repaired", Culprit[]>;

/** The file that has broken most is first. */
export function culpritFiles({ data, rows }: Profile): CulpritFile[] {
  const byStack = new Map<number, Counts>();
  for (const row of rows) tally(byStack, row.stack, row);
  const files = new Map<string, { culprit: Culprit; stacks: Map<number, InStack> }>();
  for (const [stack, index, isBroken] of data.blames) {
    if (!byStack.get(stack)?.samples) continue;
    const culprit = at(data.culprits, index);
    const file = files.get(culprit.file) ?? { culprit, stacks: new Map<number, InStack>() };
    const inStack = file.stacks.get(stack) ?? { broken: [], repaired: [] };
    inStack[isBroken ? "broken" : "repaired"].push(culprit);
    file.stacks.set(stack, inStack);
    files.set(culprit.file, file);
  }
  const blamed = data.frames.filter((frame) => frame.culprit !== null);
  const shortNames = new Map(blamed.map((it) => [it.name, at(data.functions, it.function).name]));
  const table = [...files.values()].map(({ culprit, stacks }) => {
    const [broken, repaired] = [
      { samples: 0, base: 0 },
      { samples: 0, base: 0 },
    ];
    const listed = [...stacks.values()].some((it) => it.broken.length > 0) ? "broken" : "repaired";
    const byFix = new Map<string, Map<string, Counts>>();
    for (const [stack, inStack] of stacks) {
      const counts = byStack.get(stack) as Counts;
      add(inStack.broken.length > 0 ? broken : repaired, counts);
      const listedHere = inStack[listed].map(({ function: name, fix }) => ({
        name: shortNames.get(name) ?? name,
        fix,
      }));
      for (const { name, fix } of new Map(
        listedHere.map((it) => [it.name + it.fix, it]),
      ).values()) {
        const functions = byFix.get(fix) ?? new Map<string, Counts>();
        tally(functions, name, counts);
        byFix.set(fix, functions);
      }
    }
    const size = ([, functions]: [string, Map<string, Counts>]) =>
      total([...functions.values()]).samples;
    const fixes = [...byFix].sort((one, other) => size(other) - size(one));
    return {
      culprit,
      broken,
      repaired,
      fixes: fixes.map(([fix, it]): CulpritFile["fixes"][0] => [fix, ranked(it)]),
    };
  });
  return table.sort(
    (one, other) =>
      other.broken.samples - one.broken.samples || other.repaired.samples - one.repaired.samples,
  );
}
