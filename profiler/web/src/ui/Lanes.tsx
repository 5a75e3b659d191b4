// A lane for each thread: the reason for its wait, and over that a bar as high as it ran.

import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { css, stateLook } from "../model/colors.ts";
import { at, type Policies, type Range, RUNNING } from "../model/data.ts";
import type { Filter } from "../model/filter.ts";
import type { Lane, Source, Wake } from "../model/source.ts";
import { count } from "../model/text.ts";
import { moveFocus } from "./focus.ts";
import { beginDrawing, type Choose, useWidth } from "./hooks.ts";
import { Legend } from "./Messages.tsx";

/** The height of `.lanes button` in the style sheet. */
const LANE_PX = 18;
const COLUMN_PX = 2;

/** What a thread did at the pointer, in words, and what ended its wait there. */
export interface LanePoint {
  text: string;
  wake: Wake | undefined;
}

export type LanePointAt = (event: PointerEvent) => LanePoint | undefined;

interface Props {
  source: Source;
  policies: Policies;
  shown: Range;
  filter: Filter;
  /** Wraps a drawing, so that ranges can be selected on it, and waits be followed to their wakers. */
  plot(children: ComponentChildren, pointAt: LanePointAt): JSX.Element;
  choose: Choose;
}

export function Lanes({
  source,
  policies,
  shown: [since, until],
  filter,
  plot,
  choose,
}: Props): JSX.Element {
  const canvas = useRef<HTMLCanvasElement>(null);
  const width = useWidth(canvas);
  const columns = Math.ceil(width / COLUMN_PX);
  const { lanes, threads, states } = useMemo(() => {
    const found = source.lanes?.([since, until], filter, columns) ?? { lanes: [], threads: 0 };
    const reasons = new Set(
      found.lanes.flatMap((lane) => [...new Set(lane.reasons)].flatMap((it) => it ?? [])),
    );
    return { ...found, states: [RUNNING, ...[...reasons].sort()] };
  }, [source, since, until, filter, columns]);
  useLayoutEffect(() => {
    if (canvas.current)
      draw(beginDrawing(canvas.current, width, lanes.length * LANE_PX), lanes, policies);
  }, [lanes, width, policies]);
  const pointAt: LanePointAt = ({ clientX, clientY, currentTarget }) => {
    const { left, top } = (currentTarget as Element).getBoundingClientRect();
    const lane = lanes[Math.floor((clientY - top) / LANE_PX)];
    if (!lane) return;
    const column = Math.floor((clientX - left) / COLUMN_PX);
    const [share, reason] = [Math.min(1, lane.running[column] ?? 0), lane.reasons[column]];
    const states = [
      share > 0 && `running ${Math.round(100 * share)}%`,
      reason && stateLook(policies, reason).label,
    ];
    const text = `${lane.name} (${lane.tid}), ${states.filter(Boolean).join(", ") || "not sampled"}`;
    return { text, wake: lane.wakes[column] };
  };
  const tabStop = lanes.find(({ tid }) => filter.thread === String(tid)) ?? lanes[0];
  return (
    <>
      <div class="lanes">
        <div class="track">
          <div
            class="labels"
            role="toolbar"
            aria-label="Threads"
            aria-orientation="vertical"
            onKeyDown={moveFocus}
          >
            {lanes.map(({ tid, name }) => {
              const isChosen = filter.thread === String(tid);
              return (
                <button
                  type="button"
                  key={tid}
                  aria-pressed={isChosen}
                  tabIndex={tid === tabStop?.tid ? 0 : -1}
                  title={`Show only ${name}, thread ${tid}`}
                  onClick={() => choose({ thread: isChosen ? "" : String(tid) })}
                >
                  <span>{name}</span> <small>{tid}</small>
                </button>
              );
            })}
          </div>
          {plot(<canvas ref={canvas} />, pointAt)}
        </div>
        {threads > lanes.length && (
          <p class="faint">
            {count(threads - lanes.length)} more threads ran less, and have no lane.
          </p>
        )}
      </div>
      {states.length > 1 && (
        <Legend
          entries={states
            .map((state) => stateLook(policies, state))
            .map((it) => [it.label, css(it.color)])}
        />
      )}
    </>
  );
}

function draw(context: CanvasRenderingContext2D, lanes: Lane[], policies: Policies): void {
  const colors = new Map(policies.states.map(({ name, color }) => [name, css(color)]));
  const height = LANE_PX - 4;
  lanes.forEach(({ running, reasons }, index) => {
    const bar = (column: number, state: string, share: number) => {
      context.fillStyle = colors.get(state) as string;
      context.fillRect(
        column * COLUMN_PX,
        index * LANE_PX + 2 + height * (1 - share),
        COLUMN_PX,
        height * share,
      );
    };
    running.forEach((share, column) => {
      const reason = at(reasons, column);
      if (reason) bar(column, reason, 1);
      if (share > 0) bar(column, RUNNING, Math.min(1, share));
    });
  });
}
