// The page's answers to `cases.json`, which `format/page/golden.rs` answers in Rust. The cases were
// worked out from the profiles, and are not generated. No browser is needed.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { changeColor, legend } from "../../src/model/colors.ts";
import { culpritFiles } from "../../src/model/culprits.ts";
import { at, type Color, type PageData, type Range, shownSum } from "../../src/model/data.ts";
import { filterOf, rowsInChart } from "../../src/model/filter.ts";
import { functionRows } from "../../src/model/functions.ts";
import { type Profile, rarity, select, wholeness } from "../../src/model/profile.ts";
import { snapped, stepped } from "../../src/model/ranges.ts";
import { matched, search } from "../../src/model/search.ts";
import { fromHash, toHash } from "../../src/model/selection.ts";

interface GoldenCases {
  cases: { name: string; profile: string; select: Record<string, string>; expect: object }[];
  changeColors: [points: number, Color][];
}

const read = (name: string) => readFileSync(new URL(name, import.meta.url), "utf8");
const golden: GoldenCases = JSON.parse(read("cases.json"));
const profiles = read("generated.jsonl")
  .trim()
  .split("\n")
  .map((line): PageData => JSON.parse(line));

/** Selects as the page does. The parameters are written to a URL and read back on the way. */
function selected(name: string, parameters: Record<string, string> = {}): Profile {
  const data = profiles.find((it) => shownSum(it).title === name);
  assert.ok(data, `there is no profile ${name}`);
  const selection = fromHash(toHash(fromHash(`#${new URLSearchParams(parameters)}`)));
  return select(data, filterOf(selection, false), selection.culprit, selection.frames);
}

function answers(profile: Profile): Record<string, unknown> {
  const functions = functionRows(profile).map(({ function: index, self, total }) => [
    at(profile.functions, index).name,
    [self.samples, total.samples],
  ]);
  const culprits = culpritFiles(profile).map(({ culprit, broken, repaired }) => [
    culprit.file,
    [broken.samples, repaired.samples],
  ]);
  return {
    samples: profile.samples,
    running: profile.running.samples,
    whole: wholeness(profile).text,
    functions: Object.fromEntries(functions),
    culprits: Object.fromEntries(culprits),
  };
}

assert.ok(golden.cases.length > 0 && golden.changeColors.length > 0);
for (const { name, profile, select, expect } of golden.cases) {
  test(name, () => {
    const found = answers(selected(profile, select));
    for (const [field, value] of Object.entries(expect)) {
      assert.deepEqual(found[field], value, field);
    }
  });
}

test("changes have the golden colours", () => {
  const { change } = selected("shop").data.policies;
  for (const [points, color] of golden.changeColors) {
    assert.deepEqual(changeColor(change, points), color);
  }
});

// The rest is what only the page does.

test("any language can be shown alone, or left out", () => {
  const paths = (frames: string) => {
    const profile = selected("runtimes", { frames });
    const name = (frame: number) => at(profile.frames, frame).name;
    return profile.rows.slice(0, 2).map(({ path }) => path.map(name).join(";"));
  };
  assert.deepEqual(paths("javascript"), ["node;handle;escape", "java;[no JavaScript frames]"]);
  assert.deepEqual(paths("own"), ["node;handle", "java;com.shop.Cart.run;com.shop.Cart.sum"]);
  assert.deepEqual(paths("native"), ["node;main;[JavaScript];memcpy", "java;main;[Java]"]);
});

test("the legend has the colours that are drawn", () => {
  const meanings = legend(selected("runtimes")).map(([meaning]) => meaning);
  assert.deepEqual(meanings, ["native", "inlined", "JavaScript, Java, JIT", "frames missing"]);
});

test("a culprit's file selects the stacks that it has left broken", () => {
  assert.equal(selected("shop", { culprit: "/lib/libbridge.so" }).samples, 13);
});

test("the chart never adds the waits of tasks to those of threads", () => {
  const group = at(selected("shop").data.groups, 0);
  const groups = [
    { ...group, tid: 7, state: "lock" },
    { ...group, tid: 0, state: "lock" },
    { ...group, tid: 0, state: "channel" },
  ];
  const chart = (hash: string) => rowsInChart(filterOf(fromHash(hash), false), groups);
  for (const hash of ["#", "#state=lock"]) {
    assert.deepEqual(chart(hash), { rows: ["waiting", null, null], ofTasks: false });
  }
  assert.deepEqual(chart("#state=channel"), { rows: [null, null, "waiting"], ofTasks: true });
  assert.deepEqual(chart("#thread=0"), { rows: [null, "waiting", "waiting"], ofTasks: true });
});

test("a range moves by whole windows, also over a gap and over a window of several bars", () => {
  const bar = (start: number, extent: Range) => ({
    start,
    end: start + 10,
    extent,
    running: 1,
    waiting: 0,
    peak: 1,
  });
  const bars = [bar(0, [0, 20]), bar(10, [0, 20]), bar(20, [20, 30]), bar(50, [50, 60])];
  assert.deepEqual(snapped(bars, [12, 22]), [0, 30]);
  const moves: [from: Range, steps: number, onlyEnd: boolean, to: Range][] = [
    [[0, 60], -1, false, [50, 60]],
    [[0, 60], 1, false, [0, 20]],
    [[0, 20], 1, false, [20, 30]],
    [[23, 27], 1, false, [50, 60]],
    [[50, 60], 1, false, [50, 60]],
    [[50, 60], -10, false, [0, 20]],
    [[0, 60], -1, true, [0, 30]],
    [[20, 60], -10, true, [20, 30]],
  ];
  for (const [from, steps, onlyEnd, to] of moves)
    assert.deepEqual(stepped(bars, from, steps, onlyEnd), to);
  const across = [bar(0, [0, 15]), bar(10, [0, 30]), bar(20, [15, 30]), bar(30, [30, 40])];
  assert.deepEqual(stepped(across, [0, 15], 1, false), [15, 30]);
  assert.deepEqual(stepped(across, [15, 30], 1, false), [30, 40]);
  assert.deepEqual(stepped(across, [0, 15], 10, false), [30, 40]);
  assert.deepEqual(stepped([], [3, 4], 1, false), [3, 4]);
});

test("whole tasks do not hide broken threads", () => {
  const profile = selected("shop");
  const [first] = profile.rows;
  assert.ok(first);
  const row = (samples: number, tid: number, isWhole: boolean) => ({
    ...first,
    samples,
    group: { ...first.group, state: "lock", tid, isWhole },
  });
  const [tasks, thread] = [row(1000, 0, true), row(1, 7, false)];
  const of = (...rows: Profile["rows"]) => wholeness({ ...profile, rows });
  assert.deepEqual([of(tasks, thread).share, of(tasks, thread).scope], [0, " in threads"]);
  assert.deepEqual([of(tasks).share, of(tasks).scope], [1, ""]);
});

test("rare functions have no row, give their time to no other, and are found by their own file", () => {
  const shop = selected("shop");
  const [row, frame] = [shop.rows[0], shop.frames.find((it) => it.role === "native")];
  assert.ok(row && frame);
  const named = (name: string, isRare: boolean) => ({
    ...at(shop.functions, frame.function),
    ...{ name, isRare, ownsTime: !isRare },
  });
  const inFile = (index: number, file: string) => ({ ...frame, function: index, file });
  const profile: Profile = {
    ...shop,
    samples: 10,
    functions: [named("main", false), named("[rare functions]", true)],
    frames: [inFile(0, "/app"), inFile(1, "/libone.so"), inFile(1, "/libtwo.so")],
    rows: [[0], [0, 1], [0, 2]].map((path, index) => ({
      ...row,
      path,
      samples: [5, 3, 2][index] ?? 0,
    })),
  };
  const rows = functionRows(profile).map((it) => [it.self.samples, it.total.samples]);
  assert.deepEqual(rows, [[5, 10]]);
  const found = search(profile, "libtwo");
  assert.equal(found && matched(profile, found).samples, 2);
  assert.match(rarity(profile) ?? "", /^50.0% of the samples/);
});
