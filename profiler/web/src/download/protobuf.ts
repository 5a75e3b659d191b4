// Writes pprof's messages. `format/pprof/proto.rs` has the same fields, and tags from 1000 up are ours.

import { PbfWriter } from "pbf";

/** A string goes into the string table. */
type Value = number | number[] | string | Message | Message[] | null | undefined;

export class Message {
  readonly fields: [tag: number, Value][];

  constructor(fields: [number, Value][]) {
    this.fields = fields;
  }
}

function withTags<Name extends string>(tags: Record<Name, number>) {
  return (values: Partial<Record<Name, Value>>): Message =>
    new Message((Object.keys(values) as Name[]).map((name) => [tags[name], values[name]]));
}

const STRINGS_TAG = 6;

export const proto = {
  profile: withTags({
    sampleTypes: 1,
    samples: 2,
    mappings: 3,
    locations: 4,
    functions: 5,
    timeNanos: 9,
    durationNanos: 10,
    periodType: 11,
    period: 12,
    lost: 1000,
    mode: 1001,
  }),
  valueType: withTags({ kind: 1, unit: 2 }),
  sample: withTags({ locationIds: 1, values: 2, labels: 3, hiddenLocationIds: 1000 }),
  label: withTags({ key: 1, text: 2, number: 3 }),
  mapping: withTags({
    id: 1,
    file: 5,
    buildId: 6,
    hasFunctions: 7,
    hasFiles: 8,
    hasLines: 9,
    hasInlined: 10,
  }),
  location: withTags({ id: 1, mappingId: 2, lines: 4 }),
  line: withTags({ functionId: 1, number: 2 }),
  function: withTags({
    id: 1,
    name: 2,
    sourceFile: 4,
    kind: 1000,
    whyUnnamed: 1001,
    effect: 1002,
    package: 1003,
    fix: 1004,
    origin: 1010,
  }),
};

/** Messages that are referred to by an id. */
export class MessageTable {
  readonly entries: Message[] = [];
  readonly #ids = new Map<string, number>();

  id(key: string, make: (id: number) => Message): number {
    const id = this.#ids.get(key) ?? this.entries.push(make(this.entries.length + 1));
    this.#ids.set(key, id);
    return id;
  }
}

/** Returns the message as a gzipped file. */
export function encode(profile: Message): Promise<Blob> {
  const [writer, strings] = [new PbfWriter(), new Map([["", 0]])];
  const write = ({ fields }: Message): void => {
    for (const [tag, value] of fields) {
      if (!value) continue;
      if (typeof value === "number") {
        writer.writeVarintField(tag, value);
      } else if (typeof value === "string") {
        if (!strings.has(value)) strings.set(value, strings.size);
        writer.writeVarintField(tag, strings.get(value) as number);
      } else if (Array.isArray(value) && typeof value[0] === "number") {
        writer.writePackedVarint(tag, value as number[]);
      } else {
        for (const message of [value].flat()) writer.writeMessage(tag, write, message as Message);
      }
    }
  };
  write(profile);
  for (const text of strings.keys()) writer.writeStringField(STRINGS_TAG, text);
  const bytes = new Blob([writer.finish() as Uint8Array<ArrayBuffer>]);
  return new Response(bytes.stream().pipeThrough(new CompressionStream("gzip"))).blob();
}
