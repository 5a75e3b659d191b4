// Why stacks are not whole: the verdicts, and the files that lack frame pointers.

import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { type CulpritFile, culpritFiles } from "../model/culprits.ts";
import type { Verdict } from "../model/data.ts";
import { type Counts, type Profile, ranked, tally } from "../model/profile.ts";
import { counted, fileName, percent } from "../model/text.ts";
import { Share } from "./Cells.tsx";
import type { Choose } from "./hooks.ts";

const MAX_FUNCTIONS = 5;

export function Culprits({ profile, choose }: { profile: Profile; choose: Choose }): JSX.Element {
  const { files, verdicts } = useMemo(() => {
    const verdicts = new Map<Verdict, Counts>();
    for (const row of profile.rows) if (row.samples > 0) tally(verdicts, row.group.verdict, row);
    return { files: culpritFiles(profile), verdicts: ranked(verdicts) };
  }, [profile]);
  const breaking = files.filter((file) => file.broken.samples > 0);
  const repaired = files.filter((file) => file.broken.samples === 0);
  const mayGain = profile.sum.repairable && !verdicts.some(([verdict]) => verdict === "repaired");
  const words = (verdict: Verdict) =>
    profile.data.policies.verdicts.find((it) => it.name === verdict);
  const card = (file: CulpritFile) => (
    <Card key={file.culprit.file} {...{ file, profile, choose }} />
  );
  return (
    <div class="culprits">
      <table aria-label="Verdicts">
        <tbody>
          {verdicts.map(([verdict, { samples }]) => (
            <tr key={verdict}>
              <Share part={samples} all={profile.samples} />
              <td>
                <button
                  type="button"
                  class="link"
                  onClick={() => choose({ verdict, tab: "", zoom: [] })}
                >
                  {words(verdict)?.label}
                </button>
              </td>
              <td class="name faint">{words(verdict)?.meaning}</td>
            </tr>
          ))}
        </tbody>
      </table>
      <h2 tabIndex={-1} data-takes-focus>
        {breaking.length > 0
          ? "Code without frame pointers"
          : "No function is known to have broken a stack"}
      </h2>
      {breaking.length > 0 && mayGain && (
        <p>
          For whole stacks with no rebuild, record with <code>--repair</code>, or set{" "}
          <code>repair = true</code> for the service.
        </p>
      )}
      {breaking.map(card)}
      {repaired.length > 0 && (
        <details>
          <summary>
            The callers were recovered in {counted(repaired.length, "file")} without frame pointers
          </summary>
          {repaired.map(card)}
        </details>
      )}
    </div>
  );
}

function Card({
  file,
  profile,
  choose,
}: {
  file: CulpritFile;
  profile: Profile;
  choose: Choose;
}): JSX.Element {
  const { culprit, broken, repaired, fixes } = file;
  const list = (functions: [string, Counts][]) => {
    const named = functions
      .slice(0, MAX_FUNCTIONS)
      .map(([name, { samples }]) => `${name} ${percent(samples, profile.samples)}`);
    const more = functions.length - named.length;
    return `${named.join(", ")}${more > 0 ? ` and ${more} more` : ""}`;
  };
  return (
    <article>
      <strong class={broken.samples > 0 ? "more" : "faint"}>
        {percent(broken.samples || repaired.samples, profile.samples)}
      </strong>
      <div>
        <h3>
          {fileName(culprit.file)} <span class="faint">{culprit.package}</span>
        </h3>
        <p class="faint">{culprit.file}</p>
        {fixes.map(([fix, functions]) => (
          <div class="fix" key={fix}>
            <p class="code">{list(functions)}</p>
            <p>
              Fix: <code>{fix}</code>
            </p>
          </div>
        ))}
      </div>
      {broken.samples > 0 && (
        <button type="button" onClick={() => choose({ culprit: culprit.file, tab: "", zoom: [] })}>
          Show the stacks
        </button>
      )}
    </article>
  );
}
