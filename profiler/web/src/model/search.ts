// Which functions a search finds, and how much time they have.

import { at } from "./data.ts";
import { packageFinder } from "./functions.ts";
import { type Counts, type Profile, total } from "./profile.ts";

/** The search that finds one function and nothing else. */
export const exactSearch = (name: string): string => `"${name}"`;

/** A function's frames may be in several files, so a search for a file finds only some of them. */
export interface Found {
  frames: boolean[];
  functions: boolean[];
}

/** What has a short or full name, a file or a package that matches. Null without a text. */
export function search({ data, functions, frames }: Profile, text: string): Found | null {
  if (!text) return null;
  const isExact = /^".+"$/.test(text);
  const [wanted, pattern, packageOf] = [text.toLowerCase(), patternOf(text), packageFinder(data)];
  const matches = (name: string | null) =>
    name !== null && (name.toLowerCase().includes(wanted) || pattern?.test(name) === true);
  const byName = functions.map(({ name, ownsTime, meaning }) =>
    isExact ? (ownsTime || meaning !== null) && exactSearch(name) === text : matches(name),
  );
  const found: Found = { frames: [], functions: [...byName] };
  for (const frame of frames) {
    const isFound =
      at(byName, frame.function) ||
      (!isExact && [frame.name, frame.file, packageOf(frame)].some(matches));
    found.frames.push(isFound);
    found.functions[frame.function] ||= isFound;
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

/** The samples that have a found frame anywhere in their stack. */
export function matched({ rows }: Profile, found: Found): Counts {
  return total(rows.filter(({ path }) => path.some((frame) => found.frames[frame])));
}
