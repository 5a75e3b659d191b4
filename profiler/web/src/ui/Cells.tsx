// The cells that all tables have.

import type { JSX } from "preact";
import { css } from "../model/colors.ts";
import type { PageFunction } from "../model/data.ts";
import { type Counts, change, type Profile } from "../model/profile.ts";
import { percent, points } from "../model/text.ts";
import type { Choose } from "./hooks.ts";
import { Swatch } from "./Messages.tsx";

export function Share({ part, all }: { part: number; all: number }): JSX.Element {
  const share = percent(part, all);
  return (
    <td class="number share" style={{ backgroundSize: `${share} 80%` }}>
      {share}
    </td>
  );
}

export function Change({ part, all }: { part: Counts; all: Profile }): JSX.Element {
  const size = change(part, all);
  const direction =
    Math.abs(size) < all.data.policies.change.smallest ? "faint" : size > 0 ? "more" : "less";
  return (
    <td class={`number ${direction}`} title={`${percent(part.base, all.base)} before`}>
      {points(size)}
    </td>
  );
}

export function FunctionName({
  shown,
  choose,
  isTabStop = true,
  takesFocus = false,
}: {
  shown: PageFunction;
  isTabStop?: boolean;
  takesFocus?: boolean;
  choose: Choose;
}): JSX.Element {
  const name = (
    <>
      <Swatch color={css(shown.color)} />
      {shown.name}
    </>
  );
  return (
    <td class="name code">
      {shown.ownsTime ? (
        <button
          type="button"
          title={shown.name}
          tabIndex={isTabStop ? 0 : -1}
          data-takes-focus={takesFocus || undefined}
          onClick={() => choose({ function: shown.name })}
        >
          {name}
        </button>
      ) : (
        name
      )}
    </td>
  );
}
