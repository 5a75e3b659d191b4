import type { JSX } from "preact";

export type Option = [value: string, label: string];

interface Props {
  label: string;
  /** The first option is the usual one. */
  options: Option[];
  value: string;
  onChange(value: string): void;
}

/** A value from the URL is offered even if nothing has it, so that it can be seen and undone. */
export function Select({ label, options, value, onChange }: Props): JSX.Element {
  const all = options.some(([known]) => known === value) ? options : [...options, [value, value]];
  return (
    <label class={value === options[0]?.[0] ? "select" : "select chosen"}>
      <span>{label}</span>
      <select
        aria-label={label}
        value={value}
        onChange={(event) => onChange(event.currentTarget.value)}
      >
        {all.map(([value, text]) => (
          <option key={value} value={value}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}
