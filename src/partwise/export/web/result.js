// The page of any task's result.

import { cutLevel, JointControls, levelSlider, PartTree } from "./controls.js";
import { detailList, element, fill, formatPercent, onKeys, pageData, section, swatch, watchFiles } from "./dom.js";
import { HIGHLIGHTED } from "./renderer.js";
import { Viewport } from "./viewport.js";

const result = pageData();
const { served } = result;
const viewport = new Viewport();
const joints = new JointControls(result.joints, result.parts);
const card = element("div.card", { hidden: true, ariaLive: "polite" });
const colouring = element(
  "select",
  { ariaLabel: "Colour by", onchange: () => setLevel(count) },
  Object.keys(result.colourings).map((name) => element("option", {}, name)),
);
const tree = new PartTree({ changed: render, hovered: hover, picked: pick });

let count = result.levels?.savedCount;
let level;
let picked = -1;
let hovered = new Set();

function setLevel(wanted) {
  if (wanted !== count) {
    [count, picked] = [wanted, -1];
    tree.hidden.clear();
  }
  const colours = result.colourings[colouring.value];
  level =
    count === result.levels?.savedCount
      ? { partOf: result.partOf, parts: result.parts.map((part, index) => ({ ...part, colour: colours[index] })) }
      : cutLevel(result.levels, count);
  tree.list(level.parts);
  pick(picked);
}

function hover(parts) {
  hovered = new Set(parts);
  render();
}

function pick(part) {
  picked = part;
  tree.select(part);
  if (!(card.hidden = part < 0)) {
    const { name, colour, details } = level.parts[part];
    const { fractions } = result.geometry;
    const fraction = fractions.reduce((sum, area, cell) => sum + area * (level.partOf[cell] === part), 0);
    const size = [result.element === "face" ? "area" : "points", formatPercent(fraction)];
    fill(card, element("h2", {}, swatch(colour), name), detailList([...details, size]));
  }
  render();
}

function render() {
  const jointTransforms = count === result.levels?.savedCount ? joints.transforms() : [];
  const styles = level.parts.map(({ colour }, part) => ({
    colour,
    flags: part === picked || hovered.has(part) ? HIGHLIGHTED : 0,
    hidden: tree.hidden.has(part),
    transform: jointTransforms[part],
  }));
  const axis = level.parts[picked]?.axis;
  viewport.show(level.partOf, styles, { axis: axis && { ...axis, group: picked } });
}

/** Which parts file is shown, and a warning if the page can no longer follow it. */
function fileNotes({ file, others, isCopy, version }) {
  const stopped = element("p.warning", { hidden: true }, "partwise view has stopped, so this may be out of date.");
  watchFiles(version, (isReachable) => (stopped.hidden = isReachable));
  return [
    file && element("p.path", {}, element("span.faint", {}, "Showing "), file),
    others.length > 0 && element("p.path.faint", {}, `Also fitting, but not shown: ${others.join(", ")}`),
    isCopy && element("p.faint", {}, "The shape is a copy, as its file has changed or was not found."),
    stopped,
  ];
}

const showAll = () => tree.setHidden([...tree.hidden], false);
viewport.onClick = (cell) => pick(level.partOf[cell] ?? -1);
viewport.node.append(card);
onKeys({ h: () => tree.setHidden([picked], true), a: showAll, escape: () => pick(-1) });
await viewport.load(result.geometry);
document.body.append(
  element(
    "aside",
    {},
    element(
      "header",
      {},
      element("h1", {}, result.name),
      element("p.faint", {}, result.summary),
      served && fileNotes(served),
    ),
    result.levels && section("Number of parts", levelSlider(result.levels, served, setLevel)),
    result.joints.length > 0 && section("Joints", element("div.joints", {}, joints.sliders(result.digits, pick))),
    colouring.length > 1 && section("Colour by", colouring),
    element(
      "section.grows",
      {},
      element("h2", {}, "Parts", element("button.link", { onclick: showAll, title: "Key: A" }, "Show all")),
      tree.node,
    ),
    element("footer.faint", {}, "Click a part for its details, and press H to hide it."),
  ),
  viewport.node,
);
setLevel(count);
