// Answers from the profile inside the page, which has each sample's time if it is a recording.

import {
  at,
  type Group,
  isTask,
  type PageData,
  type PageSum,
  type Range,
  RUNNING,
  shownSum,
} from "./data.ts";
import { type Filter, matches, rowsInChart } from "./filter.ts";
import type { Bar, Chart, Lane, Question, Source, Wake } from "./source.ts";

const MAX_BARS = 300;
/** With fewer, a bar's height would mostly be chance. */
const PERIODS_PER_BAR = 10;
const MAX_LANES = 200;

interface LoggedSample {
  row: number;
  /** The time of the sample's last period, and how many periods it lasts. */
  end: number;
  periods: number;
  weight: number;
  /** The thread that has ended the wait, or zero. */
  waker: number;
}

const nameOf = (group: Group) => group.thread || group.process;

/** The text is gzipped JSON in Base64. */
export async function unpack(text: string): Promise<Source> {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Recording(await new Response(json).json());
}

class Recording implements Source {
  readonly #data: PageData;
  readonly #sum: PageSum;
  readonly #period: number;

  constructor(data: PageData) {
    this.#data = data;
    this.#sum = shownSum(data);
    this.#period = 1000 / this.#sum.frequency;
  }

  async overview(): ReturnType<Source["overview"]> {
    const { log, seconds, title } = this.#sum;
    return log
      ? { kind: "recording", extent: [0, Math.ceil(1000 * seconds)] }
      : { kind: "files", names: [title], areAlike: true, addUp: true };
  }

  async profile({ range, base }: Question): Promise<PageData> {
    if (!this.#sum.log) return this.#data;
    const shown = range ? this.#within(range) : this.#sum;
    return { ...this.#data, sums: base ? [shown, this.#within(base)] : [shown] };
  }

  async chart([since, until]: Range, filter: Filter): Promise<Chart> {
    const fitting = Math.floor((until - since) / (PERIODS_PER_BAR * this.#period));
    const count = Math.max(1, Math.min(MAX_BARS, fitting));
    const step = (until - since) / count;
    const bars = Array.from({ length: count }, (_, index): Bar => {
      const [start, end] = [since + index * step, since + (index + 1) * step];
      return {
        start,
        end,
        extent: [Math.round(start), Math.round(end)],
        running: 0,
        waiting: 0,
        peak: 0,
      };
    });
    const { rows, ofTasks } = rowsInChart(filter, this.#data.groups);
    this.#spread([since, until], count, (group, column, share) => {
      const row = rows[group];
      if (row) at(bars, column)[row] += share;
    });
    return { bars, ofTasks, states: this.#data.groups.map((group) => group.state), pending: 0 };
  }

  lanes(shown: Range, filter: Filter, columns: number): { lanes: Lane[]; threads: number } {
    const { groups } = this.#data;
    // The other lanes stay in sight while one is chosen.
    const isShown = (group: Group) => matches({ ...filter, thread: "", state: "all" }, group);
    const threads = new Map<number, { group: Group; running: number }>();
    this.#sum.group.forEach((index, row) => {
      const group = at(groups, index);
      if (!group.tid || !isShown(group)) return;
      const running = group.state === RUNNING ? at(this.#sum.samples, row) : 0;
      threads.set(group.tid, { group, running: running + (threads.get(group.tid)?.running ?? 0) });
    });
    const busiest = [...threads].sort(([, one], [, other]) => other.running - one.running);
    const lanes = new Map(
      busiest.slice(0, MAX_LANES).map(([tid, { group }]) => {
        const [running, waited] = [new Float32Array(columns), new Float32Array(columns)];
        const reasons = new Array<string | undefined>(columns);
        const wakes = new Array<Wake | undefined>(columns);
        return [tid, { tid, name: nameOf(group), running, reasons, wakes, waited }];
      }),
    );
    const laneOf = groups.map((group) => (isShown(group) ? lanes.get(group.tid ?? 0) : undefined));
    const names = new Map(groups.map((group) => [group.tid, nameOf(group)]));
    this.#spread(shown, columns, (group, column, share, { end, periods, waker }) => {
      const [lane, { state }] = [laneOf[group], at(groups, group)];
      if (lane && state === RUNNING) {
        lane.running[column] = at(lane.running, column) + share;
      } else if (lane && share > at(lane.waited, column)) {
        lane.waited[column] = share;
        lane.reasons[column] = state;
        const name = waker ? names.get(waker) : undefined;
        const range: Range = [Math.floor(end - periods * this.#period), Math.ceil(end)];
        lane.wakes[column] = name === undefined ? undefined : { tid: waker, name, range };
      }
    });
    return { lanes: [...lanes.values()], threads: threads.size };
  }

  #forEachSample(visit: (sample: LoggedSample) => void): void {
    let microseconds = 0;
    this.#sum.log?.row.forEach((row, index) => {
      const log = this.#sum.log as NonNullable<PageSum["log"]>;
      const weight = at(log.weight, index);
      microseconds += at(log.microseconds, index);
      // The weight of tasks also counts how many there are.
      const group = at(this.#data.groups, at(this.#sum.group, row));
      const waker = at(log.waker, index);
      visit({ row, end: microseconds / 1000, periods: isTask(group) ? 1 : weight, weight, waker });
    });
  }

  #within([since, until]: Range): PageSum {
    const sum = this.#sum;
    const samples = new Array<number>(sum.samples.length).fill(0);
    // A sample that is stamped just outside the recording belongs to its first or last moment.
    const [first, last] = [
      since <= 0 ? -Infinity : since,
      until >= 1000 * sum.seconds ? Infinity : until,
    ];
    this.#forEachSample(({ row, end, periods, weight }) => {
      const from = (time: number) =>
        Math.max(0, Math.min(periods, Math.floor((end - time) / this.#period) + 1));
      samples[row] = at(samples, row) + ((from(first) - from(last)) * weight) / periods;
    });
    const seconds = Math.max(0, Math.min(until / 1000, sum.seconds) - Math.max(since / 1000, 0));
    const started = sum.started === null ? null : sum.started + Math.max(since, 0);
    return { ...sum, samples, seconds, started, lost: 0 };
  }

  /** Splits each sample among the columns that it covers. A share of 1 is one thread throughout. */
  #spread(
    [since, until]: Range,
    columns: number,
    add: (group: number, column: number, share: number, sample: LoggedSample) => void,
  ): void {
    const scale = columns / (until - since);
    this.#forEachSample((sample) => {
      const { row, end, periods, weight } = sample;
      const [left, right] = [(end - periods * this.#period - since) * scale, (end - since) * scale];
      for (
        let column = Math.max(0, Math.floor(left));
        column < Math.min(columns, right);
        column++
      ) {
        const covered = Math.min(right, column + 1) - Math.max(left, column);
        add(at(this.#sum.group, row), column, (covered * weight) / periods, sample);
      }
    });
  }
}
