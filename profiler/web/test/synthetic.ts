// Made-up profiles and windows, whose every figure is known.

import { writeFileSync } from "node:fs";
import { encode, MessageTable, proto } from "../src/download/protobuf.ts";

export interface SyntheticFrame {
  name: string;
  file?: string;
  kind?: string;
  line?: number;
  effect?: string;
  package?: string;
  fix?: string;
}

/** The frames are from the root. */
export type SyntheticStack = [
  frames: SyntheticFrame[],
  samples: number,
  labels?: Record<string, string>,
];

/** A profile of 100 Hz that lasts ten seconds. One with a `start` has waits too, as a window may. */
export async function writePprof(path: string, stacks: SyntheticStack[], start?: number) {
  const [mappings, functions, locations] = [
    new MessageTable(),
    new MessageTable(),
    new MessageTable(),
  ];
  const location = (frame: SyntheticFrame) =>
    locations.id(JSON.stringify(frame), (id) => {
      const { file, line, ...fields } = frame;
      const functionId = functions.id(String(id), (id) =>
        proto.function({ id, sourceFile: line && file, ...fields }),
      );
      const mappingId = file && mappings.id(file, (id) => proto.mapping({ id, file }));
      return proto.location({ id, mappingId, lines: [proto.line({ functionId, number: line })] });
    });
  const samples = stacks.map(([frames, count, labels]) => {
    const verdict = frames[0].name === "[truncated]" ? "truncated" : "complete";
    const texts = Object.entries({ process: "app", verdict, ...labels });
    return proto.sample({
      locationIds: frames.map(location).reverse(),
      values: [count],
      labels: texts.map(([key, text]) => proto.label({ key, text })),
    });
  });
  const file = await encode(
    proto.profile({
      sampleTypes: [proto.valueType({ kind: "samples", unit: "count" })],
      samples,
      mappings: mappings.entries,
      locations: locations.entries,
      functions: functions.entries,
      timeNanos: (start ?? 0) * 1e6,
      durationNanos: 1e10,
      periodType: proto.valueType({ kind: start ? "wall" : "cpu", unit: "nanoseconds" }),
      period: 1e7,
      mode: start ? "wall" : "cpu",
    }),
  );
  writeFileSync(path, await file.bytes());
}

/** With this many, a bar of the whole chart has two windows. */
export const WINDOWS = 800;
export const [CORRUPT, SPIKE, ONLY_WAITS] = [10, 300, [20, 40]] as const;

/** The windows do not start on a whole second, so times that are cut to one would take another. */
export const startOf = (window: number) => Date.parse("2026-12-01T00:00:00.400Z") + 10_000 * window;

/** `web.service` keeps a core busy, and `cron.service` a tenth of one but for a spike of three. */
export async function writeWindow(window: number) {
  const time = new Date(startOf(window)).toISOString().replace(/[-:]/g, "");
  const path = `store/windows/${String(window + 1).padStart(10, "0")}-${time}-10000ms.pb.gz`;
  if (window === CORRUPT) return writeFileSync(path, "not a profile");
  const labels = (name: string, state: string) => ({
    process: name,
    unit: `${name}.service`,
    namespace: "shop",
    state,
  });
  const running: SyntheticStack[] = [
    [[{ name: "serve" }], 1000 - (window % 7), labels("web", "running")],
    [[{ name: "sweep" }], window === SPIKE ? 3000 : 100, labels("cron", "running")],
  ];
  const waiting: SyntheticStack = [
    [{ name: "sweep" }, { name: "[waiting: lock]", kind: "state" }],
    500,
    labels("cron", "lock"),
  ];
  const hasOnlyWaits = window >= ONLY_WAITS[0] && window < ONLY_WAITS[1];
  await writePprof(path, hasOnlyWaits ? [waiting] : running, startOf(window));
}
