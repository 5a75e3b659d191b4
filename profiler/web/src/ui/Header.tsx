// What is shown and how much of it is whole, always in sight.

import type { JSX } from "preact";
import { useLayoutEffect, useMemo } from "preact/hooks";
import { toPprof } from "../download/pprof.ts";
import { toSvg } from "../download/svg.ts";
import { type PageSum, type Range, UNKNOWN_STATE } from "../model/data.ts";
import { type Profile, rarity, wholeness } from "../model/profile.ts";
import { chosenFilters, type Selection } from "../model/selection.ts";
import { bytes, counted, duration, fileName, percent, span } from "../model/text.ts";
import type { Tree } from "../model/tree.ts";
import { type Choose, useMedia } from "./hooks.ts";

interface Props {
  tree: Tree | undefined;
  isStore: boolean;
  /** Whether `tree` is still that of an earlier selection. */
  isBusy: boolean;
  selection: Selection;
  choose: Choose;
}

export function Header({ tree, isStore, isBusy, selection, choose }: Props): JSX.Element {
  const title = tree?.profile.sum.title ?? "fp-profile";
  useLayoutEffect(() => {
    document.title = title;
  }, [title]);
  const caption = useMemo(() => tree && totals(tree.profile), [tree]);
  const prefersDark = useMedia("(prefers-color-scheme: dark)");
  const isDark = selection.theme ? selection.theme === "dark" : prefersDark;
  return (
    <header aria-busy={isBusy}>
      <div class="titles">
        <h1 title={title}>{title}</h1>
        {tree && (
          <p id="totals" class={tree.profile.baseSum && "wraps"} title={caption}>
            {isBusy && tree.profile.samples === 0 ? "…" : caption}
          </p>
        )}
      </div>
      {tree && tree.profile.samples > 0 && (
        <>
          <Wholeness profile={tree.profile} onClick={() => choose({ tab: "culprits" })} />
          <div class="buttons">
            <button
              type="button"
              title="Download the flame graph as it is shown"
              disabled={isBusy}
              onClick={() =>
                save(
                  "flamegraph.svg",
                  toSvg(tree, tree.find(selection.zoom), title, choices(selection, isStore, tree)),
                )
              }
            >
              ↓ SVG
            </button>
            <button
              type="button"
              title="Download the selected samples"
              disabled={isBusy}
              onClick={async () => save("profile.pb.gz", await toPprof(tree.profile))}
            >
              ↓ pprof
            </button>
          </div>
        </>
      )}
      <button
        type="button"
        title="Switch between light and dark"
        onClick={() => choose({ theme: isDark ? "light" : "dark" }, "replace")}
      >
        {isDark ? "Light" : "Dark"}
      </button>
    </header>
  );
}

/** The selection in words, for a picture that is passed on without the controls. */
function choices(selection: Selection, isStore: boolean, { profile, isInverted }: Tree): string {
  const { range, base, frames, culprit } = selection;
  const filters = chosenFilters(selection).map(([name, value]) => `${name}: ${value}`);
  // A store's window counts in full, and a merged one may be far longer than the range.
  const times = (it: Range, { seconds }: PageSum) =>
    isStore ? `${span(it, true)} (windows of ${duration(seconds)} in all)` : span(it, false);
  return [
    range && times(range, profile.sum),
    ...filters,
    culprit && `broken by ${fileName(culprit)}`,
    frames && `${frames} frames only`,
    isInverted && "inverted",
    profile.baseSum &&
      `compared with ${base ? times(base, profile.baseSum) : profile.baseSum.title}`,
    rarity(profile),
  ]
    .filter(Boolean)
    .join("; ");
}

function totals({ data, sum, baseSum, samples, base, running }: Profile): string {
  const hasStates = data.groups.every((group) => group.state !== UNKNOWN_STATE);
  const describe = (
    { seconds, frequency, mode, lost, memory }: PageSum,
    all: number,
    onCpu: number,
  ) => {
    if (memory) return `${bytes(all)} ${mode === "memory" ? "live" : "allocated"}`;
    const cores =
      seconds && frequency && mode !== "off_cpu" && hasStates
        ? `, ${(onCpu / frequency / seconds).toFixed(2)} cores`
        : "";
    return `${counted(all, "sample")}${seconds ? ` in ${duration(seconds)}` : ""}${cores}${lost ? `, ${lost} lost` : ""}`;
  };
  const unfiltered = sum.samples.reduce((all, count) => all + count, 0);
  const part = samples < unfiltered ? ` (the filters leave ${percent(samples, unfiltered)})` : "";
  const doubt =
    !sum.memory && samples > 0 && samples < data.policies.fewSamples
      ? "; too few for exact shares"
      : "";
  const shown = describe(sum, samples, running.samples) + part + doubt;
  return baseSum ? `${shown}, compared with ${describe(baseSum, base, running.base)}` : shown;
}

function Wholeness({ profile, onClick }: { profile: Profile; onClick(): void }): JSX.Element {
  const { text, share, scope } = wholeness(profile);
  const rating = !text ? "unknown" : share >= 0.95 ? "good" : share >= 0.5 ? "doubtful" : "bad";
  const earlier = wholeness(profile, "base").text ?? "not known";
  const before = profile.base > 0 ? `, ${earlier} before` : "";
  return (
    <button
      type="button"
      id="wholeness"
      class={rating}
      title="Show what broke the others"
      onClick={onClick}
    >
      {text ? `${text} whole${scope}${before}` : "Not known to be whole"}
    </button>
  );
}

function save(name: string, contents: Blob): void {
  Object.assign(document.createElement("a"), {
    download: name,
    href: URL.createObjectURL(contents),
  }).click();
}
