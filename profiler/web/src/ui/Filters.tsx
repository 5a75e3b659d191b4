// One list for each filter that would make a difference.

import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { stateLook } from "../model/colors.ts";
import { at, type Group, type PageData, RUNNING, shownSum, UNKNOWN_STATE } from "../model/data.ts";
import { BUSY, type Filter, filterValue, labelOf } from "../model/filter.ts";
import { NATIVE, OWN, type Profile } from "../model/profile.ts";
import { chosenFilters, type FilterName, NO_FILTERS, type Selection } from "../model/selection.ts";
import { fileName } from "../model/text.ts";
import type { Choose } from "./hooks.ts";
import { type Option, Select } from "./Select.tsx";

const MAX_OPTIONS = 500;
const ALL: Option = ["", "all"];

interface Props {
  profile: Profile;
  /** The states in a store's chart, which the profile may lack. */
  states: string[];
  filter: Filter;
  isStore: boolean;
  selection: Selection;
  choose: Choose;
}

export function Filters({
  profile: { data },
  states,
  filter,
  isStore,
  selection,
  choose,
}: Props): JSX.Element {
  const offered = useMemo(() => optionsIn(data), [data]);
  const list = (name: FilterName, title: string, options: Option[]) =>
    (options.length > 1 || selection[name]) && (
      <Select
        label={title}
        options={options}
        value={filter[name]}
        onChange={(value) => choose({ [name]: value === options[0]?.[0] ? "" : value })}
      />
    );
  const chosenLabels = new Map(selection.labels);
  // A key from the URL gets a list even if no sample has it, so that it can be seen and undone.
  const unknownLabels = [...chosenLabels.keys()]
    .filter((key) => !offered.labels.some((it) => it.key === key))
    .map((key) => ({ key, title: key, options: [ALL], sole: undefined }));
  const labelLists = [...offered.labels, ...unknownLabels]
    .filter(({ key, options, sole }) => options.length > 1 || chosenLabels.has(key) || sole)
    .map(({ key, title, options, sole }) =>
      sole && !chosenLabels.has(key) ? (
        <span key={key} class="sole">
          <span class="faint">{title}</span> {sole}
        </span>
      ) : (
        <Select
          key={key}
          label={title}
          options={options}
          value={chosenLabels.get(key) ?? ""}
          onChange={(value) => choose({ labels: [...new Map(chosenLabels).set(key, value)] })}
        />
      ),
    );
  const languages = data.languages.map(({ name, label }): Option => [name, `${label} only`]);
  if (languages.length > 0) languages.push([NATIVE, "native only"]);
  const own: Option[] = data.noOwnCode === null ? [] : [[OWN, "own code only"]];
  const frames = [ALL, ...own, ...languages];
  return (
    <div class="toolbar">
      {list("process", "Process", offered.process)}
      {list("pid", "Pid", offered.pid)}
      {list("thread", "Thread", offered.thread)}
      {labelLists}
      {list("state", "State", stateOptions(data, states, isStore))}
      {list("verdict", "Verdict", offered.verdict)}
      {(frames.length > 1 || selection.frames) && (
        <Select
          label="Frames"
          options={frames}
          value={selection.frames}
          onChange={(frames) => choose({ frames, zoom: [] })}
        />
      )}
      {selection.culprit && (
        <button
          type="button"
          class="chosen"
          title="Show the other stacks again"
          onClick={() => choose({ culprit: "" })}
        >
          Broken by {fileName(selection.culprit)} ✕
        </button>
      )}
      {chosenFilters(selection).length > 0 && (
        <button type="button" class="link" onClick={() => choose(NO_FILTERS)}>
          Clear
        </button>
      )}
    </div>
  );
}

function stateOptions({ groups, policies }: PageData, more: string[], isStore: boolean): Option[] {
  const reasons = new Set([...groups.map((group) => group.state), ...more]);
  reasons.delete(RUNNING);
  const all: Option = ["all", "all"];
  const running: Option = [RUNNING, RUNNING];
  if (reasons.has(UNKNOWN_STATE)) return [all];
  if (reasons.size === 0) return [isStore ? running : all];
  const each = [...reasons].sort().map((it): Option => [it, stateLook(policies, it).label]);
  const busy: Option = [BUSY, "all but idle waits"];
  return [...(isStore ? [running, all] : [all, running]), busy, ["waiting", "waiting"], ...each];
}

/** The options of every list but those of the state and the frames. */
function optionsIn(data: PageData) {
  const [{ groups, policies }, sum] = [data, shownSum(data)];
  const byGroup = new Float64Array(groups.length);
  sum.group.forEach((group, row) => {
    byGroup[group] = at(byGroup, group) + at(sum.samples, row);
  });
  /** The option with the most samples is first. */
  const ranked = (optionOf: (group: Group) => Option | undefined): Option[] => {
    const totals = new Map<string, { option: Option; samples: number }>();
    groups.forEach((group, index) => {
      const option = optionOf(group);
      if (!option?.[0]) return;
      const samples = at(byGroup, index) + (totals.get(option[0])?.samples ?? 0);
      totals.set(option[0], { option, samples });
    });
    const ordered = [...totals.values()].sort((one, other) => other.samples - one.samples);
    return ordered.slice(0, MAX_OPTIONS).map(({ option }) => option);
  };
  /** A value that every group has is not offered. */
  const useful = (optionOf: (group: Group) => Option | undefined): Option[] => {
    const options = ranked(optionOf);
    return options.length > 1 || !groups.every(optionOf) ? [ALL, ...options] : [ALL];
  };
  const named = (name: FilterName, text: (group: Group) => string) =>
    useful((group) => {
      const value = filterValue(group, name);
      return value === null ? undefined : [value, text(group)];
    });
  /** A label's value that every group has is only named. */
  const ofLabel = (key: string) => {
    const optionOf = (group: Group): Option | undefined => {
      const label = labelOf(group, key);
      return label && [label.value, (label.isId && label.shortName) || label.value];
    };
    const options = useful(optionOf);
    return { options, sole: options.length === 1 ? ranked(optionOf)[0]?.[1] : undefined };
  };
  const verdicts = new Map(policies.verdicts.map(({ name, label }) => [name, label]));
  const wholeOrNot: Option[] = [
    ["whole", "whole"],
    ["broken", "not whole"],
  ];
  return {
    process: named("process", (group) => group.process),
    pid: named("pid", (group) => `${group.pid} ${group.process}`),
    thread: named("thread", (group) => `${group.thread} ${group.tid || ""}`.trimEnd()),
    labels: policies.labelFilters.map((it) => ({ ...it, ...ofLabel(it.key) })),
    verdict: [ALL, ...wholeOrNot, ...ranked((it) => [it.verdict, verdicts.get(it.verdict) ?? ""])],
  };
}
