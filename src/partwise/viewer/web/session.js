// The client of `annotate.py`: the page's copy of the server's state. Requests go one at a time, in the clicks' order.

const POLL_MS = 700;

class ConnectionError extends Error {}

/** Whether each of a shape's suggestions is one that the user saw in its `earlier` state. */
const wasSeen = ({ regionOf, regions }, earlier) =>
  regionOf.every(
    (region, cell) =>
      regions[region].confidence === undefined ||
      regions[region].label === earlier.regions[earlier.regionOf[cell]].label,
  );

export class Session {
  folder = null;
  index = -1;
  /** Null while a shape is on its way, or if it cannot be read, in which case `failure` says why. */
  shape = null;
  failure = null;
  /** What to say while the server cannot be reached. */
  connectionError = null;
  /** A cell of each region that is hidden. Edits of many regions at once leave those alone. */
  hidden = [];
  #modelVersion;
  #reloads = 0;
  #wanted = -1;
  #confirmed = -1;
  #seen = new Set();
  #waiting = 0;
  #last = Promise.resolve();

  /** `listener` has `changed()` and `refused(message)`, and is awaited in `load(geometry)`. */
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
    this.folder = await request("folder");
    await this.open(bookmark in this.folder.shapes ? bookmark : start);
    this.#poll();
  }

  open(index) {
    [this.#wanted, this.#confirmed] = [index, -1];
    return this.#enqueue(() => index === this.#wanted && this.#load(index));
  }

  /** The best shape that has not been looked at in this round of the folder. */
  next() {
    return this.#enqueue(() => this.#next());
  }

  /** Send an edit, unless another shape is shown by then. `thenNext` goes on once it is saved. */
  edit(edit, thenNext = false) {
    const [clicked, reloads, hidden] = [this.shape, this.#reloads, this.hidden];
    return this.#enqueue(async () => {
      if (!clicked || clicked.identity !== this.shape?.identity) return;
      if (reloads !== this.#reloads) throw new Error("The shape has just changed: look it over.");
      if (edit.action === "confirm" && !wasSeen(this.shape, clicked))
        throw new Error("The suggestions have just changed: look them over.");
      try {
        const path = `shapes/${this.index}?revision=${this.shape.revision}`;
        Object.assign(this, await request(path, { ...edit, hidden }));
      } catch (error) {
        if (!(error instanceof ConnectionError)) await this.#load(this.index);
        throw error;
      }
      this.#confirmed = thenNext && clicked.revision !== this.shape.revision ? this.index : -1;
      if (thenNext) await this.#next();
    });
  }

  /** Just after a shape was confirmed, it goes back to that one. */
  async undo() {
    await this.#enqueue(() => this.#confirmed >= 0 && !this.shape?.canUndo && this.#load(this.#confirmed));
    return this.edit({ action: "undo" });
  }

  /** A cell's region, with its mirror twins and repeats. */
  matches(cell) {
    return this.#enqueue(() => {
      if (!(cell in (this.shape?.regionOf ?? []))) return [];
      return request(`shapes/${this.index}/matches/${cell}?revision=${this.shape.revision}`).catch(() => []);
    }, true);
  }

  train() {
    return this.#enqueue(async () => (this.folder = await request("train", {})));
  }

  /** The label as the folder spells it, or nothing if it is refused. */
  addLabel(typed) {
    return this.#enqueue(async () => {
      const { label } = await request("labels", typed);
      this.folder = await request("folder");
      return label;
    });
  }

  /** Poll the training, and take each new model's suggestions. */
  async #poll() {
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      if (this.isBusy || document.hidden) continue;
      await this.#enqueue(async () => {
        this.folder = await request("folder");
        const { modelVersion } = this.shape ? await request(`shapes/${this.index}/model`) : {};
        if (modelVersion > this.#modelVersion) await this.#load(this.index);
      }, true);
    }
  }

  #next() {
    const isOpen = (index) => index !== this.index && ["new", "started"].includes(this.folder.shapes[index].status);
    const open = this.folder.queue.filter(isOpen);
    if (!open.length) throw new Error("No other shape is left to label.");
    if (open.every((index) => this.#seen.has(index))) this.#seen.clear();
    return this.#load(open.find((index) => !this.#seen.has(index)));
  }

  async #load(index) {
    if (index !== this.index) Object.assign(this, { index, shape: null, failure: null });
    this.#seen.add(index);
    this.listener.changed();
    try {
      const path = `shapes/${index}?loaded=${this.shape?.identity}`;
      const { geometry, modelVersion, shape, folder } = await request(path);
      this.#reloads += shape.revision !== this.shape?.revision;
      if (geometry) {
        this.shape = null;
        await this.listener.load(geometry);
      }
      this.#modelVersion = modelVersion;
      Object.assign(this, { shape, folder, failure: null });
    } catch (error) {
      if (error instanceof ConnectionError) throw error;
      Object.assign(this, { shape: null, failure: error.message, folder: await request("folder") });
    }
  }

  /** Run `work` after all earlier work. Quiet work does not make the page busy. */
  #enqueue(work, isQuiet = false) {
    this.#waiting += !isQuiet;
    this.listener.changed();
    return (this.#last = this.#last
      .then(work)
      .then((answer) => {
        this.connectionError = null;
        return answer;
      })
      .catch((error) => {
        if (error instanceof ConnectionError) this.connectionError = error.message;
        else this.listener.refused(error.message);
      })
      .finally(() => {
        this.#waiting -= !isQuiet;
        this.listener.changed();
      }));
  }
}

/** GET, or POST if there is a body. Throws the server's message if it refuses. */
async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body === undefined ? {} : post).catch(() => null);
  if (!response || response.status === 404) {
    throw new ConnectionError(
      "partwise annotate has stopped. Your confirmed labels are saved: start it again to go on.",
    );
  }
  if (response.ok) return response.json();
  throw new Error(response.status === 409 ? (await response.json()).error : "partwise failed: see its terminal.");
}
