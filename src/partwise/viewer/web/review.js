// Whether the person has had time to see the suggestions that they confirm.

const REVIEW_MS = 700;

export class Review {
  #identity;
  #shown = [];
  #paintedAt = -Infinity;
  #changes = 0;

  /** `changed` is called when the time is up. */
  constructor(changed) {
    this.changed = changed;
  }

  /** Whether the suggestions had been on the screen long enough at `time`, such as an event's `timeStamp`. */
  isOver(time = performance.now()) {
    return time - this.#paintedAt >= REVIEW_MS;
  }

  /** `shown` has each cell's suggested label, if it is visible. Any new one starts the time again, once painted. */
  update(identity, shown) {
    const earlier = identity === this.#identity ? this.#shown : [];
    [this.#identity, this.#shown] = [identity, shown];
    if (shown.every((label, cell) => !label || label === earlier[cell])) return;
    const change = ++this.#changes;
    this.#paintedAt = Infinity;
    const painted = () => {
      if (change !== this.#changes) return;
      this.#paintedAt = performance.now();
      setTimeout(this.changed, REVIEW_MS + 10);
    };
    requestAnimationFrame(() => requestAnimationFrame(painted));
  }
}
