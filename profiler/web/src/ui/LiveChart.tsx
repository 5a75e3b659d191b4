// The live bytes of a memory recording, from its start to its end.

import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { PageSum } from "../model/data.ts";
import { bytes, moment } from "../model/text.ts";
import { Axis } from "./Area.tsx";

type Memory = NonNullable<PageSum["memory"]>;

export function LiveChart({ memory }: { memory: Memory }): JSX.Element | null {
  const [pointer, setPointer] = useState<number | null>(null);
  const points = memory.liveOverTime;
  const end = points.at(-1)?.[0];
  if (!end) return null;
  const top = Math.max(1, ...points.map(([, live]) => live));
  const outline = points.map(([time, live]) => `L${(1000 * time) / end} ${1 - live / top}`);
  const onPointerMove = ({ clientX, currentTarget }: PointerEvent) => {
    const { left, width } = (currentTarget as Element).getBoundingClientRect();
    setPointer((end * (clientX - left)) / width);
  };
  const point = pointer === null ? undefined : points.find(([time]) => time >= pointer);
  return (
    <section class="timeline" id="live-bytes" aria-label="Live bytes over the recording">
      <div class="toolbar">
        <span class="readout">
          {point ? `${moment(point[0], false)}: ${bytes(point[1])} live in all` : memory.growth}
        </span>
      </div>
      <div class="chart">
        <div class="track">
          <div class="labels">
            <span>Live bytes</span>
          </div>
          <div class="plot" onPointerMove={onPointerMove} onPointerLeave={() => setPointer(null)}>
            <div class="area running">
              <svg viewBox="0 0 1000 1" preserveAspectRatio="none" aria-hidden="true">
                <path d={`M0 1${outline.join("")}V1`} />
              </svg>
              <span>{bytes(top)}</span>
            </div>
            {point && <div class="pointer" style={{ left: `${(100 * point[0]) / end}%` }} />}
          </div>
        </div>
        <Axis shown={[0, end]} isStore={false} />
      </div>
    </section>
  );
}
