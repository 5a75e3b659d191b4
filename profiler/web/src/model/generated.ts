// Generated from the Rust types by `cargo xtask build-web`. Do not edit.

export const RUNNING = "running";
/** The state in another tool's wall-clock profile. */
export const UNKNOWN_STATE = "running or waiting";

/**
 * How a comparison colours a box by the change in its share.
 */
export type ChangeColors = { same: [number, number, number], more: [number, number, number], less: [number, number, number],
/**
 * The least change that has a colour, in percentage points.
 */
smallest: number,
/**
 * The least change that has the strongest colour.
 */
large: number, legend: Array<LegendEntry>, };

/**
 * Means the same as `matches` in the page's `model/filter.ts`. An empty text accepts every group.
 */
export type ChartFilter = { process: string, pid: string,
/**
 * A thread's id, or its name where the id is not known.
 */
thread: string,
/**
 * A verdict's name, `whole` or `broken`.
 */
verdict: string,
/**
 * Keys with their values.
 */
labels: Array<[string, string]>, };

export type Culprit = { function: string, file: string, package: string | null, effect: Effect, samples: number,
/**
 * The samples in which repair got past the culprit.
 */
repaired_samples: number, fix: string, };

/**
 * What a frameless function did to a stack.
 */
export type Effect = "truncates" | "skips";

/**
 * The samples that every filter treats alike.
 */
export type Group = { process: string, pid: number | null, thread: string | null,
/**
 * Known only for a logged sample. Zero for a task, whose root is its `thread`.
 */
tid: number | null,
/**
 * All labels but the command line, which may hold a secret.
 */
labels: Array<GroupLabel>,
/**
 * `running`, or the reason for a wait.
 */
state: string,
/**
 * Whether the wait is that of an idle pool, an event loop or housekeeping.
 */
isIdle: boolean, verdict: Verdict, isWhole: boolean,
/**
 * Whether the stack is from a file that does not say if it is whole.
 */
isUnjudged: boolean, };

/**
 * A label, with what a filter needs to match it.
 */
export type GroupLabel = { key: string, value: string,
/**
 * Another name that a filter accepts, such as a pod's workload.
 */
shortName: string | null,
/**
 * Whether a filter accepts any start of the value.
 */
isId: boolean, };

/**
 * Some recorded windows that follow each other. The times are milliseconds since 1970.
 */
export type HistoryBar = { start: number, end: number,
/**
 * The least range whose stacks can be had with the bar's, which is wider in a merged window.
 */
from: number, to: number,
/**
 * The seconds that the windows cover, which leaves out gaps.
 */
observed: number,
/**
 * The most cores that the filter leaves of any one window, as a long bar hides a short spike.
 */
peak: number,
/**
 * The seconds of each group, by its index.
 */
seconds: { [key in number]: number }, };

/**
 * A store's use of time over a range, for the viewer.
 */
export type HistoryChart = { groups: Array<Group>, bars: Array<HistoryBar>,
/**
 * Windows in the range that have not been read yet.
 */
pending: number, };

export type LabelFilter = { key: string, title: string, };

export type LegendEntry = { meaning: string, color: [number, number, number], };

/**
 * What the samples measure. Stored profiles have these names, so they cannot change.
 */
export type Mode = "cpu" | "wall" | "off_cpu" | "memory" | "allocated";

/**
 * One profile, or two to compare. A number that stands for an item is its index in a list here.
 */
export type PageData = { policies: Policies,
/**
 * The languages that the frames have.
 */
languages: Array<PageLanguage>,
/**
 * The frame that stands for all code of a stack that has no own function. None if no stack has one.
 */
noOwnCode: number | null, functions: Array<PageFunction>, frames: Array<PageFrame>,
/**
 * The functions without a frame pointer. Their counts are zero: the page counts for itself.
 */
culprits: Array<Culprit>,
/**
 * The frames of each stack, from the process to the leaf.
 */
stacks: Array<Array<number>>,
/**
 * A stack, a culprit in it, and whether that culprit has left it broken.
 */
blames: Array<[number, number, boolean]>, groups: Array<Group>,
/**
 * The profile that is shown, and then the one that it is compared with, if any.
 */
sums: Array<PageSum>, };

export type PageFrame = { function: number,
/**
 * The full name, where the function has the short one.
 */
name: string, role: Role, language: string | null, isCode: boolean, isInlined: boolean,
/**
 * Whether the function is the program's own, by the rule or by `--own`.
 */
isOwn: boolean,
/**
 * What the recording has found out about that, as a pprof file has it.
 */
origin: string | null,
/**
 * The role, the language and the inlining, as a pprof file has them.
 */
storedKind: string,
/**
 * The frame's colour in the SVG. An inlined call has another than its function.
 */
color: [number, number, number],
/**
 * The binary, or the script.
 */
file: string | null, buildId: string | null,
/**
 * The installed dependency that the script belongs to.
 */
dependency: string | null,
/**
 * The source file.
 */
source: string | null, line: number | null,
/**
 * Why the name is only a stand-in, as a pprof file has it.
 */
unnamed: string | null, culprit: number | null,
/**
 * What the culprit has done to the stack, as a sentence.
 */
explanation: string | null,
/**
 * Whether the callers that the culprit has cost are still missing.
 */
isBreak: boolean, };

/**
 * The frames that have one short name, and one file if that name is in several.
 */
export type PageFunction = {
/**
 * No other function of code has this name, so it can stand in a URL.
 */
name: string, color: [number, number, number],
/**
 * Whether the table of functions has a row for it.
 */
ownsTime: boolean,
/**
 * Whether it stands for frames that were taken out for being rare.
 */
isRare: boolean,
/**
 * What a marker or a stand-in says about the stack.
 */
meaning: string | null, };

export type PageLanguage = { name: string, label: string,
/**
 * Why a function may have no lines though lines were recorded, with the remedy.
 */
missingLines: string | null,
/**
 * The frame that stands for the language's frames where they are left out.
 */
standIn: number,
/**
 * The frame that stands for all code of a stack that lacks the language.
 */
absent: number, };

/**
 * Single samples in order of time, in four columns.
 */
export type PageLog = {
/**
 * The time from the sample before to this one's last period. Small numbers compress well.
 */
microseconds: Array<number>, row: Array<number>, weight: Array<number>,
/**
 * The thread that has ended the wait. Zero if none is known.
 */
waker: Array<number>, };

export type PageMemory = { bytesPerSample: number,
/**
 * Milliseconds since the start, each with the bytes that were live then.
 */
liveOverTime: Array<[number, number]>,
/**
 * How much of the resident set's growth is attributed, as a sentence.
 */
growth: string | null, };

/**
 * A profile. Its rows are in the columns `stack`, `group` and `samples`.
 */
export type PageSum = { title: string, mode: Mode,
/**
 * The frequency in Hz. Zero if unknown, as is `seconds`.
 */
frequency: number,
/**
 * The start, in milliseconds since 1970.
 */
started: number | null, seconds: number, lost: number, notes: Array<string>,
/**
 * False if the kernel that the profile was recorded on cannot run repair.
 */
repairable: boolean, stack: Array<number>, group: Array<number>, samples: Array<number>, log: PageLog | null,
/**
 * Set if the samples are bytes.
 */
memory: PageMemory | null, };

export type Policies = {
/**
 * Only the colours that the data has.
 */
legend: Array<LegendEntry>,
/**
 * The colour of the box for all samples.
 */
rootColor: [number, number, number],
/**
 * The colour of a culprit whose callers are still missing.
 */
breakColor: [number, number, number], change: ChangeColors,
/**
 * The least difference in whole stacks that spoils a comparison, in percentage points.
 */
wholenessGap: number,
/**
 * With fewer samples than this, the page says that its shares are rough.
 */
fewSamples: number, states: Array<StateLook>, verdicts: Array<VerdictWords>,
/**
 * The labels that can be filtered by.
 */
labelFilters: Array<LabelFilter>, };

/**
 * What a frame stands for. Stored profiles have these names, so they cannot change.
 */
export type Role = "process" | "thread" | "native" | "jit" | "managed" | "kernel" | "marker" | "hidden" | "state";

/**
 * What `view` has opened.
 */
export type ServerOverview = { "kind": "files", names: Array<string>,
/**
 * Whether the files can be compared.
 */
areAlike: boolean,
/**
 * Whether they can be added up too, as the live bytes of two moments cannot.
 */
addUp: boolean, } | { "kind": "store", name: string,
/**
 * Each filter of the command line, in words.
 */
filters: Array<string>, extent: [number, number] | null, };

export type StateLook = { name: string, label: string, color: [number, number, number], };

/**
 * How much of a stack is true. Where several apply, the greatest wins.
 */
export type Verdict = "complete" | "repaired" | "unverified" | "skipped" | "too_deep" | "truncated";

export type VerdictWords = { name: Verdict, label: string, meaning: string, };
