// The selected samples as pprof, with all their frames, as `format/pprof/write.rs` would write them.

import { at, type PageFrame, RUNNING } from "../model/data.ts";
import type { Profile, Row } from "../model/profile.ts";
import { encode, type Message, MessageTable, proto } from "./protobuf.ts";

export function toPprof({ data, sum, rows }: Profile): Promise<Blob> {
  const [mappings, functions, locations] = [
    new MessageTable(),
    new MessageTable(),
    new MessageTable(),
  ];
  const period = sum.frequency ? Math.round(1e9 / sum.frequency) : 0;
  const hasWaits = sum.mode === "wall" || sum.mode === "off_cpu";
  const timeColumns = period ? ["cpu", ...(hasWaits ? ["wall"] : [])] : [];

  const line = (frame: PageFrame): Message => {
    const culprit = data.culprits[frame.culprit ?? -1];
    const fields = {
      name: frame.name,
      sourceFile: frame.source,
      kind: frame.storedKind,
      origin: frame.origin,
      whyUnnamed: frame.unnamed,
      effect: culprit?.effect,
      package: culprit?.package,
      fix: culprit?.fix,
    };
    const functionId = functions.id(JSON.stringify(fields), (id) =>
      proto.function({ id, ...fields }),
    );
    return proto.line({ functionId, number: frame.line });
  };
  /** The location of a function and those inlined into it. */
  const location = (call: number[]): number =>
    locations.id(call.join(), (id) => {
      const frames = call.map((index) => at(data.frames, index));
      const { file: known, buildId, culprit } = at(frames, 0);
      const file = known ?? data.culprits[culprit ?? -1]?.file;
      const symbolized = { hasFunctions: 1, hasFiles: 1, hasLines: 1, hasInlined: 1 };
      const mapping = (id: number) => proto.mapping({ id, file, buildId, ...symbolized });
      const mappingId = file ? mappings.id(`${buildId} ${file}`, mapping) : 0;
      return proto.location({ id, mappingId, lines: frames.map(line).reverse() });
    });
  const sample = ({ stack, group, samples }: Row): Message => {
    const { verdict, state, pid } = group;
    const ours: Record<string, string | null> = { verdict, state: hasWaits ? state : null };
    const calls: number[][] = [];
    at(data.stacks, stack).forEach((index, depth, all) => {
      const [{ role, name, isInlined }, caller] = [at(data.frames, index), calls.at(-1)];
      // Not every reader takes a sample without a location, so the leaf is never a label.
      if ((role === "process" || role === "thread") && depth < all.length - 1) ours[role] = name;
      else if (caller && isInlined) caller.push(index);
      else calls.push([index]);
    });
    const ids = (areHidden: boolean) =>
      calls
        .filter((call) => (at(data.frames, at(call, 0)).role === "hidden") === areHidden)
        .map(location)
        .reverse();
    // A reader takes the first label with a key for ours.
    const texts = [...Object.entries(ours), ...group.labels.map((it) => [it.key, it.value])];
    const labels = texts.flatMap(([key, text]) => (text ? proto.label({ key, text }) : []));
    const time = (column: string) => (column === "cpu" && state !== RUNNING ? 0 : samples * period);
    return proto.sample({
      locationIds: ids(false),
      hiddenLocationIds: ids(true),
      values: [samples, ...timeColumns.map(time)],
      labels: pid ? [...labels, proto.label({ key: "pid", number: pid })] : labels,
    });
  };

  const times = timeColumns.map((kind) => proto.valueType({ kind, unit: "nanoseconds" }));
  const inBytes = (kind: string) => proto.valueType({ kind, unit: "bytes" });
  const counts = sum.memory
    ? inBytes(sum.mode === "memory" ? "inuse_space" : "alloc_space")
    : proto.valueType({ kind: "samples", unit: "count" });
  return encode(
    proto.profile({
      sampleTypes: [counts, ...times],
      samples: rows.filter((row) => row.samples > 0).map(sample),
      mappings: mappings.entries,
      locations: locations.entries,
      functions: functions.entries,
      timeNanos: (sum.started ?? 0) * 1e6,
      durationNanos: Math.round(sum.seconds * 1e9),
      periodType: sum.memory ? inBytes("space") : times.at(-1),
      period: sum.memory?.bytesPerSample ?? period,
      lost: sum.lost,
      mode: sum.mode === "cpu" ? null : sum.mode,
    }),
  );
}
