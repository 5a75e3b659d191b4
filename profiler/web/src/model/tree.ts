// The boxes of a flame graph. Only those that are wide enough to be drawn are ever worked out.

import { at, type Color } from "./data.ts";
import { add, type Counts, type Profile, type Row } from "./profile.ts";
import type { Found } from "./search.ts";

export interface Node extends Counts {
  /** -1 for the root. */
  function: number;
  color?: Color;
  parent: Node | null;
  depth: number;
  rows: Row[];
  /** The samples in which the box's function has cost the stack its callers. */
  broken: number;
  children?: Node[];
}

/** `left` and `width` are shares of the graph's width. */
export interface Box {
  node: Node;
  left: number;
  width: number;
}

export class Tree {
  readonly profile: Profile;
  readonly isInverted: boolean;
  readonly root: Node;

  constructor(profile: Profile, isInverted: boolean) {
    const { rows, samples, base } = profile;
    this.profile = profile;
    this.isInverted = isInverted;
    this.root = { function: -1, parent: null, depth: 0, rows, samples, base, broken: 0 };
  }

  name(node: Node): string {
    return this.profile.functions[node.function]?.name ?? "all";
  }

  /** The frame that a row has at that depth, if it is so deep. */
  frame({ path }: Row, depth: number): number | undefined {
    return path[this.isInverted ? path.length - depth : depth - 1];
  }

  /** The callees are sorted by name, as in the SVG, so that a box keeps its place. Inverted, the largest is first. */
  children(node: Node): Node[] {
    if (node.children) return node.children;
    const [children, depth] = [new Map<number, Node>(), node.depth + 1];
    for (const row of node.rows) {
      const frame = this.profile.frames[this.frame(row, depth) ?? -1];
      if (!frame) continue;
      let child = children.get(frame.function);
      if (!child) {
        child = {
          function: frame.function,
          color: frame.color,
          parent: node,
          depth,
          rows: [],
          samples: 0,
          base: 0,
          broken: 0,
        };
        children.set(frame.function, child);
      }
      child.rows.push(row);
      add(child, row);
      if (frame.isBreak) child.broken += row.samples;
    }
    const byName = (one: Node, other: Node) => (this.name(one) < this.name(other) ? -1 : 1);
    const bySize = (one: Node, other: Node) => other.samples - one.samples || byName(one, other);
    node.children = [...children.values()]
      .filter((it) => it.samples > 0)
      .sort(this.isInverted ? bySize : byName);
    return node.children;
  }

  /** The deepest node that the names lead to from the root. */
  find(names: string[]): Node {
    let node = this.root;
    for (const name of names) {
      const child = this.children(node).find((it) => this.name(it) === name);
      if (!child) break;
      node = child;
    }
    return node;
  }

  namesTo(node: Node): string[] {
    return ancestry(node)
      .slice(1)
      .map((it) => this.name(it));
  }

  /** The boxes of each depth from left to right, with `zoomed` and its ancestors at full width. */
  layOut(zoomed: Node, leastWidth: number): Box[][] {
    const levels = ancestry(zoomed).map((node) => [{ node, left: 0, width: 1 }]);
    for (;;) {
      const level: Box[] = [];
      for (const parent of at(levels, levels.length - 1)) {
        let left = parent.left;
        for (const node of this.children(parent.node)) {
          const width = node.samples / zoomed.samples;
          if (width >= leastWidth) level.push({ node, left, width });
          left += width;
        }
      }
      if (level.length === 0) return levels;
      levels.push(level);
    }
  }

  isFound({ function: index, rows, depth }: Node, found: Found): boolean {
    const hasFind = (row: Row) => found.frames[this.frame(row, depth) ?? -1];
    return found.functions[index] === true && rows.some(hasFind);
  }

  /** The callees of drawn boxes that are narrower than `leastWidth`, and are or lead to a found function. */
  narrowFinds(levels: Box[][], zoomed: Node, leastWidth: number, found: Found): Box[] {
    const isFound = (frame: number) => found.frames[frame];
    const hasFind = ({ rows, depth }: Node) =>
      rows.some(({ path, samples }) => {
        const rest = this.isInverted
          ? path.slice(0, path.length - depth + 1)
          : path.slice(depth - 1);
        return samples > 0 && rest.some(isFound);
      });
    const finds: Box[] = [];
    for (const parent of levels.slice(zoomed.depth).flat()) {
      if (parent.width < leastWidth) continue;
      let left = parent.left;
      for (const node of this.children(parent.node)) {
        const width = node.samples / zoomed.samples;
        if (width < leastWidth && hasFind(node)) finds.push({ node, left, width });
        left += width;
      }
    }
    return finds;
  }
}

/** The nodes from the root to this one. */
function ancestry(node: Node): Node[] {
  const nodes = [];
  for (let next: Node | null = node; next; next = next.parent) nodes.push(next);
  return nodes.reverse();
}
