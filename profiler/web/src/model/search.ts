// Which functions a search finds, and how much time they have.

import { at } from "./data.ts";
import { packageFinder } from "./functions.ts";
import { type Counts, type Profile, total } from "./profile.ts";

/** The search that finds one function and nothing else. */
export const exactSearch = (name: string): string => `"${name}"`;

/** For each function, whether its short or full name, its file or its package matches. Null without a text. */
export function search({ data, functions, frames }: Profile, text: string): boolean[] | null {
  if (!text) return null;
  if (/^".+"$/.test(text))
    return functions.map((it) => it.ownsTime && exactSearch(it.name) === text);
  const [wanted, pattern] = [text.toLowerCase(), patternOf(text)];
  const matches = (name: string | null) =>
    name !== null && (name.toLowerCase().includes(wanted) || pattern?.test(name) === true);
  const [found, packageOf] = [functions.map(({ name }) => matches(name)), packageFinder(data)];
  for (const frame of frames) {
    found[frame.function] ||= [frame.name, frame.file, packageOf(frame)].some(matches);
  }
  return found;
}

/** Names are full of brackets and dots, so only a text that has `|`, `.*`, `^` or `$` is a pattern too. */
function patternOf(text: string): RegExp | null {
  try {
    return /[|^$]|\.[*+]/.test(text) ? new RegExp(text, "i") : null;
  } catch {
    return null;
  }
}

/** The samples that have a found function anywhere in their stack. */
export function matched({ rows, frames }: Profile, found: boolean[]): Counts {
  return total(rows.filter(({ path }) => path.some((frame) => found[at(frames, frame).function])));
}
