// What stands in place of a result.

import type { ComponentChildren, JSX } from "preact";
import type { PageSum } from "../model/data.ts";

export function Loading(): JSX.Element {
  return (
    <p class="message" role="status">
      <span class="spinner" /> Loading…
    </p>
  );
}

export function Failure({ error, retry }: { error: string; retry?: () => void }): JSX.Element {
  return (
    <p class="message failure" role="alert">
      <span>{error}</span>
      {retry && (
        <button type="button" onClick={retry}>
          Try again
        </button>
      )}
    </p>
  );
}

export function Empty({ children }: { children: ComponentChildren }): JSX.Element {
  return <p class="message">{children}</p>;
}

/** The notes of what is shown, and of what it is compared with. */
export function Notes({ sums: [shown, base] }: { sums: PageSum[] }): JSX.Element {
  const [ours, theirs] = [shown?.notes ?? [], base?.notes ?? []];
  const subject = (note: string) =>
    !theirs.includes(note)
      ? ""
      : ours.includes(note)
        ? " on both"
        : " on what this is compared with";
  return (
    <>
      {[...new Set([...ours, ...theirs])].map((note) => (
        <p class="note" key={note}>
          Note{subject(note)}: {note}
        </p>
      ))}
    </>
  );
}

export function Swatch({ color }: { color: string }): JSX.Element {
  return <span class="swatch" style={{ background: color }} />;
}

export function Legend({ entries }: { entries: [meaning: string, color: string][] }): JSX.Element {
  return (
    <ul class="legend" aria-label="Legend">
      {entries.map(([meaning, color]) => (
        <li key={meaning}>
          <Swatch color={color} />
          {meaning}
        </li>
      ))}
    </ul>
  );
}
