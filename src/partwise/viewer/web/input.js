// The tools of `partwise annotate`, and guards against slips: a repeated Enter, a label that is typed outside its box,
// and a confirmation of suggestions that have only just appeared.

const BRUSH_RADIUS = 7; // CSS pixels
const DOUBLE_PRESS_MS = 400;
const TYPING_PAUSE_MS = 1500;
const REVIEW_MS = 700;
export const TOOLS = {
  label: {
    key: "l",
    name: "Label",
    hint: "Click a region to give it the label. Shift-click: its twins and repeats too.",
  },
  brush: { key: "b", name: "Brush", hint: "Drag over the shape to paint the label on, patch by patch." },
  cut: { key: "c", name: "Cut", hint: "Click a region to cut it finer. Alt-click does so with any tool." },
  join: { key: "j", name: "Join", hint: "Click two regions to make them one part." },
  erase: { key: "e", name: "Erase", hint: "Click a region to leave it without a label, whatever is suggested." },
};

/** What a click or a drag on the shape does. */
export class Toolbox {
  tool = "label";
  /** The cell of a join's first region, and the cells under a stroke so far. */
  joinStart = -1;
  strokeCells = new Set();

  /** `listener` has `changed()` and `needsLabel()`. */
  constructor(viewport, session, labelPanel, listener) {
    Object.assign(this, { viewport, session, labelPanel, listener });
    viewport.onClick = (cell, event) => this.#click(cell, event);
    viewport.onStroke = (cell, event) =>
      this.tool === "brush" && cell >= 0 && !event.altKey ? this.#stroke(event) : null;
  }

  select(tool) {
    Object.assign(this, { tool, joinStart: -1 });
    this.listener.changed();
  }

  /** Make an edit that gives the chosen label, or ask for one. */
  applyLabel(edit) {
    const label = this.labelPanel.chosen;
    return label ? this.session.edit({ ...edit, label }) : this.listener.needsLabel();
  }

  #click(cell, { altKey, shiftKey, button }) {
    if (cell < 0) return this.select(this.tool);
    if (button > 0) {
      const label = this.session.regionAt(cell)?.runnerUp;
      return button === 2 && label && this.session.edit({ action: "label", cell, label, withMatches: shiftKey });
    }
    switch (altKey ? "cut" : this.tool) {
      case "label":
        return this.applyLabel({ action: "label", cell, withMatches: shiftKey });
      case "erase":
        return this.session.edit({ action: "label", cell, label: null, withMatches: shiftKey });
      case "cut":
        return this.session.edit({ action: "cut", cell });
      case "join":
        if (this.joinStart >= 0) this.session.edit({ action: "join", cells: [this.joinStart, cell] });
        this.joinStart = this.joinStart < 0 ? cell : -1;
        return this.listener.changed();
    }
  }

  #stroke(start) {
    if (!this.labelPanel.chosen) return void this.listener.needsLabel();
    const cells = (this.strokeCells = new Set());
    const extend = (from, to) => {
      const [right, down] = [to.offsetX - from.offsetX, to.offsetY - from.offsetY];
      const steps = Math.ceil(Math.hypot(right, down) / BRUSH_RADIUS) || 1;
      for (let step = 1; step <= steps; step++) {
        const [x, y] = [from.offsetX + (right * step) / steps, from.offsetY + (down * step) / steps];
        for (const cell of this.viewport.cellsNear(x, y, BRUSH_RADIUS)) cells.add(cell);
      }
      this.listener.changed();
    };
    const end = async () => {
      await this.applyLabel({ action: "paint", cells: [...cells] });
      cells.clear();
      this.listener.changed();
    };
    extend(start, start);
    return { extend, end };
  }
}

/** A held or doubled Enter counts once, wherever the focus is. */
export function dropRepeatedEnter() {
  let pressedAt = -Infinity;
  const filter = (event) => {
    const isEnter = event.key === "Enter";
    if (isEnter && (event.repeat || event.timeStamp - pressedAt < DOUBLE_PRESS_MS)) {
      event.preventDefault();
      event.stopImmediatePropagation();
    }
    pressedAt = isEnter ? event.timeStamp : -Infinity;
  };
  for (const type of ["keydown", "pointerdown"]) addEventListener(type, filter, true);
}

/**
 * A run of keys is a label once it has a letter that is none of the `shortcuts`, or three different letters and then
 * Enter or a separator. `snapshot()` gives a function that undoes the shortcuts that its first letters ran.
 */
export function redirectTyping(labelPanel, shortcuts, snapshot) {
  let run = null;
  const follow = (event) => {
    const { key = "", timeStamp } = event;
    if (key === "Shift" || key === "CapsLock") return;
    const earlier = timeStamp - run?.at < TYPING_PAUSE_MS ? run : null;
    run = null;
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input[type=text]")) return;

    const isLetter = /^\p{L}$/u.test(key);
    const isWord = new Set(earlier?.text.match(/\p{L}/gu)).size >= 3;
    if (isLetter ? !shortcuts.includes(key.toLowerCase()) : isWord && /^(Enter|Backspace|\D)$/.test(key)) {
      event.stopPropagation(); // The key itself goes to the box, which now has the focus.
      earlier?.restore();
      labelPanel.focus(earlier?.text ?? "");
      if (key === "Enter") labelPanel.submit();
    } else if (isLetter || (earlier && /^\d$/.test(key))) {
      run = { text: (earlier?.text ?? "") + key, at: timeStamp, restore: earlier?.restore ?? snapshot() };
    }
  };
  for (const type of ["keydown", "pointerdown"]) addEventListener(type, follow, true);
}

/** Whether the user has had time to see the suggestions that they confirm. */
export class ReviewTimer {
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
