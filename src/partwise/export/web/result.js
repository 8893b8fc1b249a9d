// The page of any task's result.

import { element, factList, fill, onKeys, pageData, percent, section, swatch } from "./dom.js";
import { Joints } from "./joints.js";
import { cutLevel, levelSlider } from "./levels.js";
import { LIT } from "./shaders.js";
import { Stage } from "./stage.js";
import { PartTree } from "./tree.js";
import { watchFiles } from "./watch.js";

const result = pageData();
const { served } = result;
const stage = new Stage();
const joints = new Joints(result.joints, result.parts);
const card = element("div.card", { hidden: true, ariaLive: "polite" });
const colouring = element(
  "select",
  { ariaLabel: "Colour by", onchange: () => setLevel(count) },
  Object.keys(result.colourings).map((name) => element("option", {}, name)),
);
const tree = new PartTree({ changed: show, pointed: point, picked: pick });

let count = result.levels?.saved;
let level;
let picked = -1;
let pointed = new Set();

function setLevel(wanted) {
  if (wanted !== count) {
    [count, picked] = [wanted, -1];
    tree.hidden.clear();
  }
  const colours = result.colourings[colouring.value];
  level =
    count === result.levels?.saved
      ? { partOf: result.partOf, parts: result.parts.map((part, index) => ({ ...part, colour: colours[index] })) }
      : cutLevel(result.levels, count);
  tree.list(level.parts);
  pick(picked);
}

function point(parts) {
  pointed = new Set(parts);
  show();
}

function pick(part) {
  picked = part;
  tree.select(part);
  if (!(card.hidden = part < 0)) {
    const { name, colour, facts } = level.parts[part];
    const share = result.drawing.shares.reduce((sum, own, cell) => sum + own * (level.partOf[cell] === part), 0);
    const size = [result.element === "face" ? "area" : "points", percent(share)];
    fill(card, element("h2", {}, swatch(colour), name), factList([...facts, size]));
  }
  show();
}

function show() {
  const motions = count === result.levels?.saved ? joints.motions() : [];
  const looks = level.parts.map(({ colour }, part) => ({
    colour,
    marks: part === picked || pointed.has(part) ? LIT : 0,
    hidden: tree.hidden.has(part),
    motion: motions[part],
  }));
  const axis = level.parts[picked]?.axis;
  stage.show(level.partOf, looks, { axis: axis && { ...axis, group: picked } });
}

/** Which parts file is on show, and a warning if the page can no longer follow it. */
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
stage.onClick = (cell) => pick(level.partOf[cell] ?? -1);
stage.node.append(card);
onKeys({ h: () => tree.setHidden([picked], true), a: showAll, escape: () => pick(-1) });
await stage.load(result.drawing);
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
  stage.node,
);
setLevel(count);
