// The flame graph. Its canvas is at most as high as the window, and draws the rows that are in sight.

import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { boxColor, css, legend } from "../model/colors.ts";
import type { Found } from "../model/search.ts";
import type { Box, Node, Tree } from "../model/tree.ts";
import { beginDrawing, type Choose, useListener, useWidth } from "./hooks.ts";
import { Legend } from "./Messages.tsx";
import { Tooltip } from "./Tooltip.tsx";

const ROW_PX = 19;
const LEAST_BOX_PX = 1;
/** A search marks what it finds in narrower boxes with a bar of this width. */
const MARK_PX = 3;
const MARK_COLOR = "rgb(224,32,192)";
const FONT = "12px ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace";

interface Props {
  tree: Tree;
  zoom: string[];
  /** What matches, while there is a search. */
  found: Found | null;
  choose: Choose;
}

/** The box under the pointer or the keyboard's cursor, and where in the window its tooltip goes. */
interface Cursor {
  node: Node;
  x: number;
  y: number;
}

export function FlameGraph({ tree, zoom, found, choose }: Props): JSX.Element {
  const [frame, canvas] = [useRef<HTMLDivElement>(null), useRef<HTMLCanvasElement>(null)];
  const width = useWidth(frame);
  const zoomed = tree.find(zoom);
  const levels = useMemo(
    () => (width ? tree.layOut(zoomed, LEAST_BOX_PX / width) : []),
    [tree, zoomed, width],
  );
  const marks = useMemo(
    () => (found && width ? tree.narrowFinds(levels, zoomed, MARK_PX / width, found) : []),
    [tree, levels, zoomed, width, found],
  );
  const rows = marks.reduce((most, { node }) => Math.max(most, node.depth + 1), levels.length);
  const [cursor, setCursor] = useState<Cursor | null>(null);
  const boxOf = (node: Node | null | undefined) =>
    node ? levels[node.depth]?.find((box) => box.node === node) : undefined;
  const pointed = boxOf(cursor?.node);

  const paint = () => {
    if (!frame.current || !canvas.current || levels.length === 0) return;
    const height = Math.min(innerHeight, rows * ROW_PX);
    const context = beginDrawing(canvas.current, width, height);
    const top =
      canvas.current.getBoundingClientRect().top - frame.current.getBoundingClientRect().top;
    context.translate(0, -top);
    const inSight = levels.slice(Math.floor(top / ROW_PX), Math.ceil((top + height) / ROW_PX));
    draw(context, tree, inSight.flat(), width, (node) =>
      found ? !tree.isFound(node, found) : node.depth < zoomed.depth,
    );
    context.globalAlpha = 1;
    context.fillStyle = MARK_COLOR;
    for (const { node, left } of marks) {
      context.fillRect(
        Math.min(Math.floor(left * width), width - MARK_PX),
        node.depth * ROW_PX,
        MARK_PX,
        ROW_PX - 1,
      );
    }
    performance.mark("flame graph drawn");
  };
  useLayoutEffect(paint, [levels, found]);
  useListener("scroll", paint);
  useListener("resize", paint);

  const zoomTo = (node: Node | null | undefined) => node && choose({ zoom: tree.namesTo(node) });
  const showFunction = (node: Node) => {
    const shown = tree.profile.functions[node.function];
    return shown?.ownsTime ? () => choose({ tab: "functions", function: shown.name }) : undefined;
  };
  const under = ({ clientX: x, clientY: y }: MouseEvent): Cursor | null => {
    const { left, top } = (frame.current as Element).getBoundingClientRect();
    const share = (x - left) / width;
    const box = levels[Math.floor((y - top) / ROW_PX)]?.find(
      (it) => it.left <= share && share < it.left + it.width,
    );
    return box ? { node: box.node, x, y } : null;
  };
  const cursorAt = (box: Box | undefined): Cursor | null => {
    if (!box || !frame.current) return null;
    const { left, top } = frame.current.getBoundingClientRect();
    return { node: box.node, x: left + box.left * width, y: top + (box.node.depth + 0.5) * ROW_PX };
  };
  const moveTo = (box: Box | undefined) => {
    const y = cursorAt(box)?.y;
    if (y === undefined) return;
    scrollBy(0, y - Math.max(120, Math.min(innerHeight - 60, y)));
    setCursor(cursorAt(box));
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const node = pointed?.node ?? zoomed;
    const level = levels[node.depth] ?? [];
    const beside = (step: number) => level[level.findIndex((box) => box.node === node) + step];
    const callees = levels[node.depth + 1]?.filter((box) => box.node.parent === node) ?? [];
    const action = {
      ArrowUp: () => moveTo(boxOf(node.parent)),
      ArrowDown: () => moveTo(callees.sort((one, other) => other.width - one.width)[0]),
      ArrowLeft: () => moveTo(beside(-1)),
      ArrowRight: () => moveTo(beside(1)),
      Enter: () => zoomTo(node),
      Escape: () => zoomTo(tree.root),
      f: showFunction(node),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };

  const entries = legend(tree.profile).map(([meaning, color]): [string, string] => [
    meaning,
    css(color),
  ]);
  if (marks.length > 0) entries.push(["found, but too narrow to draw", MARK_COLOR]);
  const showZoomed = showFunction(zoomed);
  return (
    <>
      <div class="toolbar">
        <Legend entries={entries} />
        {zoomed !== tree.root && (
          <div class="buttons end">
            {showZoomed && (
              <button type="button" class="link" title="Key: f" onClick={showZoomed}>
                Callers, callees and lines
              </button>
            )}
            <button type="button" class="link" title="Key: Esc" onClick={() => zoomTo(tree.root)}>
              Reset zoom
            </button>
          </div>
        )}
      </div>
      <div
        class="flame"
        ref={frame}
        data-takes-focus
        role="application"
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the arrow keys move between boxes
        tabIndex={0}
        aria-label="Flame graph. The arrow keys move, Enter zooms, Escape resets, and f shows the function."
        style={{ height: `${rows * ROW_PX}px`, cursor: pointed ? "pointer" : "" }}
        onMouseMove={(event) => setCursor(under(event))}
        onMouseLeave={() => setCursor(null)}
        onFocus={(event) => {
          if (!pointed && event.currentTarget.matches(":focus-visible"))
            setCursor(cursorAt(boxOf(zoomed)));
        }}
        onBlur={() => setCursor(null)}
        onClick={(event) => zoomTo(under(event)?.node)}
        onKeyDown={onKeyDown}
      >
        <canvas ref={canvas} />
        {pointed && (
          <div
            class="outline"
            style={{
              left: `${100 * pointed.left}%`,
              width: `${100 * pointed.width}%`,
              top: `${pointed.node.depth * ROW_PX}px`,
            }}
          />
        )}
      </div>
      <div aria-live="polite">{pointed && cursor && <Tooltip tree={tree} {...cursor} />}</div>
    </>
  );
}

function draw(
  context: CanvasRenderingContext2D,
  tree: Tree,
  boxes: Box[],
  graphWidth: number,
  isFaint: (node: Node) => boolean,
): void {
  context.font = FONT;
  const characterWidth = context.measureText("m").width;
  for (const { node, left, width: share } of boxes) {
    const [x, y, width] = [left * graphWidth, node.depth * ROW_PX, share * graphWidth];
    context.globalAlpha = isFaint(node) ? 0.25 : 1;
    context.fillStyle = css(boxColor(tree.profile, node));
    context.fillRect(x, y, width > 3 ? width - 1 : width, ROW_PX - 1);
    const room = Math.floor((width - 8) / characterWidth);
    if (room < 3) continue;
    const name = tree.name(node);
    context.globalAlpha = 1;
    // This grey can be read in both themes.
    context.fillStyle = isFaint(node) ? "#8a8a92" : "#1b1b1f";
    context.fillText(
      name.length <= room ? name : `${name.slice(0, room - 1)}…`,
      x + 4,
      y + 13,
      width - 6,
    );
  }
}
