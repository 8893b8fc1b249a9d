// The controls of a result's page: the tree of parts, and the sliders for joints and for the levels of a split.

import { element, fill, swatch, visibilityToggle } from "./dom.js";
import { GREY } from "./viewport.js";

const MAX_EXPANDED_PARTS = 24; // With more, the tree starts collapsed.

/** A tree of parts' names, in which any branch can be hidden. */
export class PartTree {
  node = element("div.tree");
  hidden = new Set();
  #rows = [];

  /** `listener` has `changed()`, `hovered(parts)` and `picked(part)`. */
  constructor(listener) {
    this.listener = listener;
  }

  /** Each part is `{name, path, colour}`. */
  list(parts) {
    const root = { branches: new Map(), leaves: [], members: [] };
    parts.forEach(({ path }, index) => {
      let branch = root;
      for (const word of path) {
        if (!branch.branches.has(word)) branch.branches.set(word, { branches: new Map(), leaves: [], members: [] });
        branch = branch.branches.get(word);
        branch.members.push(index);
      }
      branch.leaves.push(index);
    });
    this.#rows = [];
    fill(this.node, this.#contents(root, parts));
    this.#updateToggles();
  }

  setHidden(members, isHidden) {
    for (const part of members) this.hidden[isHidden ? "add" : "delete"](part);
    this.#updateToggles();
    this.listener.changed();
  }

  /** Mark a part's row, or none, and bring it into view. */
  select(part) {
    for (const { row, members, isLeaf } of this.#rows) {
      if (!row.classList.toggle("chosen", isLeaf && members[0] === part)) continue;
      for (let fold = row.closest("details"); fold; fold = fold.parentNode.closest("details")) fold.open = true;
      row.scrollIntoView({ block: "nearest" });
    }
  }

  #contents({ branches, leaves }, parts) {
    const leaf = (part) => this.#row("div", parts[part].name, parts[part].colour, [part]);
    const folds = [...branches].map(([word, branch]) => {
      const [first] = branch.members;
      // A label with one part that is named after it needs only the one row.
      if (branch.members.length === 1 && branch.leaves.length && parts[first].name.startsWith(word)) return leaf(first);
      const isUniform = branch.members.every((part) => String(parts[part].colour) === String(parts[first].colour));
      const heading = this.#row(
        "summary",
        word,
        isUniform && !branch.branches.size && parts[first].colour,
        branch.members,
      );
      const open = branch.branches.size > 0 || parts.length <= MAX_EXPANDED_PARTS;
      return element("details", { open }, heading, this.#contents(branch, parts));
    });
    return [folds, leaves.map(leaf)];
  }

  #row(tag, name, colour, members) {
    const isLeaf = tag === "div";
    const box = visibilityToggle(name, true, () => this.setHidden(members, !box.checked));
    const row = element(
      `${tag}.row`,
      {
        onpointerenter: () => this.listener.hovered(members),
        onpointerleave: () => this.listener.hovered([]),
        onclick: (event) => {
          if (isLeaf && event.target !== box) this.listener.picked(members[0]);
        },
      },
      colour && swatch(colour),
      element("span.name", { title: name }, name),
      !isLeaf && element("span.faint", {}, members.length),
      box,
    );
    this.#rows.push({ row, box, members, isLeaf });
    return row;
  }

  #updateToggles() {
    for (const { row, box, members } of this.#rows) {
      const shown = members.filter((part) => !this.hidden.has(part)).length;
      Object.assign(box, { checked: shown === members.length, indeterminate: shown > 0 && shown < members.length });
      row.classList.toggle("off", !shown);
    }
  }
}

/** A slider for each joint, and the pose that they give. */
export class JointControls {
  #values = new Map();

  /** `joints` come parents first. */
  constructor(joints, parts) {
    Object.assign(this, { joints, parts });
  }

  /** `onMove` is given the part whose slider moved. Lengths are shown with `digits` after the point. */
  sliders(digits, onMove) {
    return this.joints.map((joint) => {
      const { name } = this.parts[joint.part];
      const [min, max] = [Math.min(0, joint.range[0]), Math.max(0, joint.range[1])];
      const input = element("input", { type: "range", ariaLabel: name, min, max, step: "any", value: 0 });
      const format = (value) => (joint.isRevolute ? `${value.toFixed(0)}°` : value.toFixed(digits - 1));
      const output = element("output", {}, format(input.valueAsNumber));
      input.oninput = () => {
        this.#values.set(joint, input.valueAsNumber);
        output.value = format(input.valueAsNumber);
        onMove(joint.part);
      };
      return element("div.slider", {}, element("span.name", { title: name }, name), input, output);
    });
  }

  /** Forward kinematics: a matrix for each part that has a joint. */
  transforms() {
    const transforms = [];
    for (const joint of this.joints) {
      const { point, direction } = this.parts[joint.part].axis;
      const value = this.#values.get(joint) ?? 0;
      const parent = transforms[joint.parent] ?? new DOMMatrix();
      transforms[joint.part] = joint.isRevolute
        ? parent
            .translate(...point)
            .rotateAxisAngle(...direction, value)
            .translate(...point.map((x) => -x))
        : parent.translate(...direction.map((x) => x * value * joint.scale));
    }
    return transforms;
  }
}

/** Cut the merge tree into `count` parts, named as `split --parts` names them: `{partOf, parts}`. */
export function cutLevel({ leafOf, merges, colours, names }, count) {
  const lowest = colours.map((_, leaf) => leaf);
  for (const [absorbed, kept] of merges.slice(0, colours.length - count).reverse()) lowest[absorbed] = lowest[kept];
  const leaders = [...new Set(lowest)];
  const part = (name, colour) => ({ name, colour, path: [], details: [] });
  const parts = leaders.map((leaf, index) => part(`part_${index + 1}`, colours[leaf]));
  for (const [name, leaves] of names) {
    const isInside = (leader) => lowest.every((lead, leaf) => lead !== leader || leaves.includes(leaf));
    const inside = parts.filter((_, index) => leaves.includes(leaders[index]) && isInside(leaders[index]));
    inside.forEach((piece, index) => (piece.name = inside.length === 1 ? name : `${name}_part_${index + 1}`));
  }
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

/** The slider for the levels of a merge tree. It stops at every small count, and at ever fewer of the large ones. */
export function levelSlider({ colours, savedCount }, served, onChange) {
  const counts = new Set([savedCount, colours.length]);
  for (let count = 1; count < colours.length; count += Math.ceil(count / 20)) counts.add(count);
  const stops = [...counts].sort((a, b) => a - b);
  const input = element("input", { type: "range", ariaLabel: "Parts", max: stops.length - 1 });
  const [output, note] = [element("output"), element("p.faint")];
  const update = () => {
    const count = (input.ariaValueText = output.value = stops[input.value]);
    const unchanged = served && !served.file ? "As given." : "As saved.";
    fill(note, count === savedCount ? unchanged : savingHint(count, served));
    return count;
  };
  input.value = stops.indexOf(savedCount);
  input.oninput = () => onChange(update());
  update();
  return [element("div.slider", {}, input, output), note];
}
