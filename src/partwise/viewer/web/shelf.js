// The folder's shapes in the order to take them, and the button that learns from them.

import { counted, element, fill, section } from "../../export/web/dom.js";

const WORTH_LEARNING = 3; // shapes
const STATUS_WORDS = { started: "started", done: "✓", "read only": "read only", unreadable: "unreadable" };

export class Shelf {
  #summary = element("p.faint");
  #list = element("div.tree");
  #button = element("button", {}, "Learn");
  #progress = element("progress", { ariaLabel: "Learning" });
  #report = element("div.faint.report");
  #course;
  #shown;
  #current;

  constructor(name, session) {
    this.session = session;
    this.#button.onclick = () => session.learn();
    this.node = element(
      "aside.narrow",
      {},
      element("header", {}, element("h1", {}, name), this.#summary),
      element("section.grows", {}, element("h2", {}, "Shapes"), this.#list),
      section("Model", this.#button, this.#progress, this.#report),
    );
  }

  update() {
    const { course, index } = this.session;
    if (!course || (course === this.#course && index === this.#current)) return;
    this.#course = course;
    const having = (...statuses) => course.shapes.filter(({ status }) => statuses.includes(status)).length;
    this.#summary.textContent = `${having("done")} of ${counted(course.shapes.length, "shape")} done`;
    this.#listShapes(course, index);
    this.#reportLearning(course, having("done", "started"));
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
        const { name, status, doubt } = shapes[index];
        const note = STATUS_WORDS[status] ?? (doubt === null ? "" : `${Math.round(100 * (1 - doubt))}% sure`);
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

  #reportLearning({ learning, model }, examples) {
    const isLearning = learning.done !== null;
    this.#button.disabled = isLearning || !examples;
    this.#button.textContent = isLearning ? "Learning…" : `Learn from ${counted(examples, "shape")}`;
    this.#button.classList.toggle("primary", !isLearning && !model && examples >= WORTH_LEARNING);
    Object.assign(this.#progress, { hidden: !isLearning, value: learning.done ?? 0 });
    const lines = [...learning.notes];
    if (isLearning) lines.unshift("You can go on labelling.");
    else if (!model) lines.unshift(`Label about ${WORTH_LEARNING} shapes, and it will suggest labels for the rest.`);
    else if (model.expected) lines.unshift(`It expects to get ${Math.round(100 * model.expected)}% of a shape right.`);
    fill(
      this.#report,
      lines.map((line) => element("p", {}, line)),
    );
  }
}
