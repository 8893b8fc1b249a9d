// The page's copy of the server's state. Requests that change it go one at a time, in the order of the clicks.

import { ask, LostError } from "./server.js";

const POLL_MS = 700;

/** Whether each of a shape's suggestions is one that the person saw in its `earlier` state. */
const wasOnShow = ({ regionOf, regions }, earlier) =>
  regionOf.every(
    (region, cell) =>
      regions[region].confidence === undefined ||
      regions[region].label === earlier.regions[earlier.regionOf[cell]].label,
  );

export class Session {
  course = null;
  index = -1;
  /** Null while a shape is on its way, or if it cannot be read, in which case `failure` says why. */
  shape = null;
  failure = null;
  /** What to say while the server cannot be reached. */
  lost = null;
  /** A cell of each region that is hidden. Edits of many regions at once leave those alone. */
  hidden = [];
  #model;
  #reloads = 0;
  #wanted = -1;
  #confirmed = -1;
  #seen = new Set();
  #waiting = 0;
  #last = Promise.resolve();

  /** `listener` hears of `changed()` and `refused(message)`, and is awaited in `load(drawing)`. */
  constructor(listener) {
    this.listener = listener;
  }

  get isBusy() {
    return this.#waiting > 0;
  }

  regionAt(cell) {
    return this.shape?.regions[this.shape.regionOf[cell]];
  }

  /** Open the shape at `bookmark` if there is one, or else at `start`, and keep up with the server from then on. */
  async begin(bookmark, start) {
    this.course = await ask("course");
    await this.open(bookmark in this.course.shapes ? bookmark : start);
    this.#watch();
  }

  open(index) {
    [this.#wanted, this.#confirmed] = [index, -1];
    return this.#inTurn(() => index === this.#wanted && this.#load(index));
  }

  /** The best shape that has not been looked at in this round of the folder. */
  next() {
    return this.#inTurn(() => this.#next());
  }

  /** It is dropped if the shape on show is no longer the one that was clicked. `thenNext` goes on once it is saved. */
  edit(edit, thenNext = false) {
    const [clicked, reloads, hidden] = [this.shape, this.#reloads, this.hidden];
    return this.#inTurn(async () => {
      if (!clicked || clicked.identity !== this.shape?.identity) return;
      if (reloads !== this.#reloads) throw new Error("The shape has just changed: look it over.");
      if (edit.do === "confirm" && !wasOnShow(this.shape, clicked))
        throw new Error("The suggestions have just changed: look them over.");
      try {
        Object.assign(this, await ask(`shapes/${this.index}?revision=${this.shape.revision}`, { ...edit, hidden }));
      } catch (error) {
        if (!(error instanceof LostError)) await this.#load(this.index);
        throw error;
      }
      this.#confirmed = thenNext && clicked.revision !== this.shape.revision ? this.index : -1;
      if (thenNext) await this.#next();
    });
  }

  /** Just after a shape was confirmed, it goes back to that one. */
  async undo() {
    await this.#inTurn(() => this.#confirmed >= 0 && !this.shape?.canUndo && this.#load(this.#confirmed));
    return this.edit({ do: "undo" });
  }

  /** The regions that would follow a cell's. */
  followers(cell) {
    return this.#inTurn(() => {
      const request = () => ask(`shapes/${this.index}/followers/${cell}?revision=${this.shape.revision}`);
      return cell in (this.shape?.regionOf ?? []) ? request().catch(() => []) : [];
    }, true);
  }

  learn() {
    return this.#inTurn(async () => (this.course = await ask("learn", {})));
  }

  /** The label as the folder spells it, or nothing if it is refused. */
  addLabel(typed) {
    return this.#inTurn(async () => {
      const { label } = await ask("spelling", typed);
      this.course = await ask("course");
      return label;
    });
  }

  /** Follow the learning, and take each new model's suggestions. */
  async #watch() {
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      if (this.isBusy || document.hidden) continue;
      await this.#inTurn(async () => {
        this.course = await ask("course");
        const { model } = this.shape ? await ask(`shapes/${this.index}/model`) : {};
        if (model > this.#model) await this.#load(this.index);
      }, true);
    }
  }

  #next() {
    const isOpen = (index) => index !== this.index && ["new", "started"].includes(this.course.shapes[index].status);
    const open = this.course.queue.filter(isOpen);
    if (!open.length) throw new Error("No other shape is left to label.");
    if (open.every((index) => this.#seen.has(index))) this.#seen.clear();
    return this.#load(open.find((index) => !this.#seen.has(index)));
  }

  async #load(index) {
    if (index !== this.index) Object.assign(this, { index, shape: null, failure: null });
    this.#seen.add(index);
    this.listener.changed();
    try {
      const { drawing, model, shape, course } = await ask(`shapes/${index}?drawn=${this.shape?.identity}`);
      this.#reloads += shape.revision !== this.shape?.revision;
      if (drawing) {
        this.shape = null;
        await this.listener.load(drawing);
      }
      this.#model = model;
      Object.assign(this, { shape, course, failure: null });
    } catch (error) {
      if (error instanceof LostError) throw error;
      Object.assign(this, { shape: null, failure: error.message, course: await ask("course") });
    }
  }

  #inTurn(work, isQuiet = false) {
    this.#waiting += !isQuiet;
    this.listener.changed();
    return (this.#last = this.#last
      .then(work)
      .then((answer) => ((this.lost = null), answer))
      .catch(
        (error) =>
          void (error instanceof LostError ? (this.lost = error.message) : this.listener.refused(error.message)),
      )
      .finally(() => {
        this.#waiting -= !isQuiet;
        this.listener.changed();
      }));
  }
}
