// The colours of boxes and of states, by the policies that came with the data.

import { at, type ChangeColors, type Color, type Policies, type StateLook } from "./data.ts";
import { change, type Profile } from "./profile.ts";
import type { Node } from "./tree.ts";

export const css = (color: Color): string => `rgb(${color})`;

/** The policies have every state that a group can have. */
export const stateLook = ({ states }: Policies, state: string): StateLook =>
  states.find(({ name }) => name === state) as StateLook;

export function boxColor(profile: Profile, node: Node): Color {
  const { policies } = profile.data;
  if (profile.baseSum) return changeColor(policies.change, change(node, profile));
  return 2 * node.broken > node.samples ? policies.breakColor : (node.color ?? policies.rootColor);
}

export function legend({ baseSum, data: { policies } }: Profile): [string, Color][] {
  const entries = baseSum ? policies.change.legend : policies.legend;
  return entries.map(({ meaning, color }) => [meaning, color]);
}

export function changeColor(scale: ChangeColors, points: number): Color {
  const size = Math.abs(points);
  // The root makes small changes visible.
  const strength = size < scale.smallest ? 0 : Math.min(1, Math.sqrt(size / scale.large));
  const strongest = points > 0 ? scale.more : scale.less;
  const mix = (from: number, index: number) =>
    Math.floor(from + (at(strongest, index) - from) * strength);
  return scale.same.map(mix) as Color;
}
