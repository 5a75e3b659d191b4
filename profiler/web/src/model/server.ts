// Asks `fp-profile view`.

import type { ChartFilter, HistoryChart, Overview, PageData } from "./data.ts";
import { rowsInChart } from "./filter.ts";
import type { Bar, Source } from "./source.ts";

type Parameters = Record<string, string | number | boolean | undefined>;

async function ask<T>(what: string, parameters: Parameters, signal?: AbortSignal): Promise<T> {
  const query = new URLSearchParams({
    token: new URLSearchParams(location.search).get("token") ?? "",
  });
  for (const [name, value] of Object.entries(parameters)) {
    if (value !== undefined && value !== "") query.set(name, String(value));
  }
  const response = await fetch(`api/${what}?${query}`, { signal }).catch(() => {
    throw new Error(
      "fp-profile view does not answer; start it again, and open the URL that it prints",
    );
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export const server: Source = {
  overview: () => ask<Overview>("overview", {}),

  profile: ({ range, base, file, baseFile, wall }, signal) =>
    ask<PageData>(
      "profile",
      {
        since: range?.[0],
        until: range?.[1],
        base_since: base?.[0],
        base_until: base?.[1],
        file: file === "all" ? "" : file || 0,
        base_file: baseFile,
        wall,
      },
      signal,
    ),

  async chart([since, until], filter, signal) {
    const { process, pid, thread, verdict, labels } = filter;
    const ofPeaks: ChartFilter = { process, pid, thread, verdict, labels };
    const parameters = { since, until, filter: JSON.stringify(ofPeaks) };
    const { groups, bars, pending } = await ask<HistoryChart>("chart", parameters, signal);
    const { rows, ofTasks } = rowsInChart(filter, groups);
    const filtered = bars.map(({ start, end, from, to, observed, peak, seconds }) => {
      const bar: Bar = { start, end, extent: [from, to], running: 0, waiting: 0, peak };
      for (const [group, spent] of Object.entries(seconds)) {
        const row = rows[Number(group)];
        if (row && observed > 0) bar[row] += spent / observed;
      }
      return bar;
    });
    return { bars: filtered, ofTasks, states: groups.map((group) => group.state), pending };
  },
};
