// All that is known about one box.

import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import type { PageFrame } from "../model/data.ts";
import { describe } from "../model/functions.ts";
import { type Counts, change, tally } from "../model/profile.ts";
import { amount, percent, points, quantity } from "../model/text.ts";
import type { Node, Tree } from "../model/tree.ts";
import { Facts } from "./Facts.tsx";

const OFFSET_PX = 16;

export function Tooltip({
  tree,
  node,
  x,
  y,
}: {
  tree: Tree;
  node: Node;
  x: number;
  y: number;
}): JSX.Element {
  const { profile } = tree;
  const description = useMemo(() => {
    const frames = new Map<PageFrame, Counts>();
    for (const row of node.rows) {
      const frame = tree.profile.frames[tree.frame(row, node.depth) ?? -1];
      if (frame && row.samples > 0) tally(frames, frame, row);
    }
    return describe(tree.profile, frames);
  }, [tree, node]);
  const { clientWidth, clientHeight } = document.documentElement;
  const place = {
    ...(2 * x < clientWidth
      ? { left: `${x + OFFSET_PX}px` }
      : { right: `${clientWidth - x + OFFSET_PX}px` }),
    ...(y < 0.7 * clientHeight
      ? { top: `${y + OFFSET_PX}px` }
      : { bottom: `${clientHeight - y + OFFSET_PX}px` }),
  };
  const [line] = description.lines;
  return (
    <div class="tooltip" role="tooltip" style={place}>
      <strong class="code">{tree.name(node)}</strong>
      <p>
        {percent(node.samples, profile.samples)},{" "}
        {profile.sum.frequency > 0 && `${quantity(node.samples, profile.sum)}, `}
        {amount(node.samples, profile.sum)}
        {profile.baseSum &&
          `; ${percent(node.base, profile.base)} before, ${points(change(node, profile))} points`}
      </p>
      <p class="faint">{profile.functions[node.function]?.meaning}</p>
      <Facts
        description={description}
        line={
          line &&
          `${line[0]}${description.lines.length > 1 ? ` has ${percent(line[1].samples, node.samples)} of it` : ""}`
        }
      />
    </div>
  );
}
