// Asks the source about the selection, and lays the page out.

import type { JSX } from "preact";
import { useLayoutEffect, useMemo } from "preact/hooks";
import { type Overview, type Range, RUNNING } from "../model/data.ts";
import { filterOf } from "../model/filter.ts";
import { select } from "../model/profile.ts";
import { latest } from "../model/ranges.ts";
import type { Selection } from "../model/selection.ts";
import type { Source } from "../model/source.ts";
import { Tree } from "../model/tree.ts";
import { FileChoice } from "./FileChoice.tsx";
import { Filters } from "./Filters.tsx";
import { Header } from "./Header.tsx";
import { useAnswer, useInterval, useSelection } from "./hooks.ts";
import { LiveChart } from "./LiveChart.tsx";
import { Failure, Loading, Notes } from "./Messages.tsx";
import { EmptyStore, NoSamples } from "./NoSamples.tsx";
import { Tabs } from "./Tabs.tsx";
import { Timeline } from "./Timeline.tsx";

/** How often a store is asked for new windows. */
const REFRESH_MS = 2000;
/** What a store opens on. A longer range takes longer to add up. */
const FIRST_RANGE_MS = 3_600_000;

export function App({ source }: { source: Source }): JSX.Element {
  const overview = useAnswer(true, () => source.overview());
  useInterval(
    overview.value?.kind === "store" && !overview.isLoading ? overview.askAgain : null,
    REFRESH_MS,
  );
  const failure = overview.error && <Failure error={overview.error} retry={overview.askAgain} />;
  if (!overview.value) return failure || <Loading />;
  if (overview.value.kind === "store" && !overview.value.extent) {
    return failure || <EmptyStore path={overview.value.name} />;
  }
  return <Viewer source={source} overview={overview.value} outage={overview.error} />;
}

function Viewer({
  source,
  overview,
  outage,
}: {
  source: Source;
  overview: Overview;
  outage?: string;
}): JSX.Element {
  const [inUrl, choose] = useSelection();
  const isStore = overview.kind === "store";
  const extent: Range | null = overview.kind === "files" ? null : overview.extent;
  const { range, last, base, file, baseFile, culprit, frames, inverted, theme } = inUrl;
  const newest = isStore && extent ? latest(extent, last) : null;
  const first = newest ? null : firstChoice(overview, inUrl);
  useLayoutEffect(() => {
    if (first) choose(first, "replace");
  });
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
  }, [theme]);

  const filterText = JSON.stringify(filterOf(inUrl, isStore));
  const filter = useMemo(() => JSON.parse(filterText) as ReturnType<typeof filterOf>, [filterText]);
  const question = { range, base, file, baseFile, wall: isStore && filter.state !== RUNNING };
  const data = useAnswer(first ? null : [question, last], async (signal) => {
    const asked = { ...question, range: newest ?? range };
    return { range: asked.range, page: await source.profile(asked, signal) };
  });
  // A range that follows a store moves on only with each answer, so its caption is never ahead.
  const selection = {
    ...inUrl,
    range: data.isStale ? (newest ?? range) : (data.value?.range ?? null),
  };
  useLayoutEffect(() => {
    if (newest && !data.isLoading && newest.join() !== selection.range?.join()) data.askAgain();
  });
  const isBusy = data.isLoading && data.isStale;
  const page = data.value?.page;
  const profile = useMemo(
    () => page && select(page, filter, culprit, frames),
    [page, filter, culprit, frames],
  );
  const tree = useMemo(() => profile && new Tree(profile, inverted !== ""), [profile, inverted]);

  const shown = selection.shown ?? extent;
  const hasAnswer = data.value !== undefined || data.error !== undefined;
  // The chart of a store takes turns with the profile, which comes first.
  const chart = useAnswer(shown && hasAnswer ? [shown, filter, extent] : null, (signal) =>
    source.chart(shown as Range, filter, signal),
  );
  useLayoutEffect(() => {
    if (chart.value?.pending && !chart.isLoading && !chart.error) chart.askAgain();
  });

  const controls = { selection, choose };
  return (
    <>
      <Header tree={data.error ? undefined : tree} {...{ isStore, isBusy }} {...controls} />
      {outage && !data.error && (
        <p class="note" role="alert">
          {outage}
        </p>
      )}
      {overview.kind === "files" && (
        <FileChoice names={overview.names} addUp={overview.addUp} {...controls} />
      )}
      {extent && (
        <Timeline
          policies={page?.policies}
          {...{ source, chart, extent, filter, isStore }}
          {...controls}
        />
      )}
      {profile?.sum.memory && <LiveChart memory={profile.sum.memory} />}
      {profile && (
        <Filters
          profile={profile}
          states={chart.value?.states ?? []}
          filter={filter}
          isStore={isStore}
          {...controls}
        />
      )}
      <main aria-busy={isBusy}>
        {isBusy && tree && tree.profile.samples > 0 && <Loading />}
        {page && !data.error && <Notes sums={page.sums} />}
        {data.error ? (
          <Failure error={data.error} retry={data.askAgain} />
        ) : tree && tree.profile.samples > 0 ? (
          <Tabs {...{ tree, isStore }} {...controls} />
        ) : !profile || isBusy ? (
          <Loading />
        ) : (
          <NoSamples {...{ overview, profile, chart, filter }} {...controls} />
        )}
      </main>
    </>
  );
}

/** The choice that the page opens on. It goes into the URL, so a reload shows the same though a store has grown. */
function firstChoice(overview: Overview, { range, file }: Selection): Partial<Selection> | null {
  if (overview.kind === "store" && overview.extent && !range) {
    const [since, until] = overview.extent;
    return { range: [Math.max(since, until - FIRST_RANGE_MS), Math.max(until, since + 1)] };
  }
  // As `diff` has them.
  const isPair = overview.kind === "files" && overview.names.length === 2 && overview.areAlike;
  return isPair && !file ? { file: "1", baseFile: "0" } : null;
}
