// The flame graph as it is shown, as a picture that needs no script.

import { boxColor, css, legend } from "../model/colors.ts";
import { wholeness } from "../model/profile.ts";
import { amount, percent } from "../model/text.ts";
import type { Node, Tree } from "../model/tree.ts";

const [WIDTH, MARGIN, ROW, TOP] = [1200, 10, 16, 89];
const CHARACTER_WIDTH = 7.2;

export function toSvg(tree: Tree, zoomed: Node, title: string, choices: string): Blob {
  const { profile } = tree;
  const levels = tree.layOut(zoomed, 0.1 / WIDTH);
  const [width, height] = [WIDTH + 2 * MARGIN, TOP + ROW * levels.length + 32];
  const swatch = (x: number, y: number, width: number, fill: string) =>
    element("rect", { x, y, width, height: ROW - 1, fill });
  const boxes = levels.flat().map(({ node, left, width }) => {
    const [name, x, y] = [tree.name(node), MARGIN + left * WIDTH, TOP + node.depth * ROW];
    const [room, letters] = [Math.floor((width * WIDTH - 6) / CHARACTER_WIDTH), [...name]];
    const label = letters.length <= room ? name : `${letters.slice(0, room - 1).join("")}…`;
    return element(
      "g",
      {},
      element(
        "title",
        {},
        `${name} (${amount(node.samples, profile.sum)}, ${percent(node.samples, profile.samples)})`,
      ),
      swatch(x, y, width * WIDTH, css(boxColor(profile, node))),
      room < 3 ? "" : element("text", { x: x + 3, y: y + 11.5 }, label),
    );
  });
  let x = MARGIN;
  const key = legend(profile).flatMap(([meaning, color]) => {
    const left = x;
    x += 40 + CHARACTER_WIDTH * meaning.length;
    return [
      swatch(left, height - 23, ROW - 1, css(color)),
      element("text", { x: left + 20, y: height - 11 }, meaning),
    ];
  });
  const { text, scope } = wholeness(profile);
  const whole = `${text ?? "None"} of the stacks${scope} are known to be whole`;
  const zoom = `Zoomed to ${amount(zoomed.samples, profile.sum)} (${percent(zoomed.samples, profile.samples)}) in ${tree.name(zoomed)}`;
  const svg = element(
    "svg",
    {
      width,
      height,
      viewBox: `0 0 ${width} ${height}`,
      "font-family": "monospace",
      "font-size": 12,
    },
    element("rect", { width, height, fill: "rgb(250,250,248)" }),
    element("text", { x: MARGIN, y: 24, "font-size": 17 }, title),
    element("text", { x: MARGIN, y: 44 }, `${amount(profile.samples, profile.sum)}. ${whole}`),
    element("text", { x: MARGIN, y: 61 }, choices),
    element("text", { x: MARGIN, y: 78 }, zoomed === tree.root ? "" : zoom),
  );
  for (const child of [...boxes, ...key]) svg.append(child);
  return new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
}

function element(
  tag: string,
  attributes: Record<string, string | number>,
  ...children: (Element | string)[]
): Element {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}
