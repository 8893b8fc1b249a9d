// The page of `partwise annotate`.

import { basename, element, fill, formatCount, onKeys, pageData, swatch, toggle } from "../../export/web/dom.js";
import { HIGHLIGHTED, STRIPED } from "../../export/web/renderer.js";
import { GREY, Viewport } from "../../export/web/viewport.js";
import { dropRepeatedEnter, redirectTyping, ReviewTimer, Toolbox, TOOLS } from "./input.js";
import { FolderPanel, LabelPanel } from "./panels.js";
import { Session } from "./session.js";

const LOW_CONFIDENCE = 0.7; // A suggestion that is less confident is striped.
const TOAST_MS = 5000;

const { name, start } = pageData();
const session = new Session({ changed: render, refused: toast, load });
const folderPanel = new FolderPanel(name, session);
const review = new ReviewTimer(render);
const labelPanel = new LabelPanel({
  changed: render,
  refused: toast,
  add: (typed) => session.addLabel(typed),
  chose: () => toolbox.select(toolbox.tool === "brush" ? "brush" : "label"),
});
const viewport = new Viewport(toggle("Hide confirmed", (checked) => ((hidesConfirmed = checked), render())));
const toolbox = new Toolbox(viewport, session, labelPanel, {
  changed: render,
  needsLabel: () => (toast("First pick a label, or type a new one."), labelPanel.focus()),
});

let hovered = -1;
let matches = [];
let isShiftDown = false;
let hidesConfirmed = false;
let hiddenCells = new Set();
let loadedIndex = -1;
let skips = 0;
let toastTimer;

const isConfirmed = (region) => Boolean(region.label) && !isSuggested(region);
const isSuggested = ({ confidence }) => confidence !== undefined;
const isUncertain = ({ confidence }) => confidence < LOW_CONFIDENCE;
const isShownSuggestion = (region) => isSuggested(region) && !region.hidden;
const isHiddenSuggestion = (region) => isSuggested(region) && region.hidden;
const greyOf = (region) => GREY.map((channel) => channel - 28 + 56 * ((region * 0.618) % 1));
const paled = (colour) => colour.map((channel) => 0.5 * channel + 122);

async function load(geometry) {
  await viewport.load(geometry);
  if (loadedIndex !== session.index) hiddenCells = new Set();
  [loadedIndex, hovered, matches, toolbox.joinStart] = [session.index, -1, [], -1];
  history.replaceState(null, "", `#${session.index}`);
}

function toast(message) {
  Object.assign(toastBox, { textContent: message, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toastBox.hidden = true), TOAST_MS);
}

async function hover(cell, event) {
  const { shape } = session;
  if (event) Object.assign(tooltip.style, { left: `${event.offsetX + 16}px`, top: `${event.offsetY + 18}px` });
  const isSame = shape?.regionOf[cell] === shape?.regionOf[hovered];
  hovered = cell;
  if (isSame) return;
  matches = [];
  render();
  const found = cell < 0 ? [] : await session.matches(cell);
  if (session.shape?.regionOf[cell] === session.shape?.regionOf[hovered]) matches = found;
  render();
}

function render() {
  const { folder, shape, failure } = session;
  folderPanel.update();
  const message = session.connectionError ?? failure ?? (!shape && "Cutting the shape into regions…");
  Object.assign(notice, { textContent: message, hidden: !message });
  Object.assign(banner, { textContent: `Read only. ${shape?.refusal}.`, hidden: !shape?.refusal });
  viewport.node.classList.toggle("idle", Boolean(message));
  for (const [tool, button] of toolButtons) button.ariaPressed = tool === toolbox.tool;
  hint.textContent = TOOLS[toolbox.tool].hint;

  const regions = regionsWithVisibility();
  const regionOf = shape?.regionOf ?? [];
  session.hidden = [...new Map(regionOf.map((region, cell) => [region, cell]))]
    .filter(([region]) => regions[region].hidden)
    .map(([, cell]) => cell);
  review.update(
    shape?.identity,
    regionOf.map((region) => isShownSuggestion(regions[region]) && regions[region].label),
  );
  document.body.ariaBusy = session.isBusy || !review.isOver();

  const counts = new Map();
  for (const { label } of regions) counts.set(label, (counts.get(label) ?? 0) + 1);
  labelPanel.update(folder?.labels ?? [], counts);
  renderButtons(shape, regions);
  if (shape) renderRegions(regionOf, regions, new Map(folder.labels));
}

/** The shape's regions, each with whether it is `hidden`. */
function regionsWithVisibility() {
  const { regionOf, regions = [] } = session.shape ?? {};
  const byKey = new Set([...hiddenCells].map((cell) => regionOf?.[cell]));
  return regions.map((region, index) => ({
    ...region,
    hidden: byKey.has(index) || labelPanel.hidden.has(region.label) || (hidesConfirmed && isConfirmed(region)),
  }));
}

function renderButtons(shape, regions) {
  const suggested = regions.filter(isShownSuggestion).length;
  const hidden = regions.filter(isHiddenSuggestion).length;
  const uncertain = regions.filter(isUncertain).length;
  tally.textContent = shape
    ? `${regions.length - shape.unresolved} of ${formatCount(regions.length, "region")} confirmed` +
      (uncertain ? `, ${uncertain} uncertain` : "")
    : "";
  const otherwise = hidden ? `Show ${formatCount(hidden, "suggestion")}` : "Next shape";
  confirmText.textContent = suggested ? `Confirm ${formatCount(suggested, "suggestion")}` : otherwise;
  confirmButton.ariaDisabled = !canConfirm();
  undo.disabled = !shape?.canUndo;
  redo.disabled = !shape?.canRedo;
  rest.disabled = !shape?.unresolved || !labelPanel.chosen;
}

function renderRegions(regionOf, regions, colours) {
  const highlighted = new Set([regionOf[hovered], regionOf[toolbox.joinStart], ...(isShiftDown ? matches : [])]);
  const styles = regions.map((region, index) => {
    const colour = colours.get(region.label);
    return {
      colour: !colour ? greyOf(index) : isConfirmed(region) ? colour : paled(colour),
      flags: (highlighted.has(index) ? HIGHLIGHTED : 0) + (isUncertain(region) ? STRIPED : 0),
      hidden: region.hidden,
    };
  });
  viewport.show(regionOf, styles, { stroke: toolbox.strokeCells, strokeColour: colours.get(labelPanel.chosen) });

  const region = session.regionAt(hovered);
  if ((tooltip.hidden = !region)) return;
  const { label, confidence, runnerUp, erased } = region;
  fill(
    tooltip,
    element("p", {}, label && swatch(colours.get(label)), label ? basename(label) : "no label"),
    erased && element("p.faint", {}, "erased, so nothing is suggested"),
    isSuggested(region) && element("p.faint", {}, `suggested, ${Math.round(100 * confidence)}% confident`),
    runnerUp && element("p.faint", {}, "Right-click:", swatch(colours.get(runnerUp)), basename(runnerUp)),
    matches.length > 1 && element("p.faint", {}, `Shift: with ${matches.length - 1} like it`),
  );
}

const canConfirm = (time) => (session.shape ? review.isOver(time) : Boolean(session.failure));

/** Confirm the suggestions that are shown. Then show the hidden ones if there are any, and else go on. */
async function confirm({ detail, timeStamp }) {
  const { shape } = session;
  if (detail > 1) return; // The second click of a double click.
  if (!canConfirm(timeStamp)) return shape && toast("These suggestions have only just appeared: look them over.");
  if (!shape || shape.refusal) return session.next();
  const hasHidden = regionsWithVisibility().some(isHiddenSuggestion);
  await session.edit({ action: "confirm" }, !hasHidden);
  if (hasHidden) showAll();
}

/** Gives a function that undoes the shortcuts that run from now on. */
function snapshot() {
  const [index, tool, cells, labels] = [session.index, toolbox.tool, hiddenCells, [...labelPanel.hidden]];
  const [skipped, restoreView] = [skips, viewport.saveView()];
  return () => {
    restoreView();
    [hiddenCells, labelPanel.hidden] = [cells, new Set(labels)];
    toolbox.select(tool);
    if (skips > skipped) session.open(index);
  };
}

const hide = (cells) => ((hiddenCells = new Set(cells)), render());
const showAll = () => (labelPanel.hidden.clear(), hide([]));
const actions = {
  enter: confirm,
  n: () => (skips++, session.next()),
  "ctrl+z": () => session.undo(),
  "ctrl+shift+z": () => session.edit({ action: "redo" }),
  "ctrl+y": () => session.edit({ action: "redo" }),
  "/": () => labelPanel.focus(),
  i: () => labelPanel.choose(session.regionAt(hovered)?.label ?? labelPanel.chosen),
  h: () => hide([...hiddenCells, hovered]),
  a: showAll,
  escape: () => toolbox.select("label"),
};
for (const [tool, { key }] of Object.entries(TOOLS)) actions[key] = () => toolbox.select(tool);
for (let position = 0; position < 9; position++) {
  actions[position + 1] = () => labelPanel.labelAt(position) && labelPanel.choose(labelPanel.labelAt(position));
}

const button = (text, title, onclick) => element("button", { title, onclick }, text);
const toolButtons = Object.entries(TOOLS).map(([tool, { key, name }]) => [
  tool,
  button(name, `Key: ${key.toUpperCase()}`, actions[key]),
]);
const undo = button("Undo", "Ctrl+Z", actions["ctrl+z"]);
const redo = button("Redo", "Ctrl+Shift+Z", actions["ctrl+y"]);
const rest = button("Label the rest", "Give the label to all that is on show and not confirmed", () =>
  toolbox.applyLabel({ action: "labelRest" }),
);
const [hint, tally, confirmText] = [element("p.hint.faint"), element("p.faint"), element("span")];
const confirmButton = element("button.primary", { onclick: confirm }, confirmText, element("kbd", {}, "Enter"));
const [notice, banner] = [element("p.notice"), element("p.notice.banner")];
const toastBox = element("p.notice.toast", { hidden: true, role: "alert" });
const tooltip = element("div.card.tooltip", { hidden: true });
const keys = [
  ["H", "hide a region"],
  ["A", "show all"],
  ["I", "pick up its label"],
  ["/", "type a label"],
];

viewport.onHover = hover;
viewport.node.append(
  element(
    "div.bar.top",
    {},
    element(
      "div.choice",
      {},
      toolButtons.map(([, node]) => node),
    ),
    element("div.choice", {}, undo, redo),
  ),
  hint,
  notice,
  banner,
  toastBox,
  tooltip,
);
document.body.append(
  folderPanel.node,
  viewport.node,
  element(
    "aside",
    {},
    labelPanel.node,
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
      element("p", {}, "Pale is suggested, and striped is uncertain."),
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
redirectTyping(labelPanel, [...Object.keys(actions), ...Viewport.KEYS], snapshot);
// A tool's key that is pressed after a label's Enter lands in the box. A click on the shape shows what was meant.
const takePendingTool = () => {
  const tool = Object.keys(TOOLS).find((name) => TOOLS[name].key === labelPanel.pending.toLowerCase());
  if (tool) (labelPanel.choose(labelPanel.chosen), toolbox.select(tool));
};
viewport.node.addEventListener("pointerdown", takePendingTool, true);
for (const type of ["keydown", "keyup"]) {
  addEventListener(type, (event) => event.key === "Shift" && ((isShiftDown = event.shiftKey), render()));
}
session.begin(Number(location.hash.slice(1) || NaN), start);
