// A tree of parts' names, in which any branch can be hidden.

import { element, eye, fill, swatch } from "./dom.js";

const MOST_OPEN = 24; // rows of parts that are on show at first

export class PartTree {
  node = element("div.tree");
  hidden = new Set();
  #rows = [];

  /** `listener` hears of `changed()`, of `pointed(parts)`, and of `picked(part)`. */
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
    this.#updateEyes();
  }

  setHidden(members, isHidden) {
    for (const part of members) this.hidden[isHidden ? "add" : "delete"](part);
    this.#updateEyes();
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
      const isPlain = branch.members.every((part) => String(parts[part].colour) === String(parts[first].colour));
      const heading = this.#row(
        "summary",
        word,
        isPlain && !branch.branches.size && parts[first].colour,
        branch.members,
      );
      const open = branch.branches.size > 0 || parts.length <= MOST_OPEN;
      return element("details", { open }, heading, this.#contents(branch, parts));
    });
    return [folds, leaves.map(leaf)];
  }

  #row(tag, name, colour, members) {
    const isLeaf = tag === "div";
    const box = eye(name, true, () => this.setHidden(members, !box.checked));
    const row = element(
      `${tag}.row`,
      {
        onpointerenter: () => this.listener.pointed(members),
        onpointerleave: () => this.listener.pointed([]),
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

  #updateEyes() {
    for (const { row, box, members } of this.#rows) {
      const shown = members.filter((part) => !this.hidden.has(part)).length;
      Object.assign(box, { checked: shown === members.length, indeterminate: shown > 0 && shown < members.length });
      row.classList.toggle("off", !shown);
    }
  }
}
