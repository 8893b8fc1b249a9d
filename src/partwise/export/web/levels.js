// The levels of a split, from one part to its finest patches.

import { element, fill } from "./dom.js";
import { GREY } from "./stage.js";

/** The split with `count` parts, named as `split --parts` names them: `{partOf, parts}`. */
export function cutLevel({ leafOf, joins, colours }, count) {
  const lowest = colours.map((_, leaf) => leaf);
  for (const [joined, kept] of joins.slice(0, colours.length - count).reverse()) lowest[joined] = lowest[kept];
  const leaders = [...new Set(lowest)];
  const part = (name, colour) => ({ name, colour, path: [], facts: [] });
  const parts = leaders.map((leaf, index) => part(`part_${index + 1}`, colours[leaf]));
  if (leafOf.includes(-1)) parts.push(part("invalid", GREY));
  return { parts, partOf: leafOf.map((leaf) => (leaf < 0 ? count : leaders.indexOf(lowest[leaf]))) };
}

/** How to save the level with `count` parts. Only a page that `view` serves knows the paths for a command. */
function savingHint(count, served) {
  if (!served) {
    const words = "To save this level, repeat the split with the same method, model and output folder, and with:";
    return [words, element("code", {}, `--parts ${count}`)];
  }
  if (!served.command) return `In Python, this level is parts.at(${count}).`;
  const command = `${served.command} --parts ${count}`;
  return [
    served.isCopy ? "To save this level, run in the folder of the mesh:" : "To save this level, run:",
    element("button.link", { onclick: () => navigator.clipboard.writeText(command) }, "Copy"),
    element("code", {}, command),
  ];
}

/** It stops at every small count, and at ever fewer of the large ones. */
export function levelSlider({ colours, saved }, served, onChange) {
  const counts = new Set([saved, colours.length]);
  for (let count = 1; count < colours.length; count += Math.ceil(count / 20)) counts.add(count);
  const stops = [...counts].sort((a, b) => a - b);
  const input = element("input", { type: "range", ariaLabel: "Parts", max: stops.length - 1 });
  const [reading, note] = [element("output"), element("p.faint")];
  const update = () => {
    const count = (input.ariaValueText = reading.value = stops[input.value]);
    fill(note, count !== saved ? savingHint(count, served) : served && !served.file ? "As given." : "As saved.");
    return count;
  };
  input.value = stops.indexOf(saved);
  input.oninput = () => onChange(update());
  update();
  return [element("div.slider", {}, input, reading), note];
}
