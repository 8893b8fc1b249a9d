// The page of `partwise annotate`.

import { counted, element, fill, lastWord, onKeys, pageData, swatch, toggle } from "../../export/web/dom.js";
import { LIT, STRIPED } from "../../export/web/shaders.js";
import { GREY, Stage } from "../../export/web/stage.js";
import { dropRepeatedEnter, redirectTyping } from "./keyboard.js";
import { Palette } from "./palette.js";
import { Review } from "./review.js";
import { Session } from "./session.js";
import { Shelf } from "./shelf.js";
import { Toolbox, TOOLS } from "./tools.js";

const DOUBTFUL = 0.7; // A suggestion that is less sure than this is striped.
const TOAST_MS = 5000;

const { name, start } = pageData();
const session = new Session({ changed: render, refused: toast, load });
const shelf = new Shelf(name, session);
const review = new Review(render);
const palette = new Palette({
  changed: render,
  refused: toast,
  add: (typed) => session.addLabel(typed),
  chose: () => toolbox.take(toolbox.tool === "brush" ? "brush" : "label"),
});
const stage = new Stage(toggle("Hide confirmed", (checked) => ((hidesConfirmed = checked), render())));
const toolbox = new Toolbox(stage, session, palette, {
  changed: render,
  needsLabel: () => (toast("First pick a label, or type a new one."), palette.focus()),
});

let hovered = -1;
let followers = [];
let isShiftDown = false;
let hidesConfirmed = false;
let hiddenCells = new Set();
let loadedIndex = -1;
let skips = 0;
let toastTimer;

const isConfirmed = (region) => Boolean(region.label) && !isSuggested(region);
const isSuggested = ({ confidence }) => confidence !== undefined;
const isDoubtful = ({ confidence }) => confidence < DOUBTFUL;
const isOnOffer = (region) => isSuggested(region) && !region.hidden;
const isWithheld = (region) => isSuggested(region) && region.hidden;
const greyOf = (region) => GREY.map((channel) => channel - 28 + 56 * ((region * 0.618) % 1));
const paled = (colour) => colour.map((channel) => 0.5 * channel + 122);

async function load(drawing) {
  await stage.load(drawing);
  if (loadedIndex !== session.index) hiddenCells = new Set();
  [loadedIndex, hovered, followers, toolbox.held] = [session.index, -1, [], -1];
  history.replaceState(null, "", `#${session.index}`);
}

function toast(message) {
  Object.assign(toastBox, { textContent: message, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toastBox.hidden = true), TOAST_MS);
}

async function hover(cell, event) {
  const { shape } = session;
  if (event) Object.assign(tip.style, { left: `${event.offsetX + 16}px`, top: `${event.offsetY + 18}px` });
  const isSame = shape?.regionOf[cell] === shape?.regionOf[hovered];
  hovered = cell;
  if (isSame) return;
  followers = [];
  render();
  const found = cell < 0 ? [] : await session.followers(cell);
  if (session.shape?.regionOf[cell] === session.shape?.regionOf[hovered]) followers = found;
  render();
}

function render() {
  const { course, shape, failure } = session;
  shelf.update();
  const message = session.lost ?? failure ?? (!shape && "Cutting the shape into regions…");
  Object.assign(notice, { textContent: message, hidden: !message });
  Object.assign(banner, { textContent: `Read only. ${shape?.refusal}.`, hidden: !shape?.refusal });
  stage.node.classList.toggle("idle", Boolean(message));
  for (const [tool, button] of toolButtons) button.ariaPressed = tool === toolbox.tool;
  hint.textContent = TOOLS[toolbox.tool].hint;

  const regions = regionsOnShow();
  const regionOf = shape?.regionOf ?? [];
  session.hidden = [...new Map(regionOf.map((region, cell) => [region, cell]))]
    .filter(([region]) => regions[region].hidden)
    .map(([, cell]) => cell);
  review.update(
    shape?.identity,
    regionOf.map((region) => isOnOffer(regions[region]) && regions[region].label),
  );
  document.body.ariaBusy = session.isBusy || !review.isOver();

  const counts = new Map();
  for (const { label } of regions) counts.set(label, (counts.get(label) ?? 0) + 1);
  palette.update(course?.labels ?? [], counts);
  renderButtons(shape, regions);
  if (shape) renderRegions(regionOf, regions, new Map(course.labels));
}

/** The shape's regions, each with whether it is `hidden`. */
function regionsOnShow() {
  const { regionOf, regions = [] } = session.shape ?? {};
  const byKey = new Set([...hiddenCells].map((cell) => regionOf?.[cell]));
  return regions.map((region, index) => ({
    ...region,
    hidden: byKey.has(index) || palette.hidden.has(region.label) || (hidesConfirmed && isConfirmed(region)),
  }));
}

function renderButtons(shape, regions) {
  const [suggested, withheld] = [regions.filter(isOnOffer).length, regions.filter(isWithheld).length];
  const doubtful = regions.filter(isDoubtful).length;
  tally.textContent = shape
    ? `${regions.length - shape.open} of ${counted(regions.length, "region")} confirmed` +
      (doubtful ? `, ${doubtful} doubtful` : "")
    : "";
  const otherwise = withheld ? `Show ${counted(withheld, "suggestion")}` : "Next shape";
  confirmText.textContent = suggested ? `Confirm ${counted(suggested, "suggestion")}` : otherwise;
  confirmButton.ariaDisabled = !canConfirm();
  undo.disabled = !shape?.canUndo;
  redo.disabled = !shape?.canRedo;
  rest.disabled = !shape?.open || !palette.chosen;
}

function renderRegions(regionOf, regions, colours) {
  const lit = new Set([regionOf[hovered], regionOf[toolbox.held], ...(isShiftDown ? followers : [])]);
  const looks = regions.map((region, index) => {
    const colour = colours.get(region.label);
    return {
      colour: !colour ? greyOf(index) : isConfirmed(region) ? colour : paled(colour),
      marks: (lit.has(index) ? LIT : 0) + (isDoubtful(region) ? STRIPED : 0),
      hidden: region.hidden,
    };
  });
  stage.show(regionOf, looks, { wet: toolbox.painted, wetColour: colours.get(palette.chosen) });

  const region = session.regionAt(hovered);
  if ((tip.hidden = !region)) return;
  const { label, confidence, runnerUp, erased } = region;
  fill(
    tip,
    element("p", {}, label && swatch(colours.get(label)), label ? lastWord(label) : "no label"),
    erased && element("p.faint", {}, "erased, so nothing is suggested"),
    isSuggested(region) && element("p.faint", {}, `suggested, ${Math.round(100 * confidence)}% sure`),
    runnerUp && element("p.faint", {}, "Right-click:", swatch(colours.get(runnerUp)), lastWord(runnerUp)),
    followers.length > 1 && element("p.faint", {}, `Shift: with ${followers.length - 1} like it`),
  );
}

const canConfirm = (time) => (session.shape ? review.isOver(time) : Boolean(session.failure));

/** Confirm the suggestions that are on show. Then show the hidden ones if there are any, and else go on. */
async function confirm({ detail, timeStamp }) {
  const { shape } = session;
  if (detail > 1) return; // The second click of a double click.
  if (!canConfirm(timeStamp)) return shape && toast("These suggestions have only just appeared: look them over.");
  if (!shape || shape.refusal) return session.next();
  const hasWithheld = regionsOnShow().some(isWithheld);
  await session.edit({ do: "confirm" }, !hasWithheld);
  if (hasWithheld) showAll();
}

/** Gives a function that undoes the shortcuts that run from now on. */
function snapshot() {
  const [index, tool, cells, labels] = [session.index, toolbox.tool, hiddenCells, [...palette.hidden]];
  const [skipped, restoreView] = [skips, stage.saveView()];
  return () => {
    restoreView();
    [hiddenCells, palette.hidden] = [cells, new Set(labels)];
    toolbox.take(tool);
    if (skips > skipped) session.open(index);
  };
}

const hide = (cells) => ((hiddenCells = new Set(cells)), render());
const showAll = () => (palette.hidden.clear(), hide([]));
const actions = {
  enter: confirm,
  n: () => (skips++, session.next()),
  "ctrl+z": () => session.undo(),
  "ctrl+shift+z": () => session.edit({ do: "redo" }),
  "ctrl+y": () => session.edit({ do: "redo" }),
  "/": () => palette.focus(),
  i: () => palette.choose(session.regionAt(hovered)?.label ?? palette.chosen),
  h: () => hide([...hiddenCells, hovered]),
  a: showAll,
  escape: () => toolbox.take("label"),
};
for (const [tool, { key }] of Object.entries(TOOLS)) actions[key] = () => toolbox.take(tool);
for (let place = 0; place < 9; place++) {
  actions[place + 1] = () => palette.labelAt(place) && palette.choose(palette.labelAt(place));
}

const button = (text, title, onclick) => element("button", { title, onclick }, text);
const toolButtons = Object.entries(TOOLS).map(([tool, { key, name }]) => [
  tool,
  button(name, `Key: ${key.toUpperCase()}`, actions[key]),
]);
const undo = button("Undo", "Ctrl+Z", actions["ctrl+z"]);
const redo = button("Redo", "Ctrl+Shift+Z", actions["ctrl+y"]);
const rest = button("Label the rest", "Give the label to all that is on show and not confirmed", () =>
  toolbox.give({ do: "rest" }),
);
const [hint, tally, confirmText] = [element("p.hint.faint"), element("p.faint"), element("span")];
const confirmButton = element("button.primary", { onclick: confirm }, confirmText, element("kbd", {}, "Enter"));
const [notice, banner] = [element("p.notice"), element("p.notice.banner")];
const toastBox = element("p.notice.toast", { hidden: true, role: "alert" });
const tip = element("div.card.tip", { hidden: true });
const keys = [
  ["H", "hide a region"],
  ["A", "show all"],
  ["I", "pick up its label"],
  ["/", "type a label"],
];

stage.onHover = hover;
stage.node.append(
  element(
    "div.bar.top",
    {},
    element(
      "div.choice",
      {},
      toolButtons.map(([, own]) => own),
    ),
    element("div.choice", {}, undo, redo),
  ),
  hint,
  notice,
  banner,
  toastBox,
  tip,
);
document.body.append(
  shelf.node,
  stage.node,
  element(
    "aside",
    {},
    palette.node,
    element(
      "section",
      {},
      tally,
      confirmButton,
      element("div.choice", {}, rest, button(["Skip", element("kbd", {}, "N")], "Go on without confirming", actions.n)),
    ),
    element(
      "footer.faint",
      {},
      element("p", {}, "Pale is suggested, and striped is doubtful."),
      element(
        "p.keys",
        {},
        keys.map(([key, text]) => element("span", {}, element("kbd", {}, key), text)),
      ),
    ),
  ),
);
onKeys(actions);
dropRepeatedEnter();
redirectTyping(palette, [...Object.keys(actions), ...Stage.KEYS], snapshot);
// A tool's key that is pressed after a label's Enter lands in the box. A click on the shape shows what was meant.
const takePendingTool = () => {
  const tool = Object.keys(TOOLS).find((name) => TOOLS[name].key === palette.pending.toLowerCase());
  if (tool) (palette.choose(palette.chosen), toolbox.take(tool));
};
stage.node.addEventListener("pointerdown", takePendingTool, true);
for (const type of ["keydown", "keyup"]) {
  addEventListener(type, (event) => event.key === "Shift" && ((isShiftDown = event.shiftKey), render()));
}
session.begin(Number(location.hash.slice(1) || NaN), start);
