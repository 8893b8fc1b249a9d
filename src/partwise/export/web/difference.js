// The page that compares a predicted labelling with a true one.

import {
  basename,
  detailList,
  element,
  fill,
  formatPercent,
  onKeys,
  pageData,
  section,
  swatch,
  toggle,
} from "./dom.js";
import { HIGHLIGHTED, STRIPED } from "./renderer.js";
import { GREY, Viewport } from "./viewport.js";

const { name, element: unit, geometry, labels, colours, predicted, truth } = pageData();
const [RED, ORANGE, BLUE, GREEN] = [
  [226, 72, 78],
  [242, 142, 62],
  [66, 124, 200],
  [116, 190, 150],
];
const MODES = ["Differences", "Predicted", "True"];

const cells = [...truth.keys()];
const isScored = (cell) => truth[cell] >= 0;
const differs = (cell) => isScored(cell) && predicted[cell] !== truth[cell];
const area = (test) => cells.reduce((sum, cell) => sum + geometry.fractions[cell] * (isScored(cell) && test(cell)), 0);
const scored = area(() => true) || 1;

let mode = MODES[0];
let chosen = -1;
let picked = -1;
let hidesTheRest = false;

/** A cell's colour as a true positive, a false positive or a false negative of the chosen label, or as any error. */
function errorColour(cell) {
  if (!isScored(cell)) return null;
  if (chosen < 0) return differs(cell) ? RED : null;
  if (predicted[cell] === chosen) return truth[cell] === chosen ? GREEN : ORANGE;
  return truth[cell] === chosen ? BLUE : null;
}

function render() {
  const side = { Predicted: predicted, True: truth }[mode];
  const styles = cells.map((cell) => ({
    colour: (side ? colours[side[cell]] : errorColour(cell)) ?? GREY,
    flags: (cell === picked ? HIGHLIGHTED : 0) + (side || isScored(cell) ? 0 : STRIPED),
    hidden: hidesTheRest && !errorColour(cell),
  }));
  viewport.show(cells, styles);

  buttons.forEach((button) => (button.ariaPressed = button.textContent === mode));
  rows.forEach(({ row, label }) => row.classList.toggle("chosen", label === chosen));
  const keys =
    chosen < 0
      ? [
          [RED, "differs"],
          [GREY, "agrees"],
        ]
      : [
          [GREEN, "both"],
          [ORANGE, "only predicted"],
          [BLUE, "only true"],
        ];
  fill(legend, !side && keys.map(([colour, text]) => element("span", {}, swatch(colour), text)));
  if (!(card.hidden = picked < 0)) {
    const details = [
      ["predicted", labels[predicted[picked]] ?? "none"],
      ["true", labels[truth[picked]] ?? "none, so it is not scored"],
      [unit === "face" ? "area" : "points", formatPercent(geometry.fractions[picked])],
    ];
    fill(card, detailList(details));
  }
}

function labelRow(text, label) {
  const both = area((cell) => predicted[cell] === label && truth[cell] === label);
  const extra = area((cell) => predicted[cell] === label) - both;
  const missed = area((cell) => truth[cell] === label) - both;
  const isShort = labels.every((other) => other === text || basename(other) !== basename(text));
  const iou = both + extra + missed ? ((100 * both) / (both + extra + missed)).toFixed(1) : "";
  const row = element(
    "button.row",
    { title: text, onclick: thenRender(() => (chosen = chosen === label ? -1 : label)) },
    swatch(colours[label]),
    element("span.name", {}, isShort ? basename(text) : text),
    [extra && formatPercent(extra / scored), missed && formatPercent(missed / scored), iou].map((figure) =>
      element("span.figure", {}, figure || ""),
    ),
  );
  return { row, label, wrong: extra + missed };
}

const thenRender = (change) => (value) => {
  change(value);
  render();
};
const viewport = new Viewport(
  toggle(
    "Hide the rest",
    thenRender((checked) => (hidesTheRest = checked)),
  ),
);
const card = element("div.card", { hidden: true, ariaLive: "polite" });
const legend = element("p.legend");
const switches = MODES.map((choice) => thenRender(() => (mode = choice)));
const buttons = MODES.map((choice, index) =>
  element("button", { onclick: switches[index], title: `Key: ${index + 1}` }, choice),
);
const rows = labels.map(labelRow).sort((a, b) => b.wrong - a.wrong);

viewport.onClick = thenRender((cell) => (picked = cell));
viewport.node.append(card);
onKeys({ 1: switches[0], 2: switches[1], 3: switches[2], escape: thenRender(() => (chosen = picked = -1)) });
await viewport.load(geometry);
const summary = `${formatPercent(area(differs) / scored)} of the ${unit === "face" ? "area differs" : "points differ"}`;
document.body.append(
  element(
    "aside.wide",
    {},
    element("header", {}, element("h1", {}, name), element("p.faint", {}, summary)),
    section("Show", element("div.choice", {}, buttons), legend),
    element(
      "section.grows",
      {},
      element(
        "h2.row",
        {},
        element("span.name", {}, "Label"),
        ["Extra", "Missed", "IoU"].map((heading) => element("span.figure", {}, heading)),
      ),
      element(
        "div.tree",
        {},
        rows.map(({ row }) => row),
      ),
    ),
    element("footer.faint", {}, "Click a label to see where it differs. Stripes mark what has no true label."),
  ),
  viewport.node,
);
render();
