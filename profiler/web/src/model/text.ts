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

/** The samples as a time, or as a count if the profile has no frequency. */
export const time = (samples: number, { frequency }: PageSum): string =>
  frequency ? duration(samples / frequency) : count(samples);

export const fileName = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

/** The local time, in the form that `--since` takes. */
export function dateAndTime(time: number): [date: string, time: string] {
  const local = new Date(time - 60_000 * new Date(time).getTimezoneOffset()).toJSON() ?? "";
  return [local.slice(0, 10), local.slice(11, 19)];
}

export function moment(time: number, isStore: boolean): string {
  return isStore ? dateAndTime(time).join(" ") : `${(time / 1000).toFixed(2)} s`;
}

export function span([since, until]: Range, isStore: boolean): string {
  const [date, time] = dateAndTime(until);
  const isOneDay = isStore && date === dateAndTime(since)[0];
  return `${moment(since, isStore)} to ${isOneDay ? time : moment(until, isStore)}`;
}
