// The side panels of `partwise annotate`: the labels, and the folder's shapes.

import { basename, element, fill, formatCount, section, swatch, visibilityToggle } from "../../export/web/dom.js";

const MIN_USEFUL_EXAMPLES = 3;
const STATUS_WORDS = { started: "started", done: "✓", "read only": "read only", unreadable: "unreadable" };

/** The labels to choose from, and the box for a new one. */
export class LabelPanel {
  /** The label that clicks give. */
  chosen = null;
  hidden = new Set();
  #labels = [];
  #counts = new Map();
  #drawn;
  #list = element("div.tree");
  #box = element("input", { type: "text", placeholder: "Find or add a label: base/leg", ariaLabel: "Label" });

  /** `listener` has `chose()`, `changed()` and `refused(message)`, and answers `add(typed)` with the label. */
  constructor(listener) {
    this.listener = listener;
    this.#box.oninput = () => this.#draw();
    this.#box.onkeydown = (event) => {
      if (event.key === "Escape") this.#clear();
      if (event.key === "Enter" && !event.isComposing) this.submit();
    };
    this.node = element("section.grows", {}, element("h2", {}, "Labels"), this.#box, this.#list);
  }

  /** `labels` are pairs of a label and a colour, and `counts` say how many regions have each. */
  update(labels, counts) {
    [this.#labels, this.#counts] = [labels, counts];
    this.#draw();
  }

  /** What has been typed and not yet submitted, while the box has the focus. */
  get pending() {
    return document.activeElement === this.#box ? this.#box.value : "";
  }

  /** With `text` in place of what the box holds. */
  focus(text = this.#box.value) {
    this.#box.value = text;
    this.#box.focus();
    this.#draw();
  }

  /** The box keeps the focus, so that a second label is typed into it too. */
  async submit() {
    const typed = this.#box.value;
    if (!typed.trim()) return this.listener.refused("Type a label. To leave the box, click the shape or press Esc.");
    this.focus("");
    this.chosen = typed; // At once, or a quick click would give the last label.
    this.listener.chose();
    const label = await this.listener.add(typed);
    if (this.chosen === typed) this.chosen = label ?? null;
    this.listener.changed();
  }

  /** By its position in the list, from 0. */
  labelAt(position) {
    return this.#labels[position]?.[0];
  }

  choose(label) {
    this.chosen = label;
    this.#clear();
    this.listener.chose();
  }

  #clear() {
    this.#box.value = "";
    this.#box.blur();
    this.#draw();
  }

  #draw() {
    const typed = this.#box.value.trim();
    const wanted = typed.toLowerCase().replaceAll(" ", "_");
    const state = JSON.stringify([this.#labels, [...this.#counts], [...this.hidden], this.chosen, typed]);
    if (state === this.#drawn) return; // Rows that are made anew under the pointer would lose its click.
    this.#drawn = state;

    const groups = new Map();
    this.#labels.forEach(([label, colour], position) => {
      if (!label.toLowerCase().replaceAll(" ", "_").includes(wanted)) return;
      const parent = label.slice(0, -basename(label).length);
      groups.set(parent, [...(groups.get(parent) ?? []), this.#row(label, colour, position)]);
    });
    const heading = (parent) => element("p.parent.faint", { title: parent }, parent.split("/").slice(-3).join(" / "));
    fill(
      this.#list,
      [...groups].sort(([a], [b]) => a.localeCompare(b)).map(([parent, rows]) => [parent && heading(parent), rows]),
      typed && element("p.parent.faint", {}, `Enter takes the label that ends in “${typed}”, or adds it.`),
      !typed && !groups.size && element("p.parent.faint", {}, "Type your first label above, and press Enter."),
    );
  }

  #row(label, colour, position) {
    const box = visibilityToggle(label, !this.hidden.has(label), () => {
      this.hidden[box.checked ? "delete" : "add"](label);
      this.listener.changed();
    });
    const choose = element(
      "button.row",
      { title: label, onclick: () => this.choose(label) },
      swatch(colour),
      element("span.name", {}, basename(label)),
      element("span.faint", {}, this.#counts.has(label) && `×${this.#counts.get(label)}`),
      element("kbd", { hidden: position > 8 }, position + 1),
    );
    choose.classList.toggle("chosen", label === this.chosen);
    return element("div.label", {}, choose, box);
  }
}

/** The folder's shapes in the order to label them, and the button that trains on them. */
export class FolderPanel {
  #summary = element("p.faint");
  #list = element("div.tree");
  #button = element("button", {}, "Learn");
  #progress = element("progress", { ariaLabel: "Learning" });
  #report = element("div.faint.report");
  #folder;
  #shown;
  #current;

  constructor(name, session) {
    this.session = session;
    this.#button.onclick = () => session.train();
    this.node = element(
      "aside.narrow",
      {},
      element("header", {}, element("h1", {}, name), this.#summary),
      element("section.grows", {}, element("h2", {}, "Shapes"), this.#list),
      section("Model", this.#button, this.#progress, this.#report),
    );
  }

  update() {
    const { folder, index } = this.session;
    if (!folder || (folder === this.#folder && index === this.#current)) return;
    this.#folder = folder;
    const having = (...statuses) => folder.shapes.filter(({ status }) => statuses.includes(status)).length;
    this.#summary.textContent = `${having("done")} of ${formatCount(folder.shapes.length, "shape")} done`;
    this.#listShapes(folder, index);
    this.#reportTraining(folder, having("done", "started"));
  }

  #listShapes({ shapes, queue }, current) {
    const state = JSON.stringify([shapes, current]);
    if (state === this.#shown) return;
    this.#shown = state;
    // What has been worked on stays above what is to come, so a shape does not leap away at its first click.
    const rank = (index) => ["done", "started", "new", "read only", "unreadable"].indexOf(shapes[index].status);
    const rows = queue
      .toSorted((a, b) => rank(a) - rank(b))
      .map((index) => {
        const { name, status, uncertainty } = shapes[index];
        const confidence = uncertainty === null ? "" : `${Math.round(100 * (1 - uncertainty))}% confident`;
        const note = STATUS_WORDS[status] ?? confidence;
        const row = element(
          `button.row.${status.replace(" ", "-")}`,
          { title: name, onclick: () => this.session.open(index) },
          element("span.name", {}, name),
          element("span.faint", {}, note),
        );
        row.classList.toggle("chosen", index === current);
        return row;
      });
    fill(this.#list, rows);
    if (current !== this.#current) this.#list.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
    this.#current = current;
  }

  #reportTraining({ training, model }, examples) {
    const isTraining = training.progress !== null;
    this.#button.disabled = isTraining || !examples;
    this.#button.textContent = isTraining ? "Learning…" : `Learn from ${formatCount(examples, "shape")}`;
    this.#button.classList.toggle("primary", !isTraining && !model && examples >= MIN_USEFUL_EXAMPLES);
    Object.assign(this.#progress, { hidden: !isTraining, value: training.progress ?? 0 });
    const lines = [...training.notes];
    if (isTraining) lines.unshift("You can go on labelling.");
    else if (!model)
      lines.unshift(`Label about ${MIN_USEFUL_EXAMPLES} shapes, and it will suggest labels for the rest.`);
    else if (model.expectedAccuracy)
      lines.unshift(`It expects to get ${Math.round(100 * model.expectedAccuracy)}% of a shape right.`);
    fill(
      this.#report,
      lines.map((line) => element("p", {}, line)),
    );
  }
}
