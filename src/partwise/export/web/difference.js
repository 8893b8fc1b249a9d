// The page that compares a predicted labelling with a true one.

import { element, factList, fill, lastWord, onKeys, pageData, percent, section, swatch, toggle } from "./dom.js";
import { LIT, STRIPED } from "./shaders.js";
import { GREY, Stage } from "./stage.js";

const { name, element: unit, drawing, labels, colours, predicted, truth } = pageData();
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
const area = (test) => cells.reduce((sum, cell) => sum + drawing.shares[cell] * (isScored(cell) && test(cell)), 0);
const scored = area(() => true) || 1;

let mode = MODES[0];
let chosen = -1;
let picked = -1;
let hidesTheRest = false;

/** The colour that says how a cell stands to the chosen label, or to any. Nothing if it is of no interest. */
function verdict(cell) {
  if (!isScored(cell)) return null;
  if (chosen < 0) return differs(cell) ? RED : null;
  if (predicted[cell] === chosen) return truth[cell] === chosen ? GREEN : ORANGE;
  return truth[cell] === chosen ? BLUE : null;
}

function show() {
  const side = { Predicted: predicted, True: truth }[mode];
  const looks = cells.map((cell) => ({
    colour: (side ? colours[side[cell]] : verdict(cell)) ?? GREY,
    marks: (cell === picked ? LIT : 0) + (side || isScored(cell) ? 0 : STRIPED),
    hidden: hidesTheRest && !verdict(cell),
  }));
  stage.show(cells, looks);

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
    const facts = [
      ["predicted", labels[predicted[picked]] ?? "none"],
      ["true", labels[truth[picked]] ?? "none, so it is not scored"],
      [unit === "face" ? "area" : "points", percent(drawing.shares[picked])],
    ];
    fill(card, factList(facts));
  }
}

function labelRow(text, label) {
  const both = area((cell) => predicted[cell] === label && truth[cell] === label);
  const extra = area((cell) => predicted[cell] === label) - both;
  const missed = area((cell) => truth[cell] === label) - both;
  const isShort = labels.every((other) => other === text || lastWord(other) !== lastWord(text));
  const iou = both + extra + missed ? ((100 * both) / (both + extra + missed)).toFixed(1) : "";
  const row = element(
    "button.row",
    { title: text, onclick: changing(() => (chosen = chosen === label ? -1 : label)) },
    swatch(colours[label]),
    element("span.name", {}, isShort ? lastWord(text) : text),
    [extra && percent(extra / scored), missed && percent(missed / scored), iou].map((own) =>
      element("span.figure", {}, own || ""),
    ),
  );
  return { row, label, wrong: extra + missed };
}

const changing = (change) => (value) => {
  change(value);
  show();
};
const stage = new Stage(
  toggle(
    "Hide the rest",
    changing((checked) => (hidesTheRest = checked)),
  ),
);
const card = element("div.card", { hidden: true, ariaLive: "polite" });
const legend = element("p.legend");
const switches = MODES.map((own) => changing(() => (mode = own)));
const buttons = MODES.map((own, index) =>
  element("button", { onclick: switches[index], title: `Key: ${index + 1}` }, own),
);
const rows = labels.map(labelRow).sort((a, b) => b.wrong - a.wrong);

stage.onClick = changing((cell) => (picked = cell));
stage.node.append(card);
onKeys({ 1: switches[0], 2: switches[1], 3: switches[2], escape: changing(() => (chosen = picked = -1)) });
await stage.load(drawing);
const summary = `${percent(area(differs) / scored)} of the ${unit === "face" ? "area differs" : "points differ"}`;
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
  stage.node,
);
show();
