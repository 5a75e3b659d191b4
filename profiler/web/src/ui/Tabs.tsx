// The three ways to look at the selected samples, and the search that two of them share.

import type { JSX } from "preact";
import { useMemo, useRef } from "preact/hooks";
import { rarity, wholenessDifference } from "../model/profile.ts";
import { matched, search } from "../model/search.ts";
import type { Selection } from "../model/selection.ts";
import { percent } from "../model/text.ts";
import type { Tree } from "../model/tree.ts";
import { Culprits } from "./Culprits.tsx";
import { FlameGraph } from "./FlameGraph.tsx";
import { FunctionTable } from "./FunctionTable.tsx";
import { type Choose, useListener } from "./hooks.ts";

const TABS = [
  ["", "Flame graph"],
  ["functions", "Functions"],
  ["culprits", "Broken stacks"],
] as const;

export function Tabs({
  tree,
  isStore,
  selection,
  choose,
}: {
  tree: Tree;
  isStore: boolean;
  selection: Selection;
  choose: Choose;
}): JSX.Element {
  const { profile } = tree;
  const input = useRef<HTMLInputElement>(null);
  const found = useMemo(() => search(profile, selection.search), [profile, selection.search]);
  const matches = useMemo(() => found && matched(profile, found), [profile, found]);
  const tab = TABS.find(([name]) => name === selection.tab)?.[0] ?? "";
  useListener("keydown", (event) => {
    const isTyping = event.target === input.current || event.target instanceof HTMLSelectElement;
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    const numbered = TABS[Number(event.key) - 1];
    if (numbered) choose({ tab: numbered[0] });
    if (event.key === "i") choose({ inverted: selection.inverted ? "" : "1", zoom: [] });
    if (event.key === "/") {
      event.preventDefault();
      input.current?.focus();
    }
  });
  const { samples, base, baseSum } = profile;
  const difference = useMemo(() => wholenessDifference(profile), [profile]);
  const rare = useMemo(() => profile.base > 0 && rarity(profile), [profile]);
  return (
    <>
      <div class="tabs">
        <div role="tablist">
          {TABS.map(([name, label], index) => (
            <button
              type="button"
              role="tab"
              key={name}
              aria-selected={name === tab}
              title={`Key: ${index + 1}`}
              onClick={() => choose({ tab: name })}
            >
              {label}
            </button>
          ))}
        </div>
        {tab === "" && (
          <label title="Start from the leaves. Key: i">
            <input
              type="checkbox"
              checked={tree.isInverted}
              onChange={() => choose({ inverted: tree.isInverted ? "" : "1", zoom: [] })}
            />{" "}
            Inverted
          </label>
        )}
        {tab !== "culprits" && (
          <div class="search">
            {matches && (
              <output id="matched">
                {percent(matches.samples, samples)} matched
                {base > 0 && `, ${percent(matches.base, base)} before`}
              </output>
            )}
            <input
              type="search"
              ref={input}
              aria-label="Search"
              placeholder="Search  /"
              value={selection.search}
              onInput={(event) => choose({ search: event.currentTarget.value }, "replace")}
            />
          </div>
        )}
      </div>
      {baseSum && base === 0 && (
        <p class="note">What this is compared with has no samples, so every function looks new.</p>
      )}
      {base > 0 && tab === "" && (
        <p class="note faint">
          Widths are those of what is shown, so a function that is gone is only under Functions.
        </p>
      )}
      {difference && (
        <p class="note">
          {difference}. A broken stack lacks callers, so only self time compares well.
        </p>
      )}
      {rare && (
        <p class="note">
          {rare}. Those lack frames, so a function may seem to have changed by up to that much.
        </p>
      )}
      {tab === "" && <FlameGraph {...{ tree, found, choose }} zoom={selection.zoom} />}
      {tab === "functions" && <FunctionTable {...{ profile, found, isStore, selection, choose }} />}
      {tab === "culprits" && <Culprits {...{ profile, choose }} />}
    </>
  );
}
