// The labels to choose from, and the box for a new one.

import { element, eye, fill, lastWord, swatch } from "../../export/web/dom.js";

export class Palette {
  /** The label that clicks give. */
  chosen = null;
  hidden = new Set();
  #labels = [];
  #counts = new Map();
  #drawn;
  #list = element("div.tree");
  #box = element("input", { type: "text", placeholder: "Find or add a label: base/leg", ariaLabel: "Label" });

  /** `listener` hears of `chose()`, `changed()` and `refused(message)`, and answers `add(typed)` with the label. */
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

  /** By its place in the list, from 0. */
  labelAt(place) {
    return this.#labels[place]?.[0];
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
    this.#labels.forEach(([label, colour], place) => {
      if (!label.toLowerCase().replaceAll(" ", "_").includes(wanted)) return;
      const parent = label.slice(0, -lastWord(label).length);
      groups.set(parent, [...(groups.get(parent) ?? []), this.#row(label, colour, place)]);
    });
    const heading = (parent) => element("p.parent.faint", { title: parent }, parent.split("/").slice(-3).join(" / "));
    fill(
      this.#list,
      [...groups].sort(([a], [b]) => a.localeCompare(b)).map(([parent, rows]) => [parent && heading(parent), rows]),
      typed && element("p.parent.faint", {}, `Enter takes the label that ends in “${typed}”, or adds it.`),
      !typed && !groups.size && element("p.parent.faint", {}, "Type your first label above, and press Enter."),
    );
  }

  #row(label, colour, place) {
    const box = eye(label, !this.hidden.has(label), () => {
      this.hidden[box.checked ? "delete" : "add"](label);
      this.listener.changed();
    });
    const choose = element(
      "button.row",
      { title: label, onclick: () => this.choose(label) },
      swatch(colour),
      element("span.name", {}, lastWord(label)),
      element("span.faint", {}, this.#counts.has(label) && `×${this.#counts.get(label)}`),
      element("kbd", { hidden: place > 8 }, place + 1),
    );
    choose.classList.toggle("chosen", label === this.chosen);
    return element("div.label", {}, choose, box);
  }
}
