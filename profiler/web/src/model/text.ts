// Numbers and times as people read them.

import type { PageSum, Range } from "./data.ts";

export const count = (number: number): string => Math.round(number).toLocaleString("en-US");

export const counted = (number: number, noun: string): string =>
  `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const percent = (part: number, all: number): string =>
  `${((100 * part) / (all || 1)).toFixed(1)}%`;

/** A percentage that is rounded down, so that 100% means all. */
export const percentAtLeast = (part: number, all: number): string =>
  `${Math.floor((1000 * part) / (all || 1)) / 10}%`;

export function points(change: number): string {
  const size = Math.abs(change).toFixed(1);
  return size === "0.0" ? size : `${change > 0 ? "+" : "−"}${size}`;
}

export function duration(seconds: number): string {
  if (seconds < 1) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 120) return `${seconds.toFixed(seconds < 9.95 ? 2 : 1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

const BYTE_UNITS = ["KiB", "MiB", "GiB", "TiB", "PiB"];

/** As the terminal shows them. */
export function bytes(number: number): string {
  const power = Math.min(BYTE_UNITS.length, Math.floor(Math.log2(number) / 10));
  if (!(power > 0)) return `${Math.round(number)} B`;
  return `${(number / 1024 ** power).toFixed(1)} ${BYTE_UNITS[power - 1]}`;
}

/** A count of samples with its unit. */
export const amount = (samples: number, { memory }: PageSum): string =>
  memory ? bytes(samples) : counted(samples, "sample");

/** What the samples stand for: bytes or a time. Only their count if the profile does not say. */
export const quantity = (samples: number, { frequency, memory }: PageSum): string =>
  memory ? bytes(samples) : frequency ? duration(samples / frequency) : count(samples);

export const fileName = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

/** The local time, in the form that `--since` takes. */
export function dateAndTime(time: number): [date: string, time: string] {
  const local = new Date(time - 60_000 * new Date(time).getTimezoneOffset()).toJSON() ?? "";
  return [local.slice(0, 10), local.slice(11, 19)];
}

/** The local zone at that time, such as `UTC` or `UTC+05:30`. */
export function zone(time: number): string {
  const minutes = -Math.round(new Date(time).getTimezoneOffset());
  const offset = new Date(60_000 * Math.abs(minutes)).toJSON().slice(11, 16);
  return minutes === 0 ? "UTC" : `UTC${minutes > 0 ? "+" : "-"}${offset}`;
}

export function moment(time: number, isStore: boolean): string {
  return isStore ? `${dateAndTime(time).join(" ")} ${zone(time)}` : `${(time / 1000).toFixed(2)} s`;
}

/** `report` takes an end that is this close to a whole second for that second. */
const IGNORED_MS = 20;

/** A store's times are exact enough for `report` to take the same windows. */
export function span([since, until]: Range, isStore: boolean): string {
  if (!isStore) return `${moment(since, false)} to ${moment(until, false)}`;
  const exact = (time: number) => {
    const [date, clock] = dateAndTime(time);
    const fraction = time % 1000 < IGNORED_MS ? "" : `.${String(time % 1000).padStart(3, "0")}`;
    return { date, clock: clock + fraction, zone: zone(time) };
  };
  const [from, to] = [exact(since), exact(until)];
  const start = [from.date, from.clock, from.zone !== to.zone && from.zone];
  const end = [to.date !== from.date && to.date, to.clock, to.zone];
  return [...start, "to", ...end].filter(Boolean).join(" ");
}
