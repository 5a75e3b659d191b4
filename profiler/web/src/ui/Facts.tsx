// Where a function is, and whether it breaks stacks.

import { Fragment, type JSX } from "preact";
import type { Description } from "../model/functions.ts";

/** A template can have hundreds of instances. */
const MAX_VALUES = 3;

export function Facts({
  description,
  line,
}: {
  description: Description;
  line?: string;
}): JSX.Element {
  const { fullNames, files, packages, culprit: blame } = description;
  const facts: [string, string[]][] = [
    ["Full name", fullNames],
    ["File", files],
    ["Line", line ? [line] : []],
    ["Package", packages],
    ["Stack", blame ? [blame.explanation] : []],
    ["Fix", blame ? [blame.fix] : []],
  ];
  return (
    <dl>
      {facts
        .filter(([, values]) => values.length > 0)
        .map(([name, values]) => (
          <Fragment key={name}>
            <dt>{name}</dt>
            <dd>
              {values.slice(0, MAX_VALUES).map((value) => (
                <div key={value}>{value}</div>
              ))}
              {values.length > MAX_VALUES && `and ${values.length - MAX_VALUES} more`}
            </dd>
          </Fragment>
        ))}
    </dl>
  );
}
